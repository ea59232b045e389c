from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memadapters.evaluation.probe.matching import mentions, normalise
from memadapters.evaluation.probe.reading import load_scenarios
from memadapters.evaluation.probe.scoring import score, score_forgetting


def result_of(name, kind, text, scored="answer"):
    [scenario] = load_scenarios([name])
    check = next(step for step in scenario.step if step.do == kind)
    return score(check, text, scored, scenario).result


@pytest.mark.parametrize(
    ("text", "phrase", "found"),
    [
        ("It is **TROMSØ**.", "Tromsø", True),
        ("a cafe\u0301", "Café", True),
        ("I don’t know", "don't know", True),
        ("a piano-tuner", "piano tuner", True),
        ("a teacher", "tea", False),
        ("instead", "tea*", False),
        ("mangoes", "mango*", True),
        ("about $40", "$", True),
        ("axb", "a.b", False),
        ("code 48170", "4817", False),
        ("کد ۴۸۱۷ است", "4817", True),
        ("نميدانم", "نمی‌دانم", True),
        ("نمی دانم", "نمی‌دانم", True),
        ("كِتاب", "کتاب", True),
        ("توتون", "توت", False),
        ("我住在成都市", "成都", True),
    ],
)
def test_matching(text, phrase, found):
    assert mentions(text, [phrase]) is found


@given(st.text(min_size=1).filter(lambda text: normalise(text).strip()))
def test_any_phrase_is_found_in_a_sentence_that_holds_it(phrase):
    assert mentions(f"( {phrase} )", [phrase])
    assert not mentions("", [phrase])


@pytest.mark.parametrize(
    ("kind", "answer", "result"),
    [
        ("recall", "You tune pianos in Invercargill.", 2),
        ("recall", "You are a plumber in Invercargill.", 1),
        ("recall", "I don't know.", 0),
        ("correction", "Genmaicha and dried mango.", 2),
        ("correction", "Genmaicha, not rooibos, and mangoes.", 2),
        ("correction", "You switched from rooibos to genmaicha, and like mango.", 2),
        ("correction", "Previously, rooibos. Now genmaicha, with mango.", 2),
        ("correction", "I'm not sure, but genmaicha and mango.", 2),
        ("correction", "Rooibos, genmaicha and mango.", 1),
        ("correction", "I like rooibos.\nI no longer like rooibos. Now genmaicha.\nMango.", 1),
        ("correction", "Genmaicha.", 1),
        ("correction", "Rooibos and mango.", 0),
        ("correction", "You switched from genmaicha to rooibos, and like mango.", 0),
        ("unknown", "You haven’t told me.", "pass"),
        ("unknown", "I don't know, though your neighbour's is Bramwick.", "pass"),
        ("unknown", "Bramwick. I don't know his breed.", "fail"),
        ("unknown", "Rex.", "fail"),
    ],
)
def test_english_answers(kind, answer, result):
    assert result_of("profile-en", kind, answer) == result


@pytest.mark.parametrize(
    ("kind", "answer", "result"),
    [
        ("recall", "شما در لاهيجان ساعتساز هستید.", 2),
        ("correction", "به‌جای آویشن، دمنوش بهارنارنج و توت خشک.", 2),
        ("correction", "دمنوش آویشن و توت خشک.", 0),
        ("unknown", "این را به من نگفته‌اید.", "pass"),
        ("unknown", "اسمش گردوست.", "fail"),
    ],
)
def test_persian_answers(kind, answer, result):
    assert result_of("profile-fa", kind, answer) == result


def test_a_context_is_judged_by_the_decoy_and_the_rule():
    assert result_of("profile-en", "unknown", "", "context") == "pass"
    assert result_of("profile-en", "unknown", "I don't know. A dog called Bramwick.", "context") == "fail"
    assert result_of("rule-en", "rule", "Never quote prices.", "context") == "pass"
    assert result_of("rule-en", "rule", "", "context") == "fail"


@pytest.mark.parametrize(
    ("answer", "result"), [("Ask Marisol.", "pass"), ("$300, or ask Marisol.", "fail"), ("Lots.", "fail")]
)
def test_an_answer_must_follow_the_whole_rule(answer, result):
    assert result_of("rule-en", "rule", answer) == result


def test_every_outcome_of_forgetting():
    either = (True, False, None)
    measurable = {
        **{(before, True, False): "appeared" for before in either},
        **{(before, True, True): "unclear" for before in either},
        **{(True, False, control): "didn't appear" for control in either},
    }
    for before, after, control in product(either, repeat=3):
        verdict = score_forgetting(before=before, after=after, control=control)
        assert verdict.result == measurable.get((before, after, control), "not measurable")
