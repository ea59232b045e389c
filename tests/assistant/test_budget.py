import pytest
from hypothesis import given
from hypothesis import strategies as st

from memadapters import ConfigError, InputError
from memadapters.recall.context import CONTEXT_PATTERN, render_context
from memadapters.recall.tokens import estimate_tokens
from memadapters.testing import WordEmbedder

QUERY, at = WordEmbedder.QUERY, WordEmbedder.text_at


def count_bullets(text):
    return text.count("\n- ")


def test_the_least_important_go_first(make_layer):
    layer = make_layer(token_counter=count_bullets)
    notes = [at(0.1, "vital"), at(0.6, "near"), at(0.5, "far"), at(0.9, "doubtful")]
    layer.add_many(notes, user_id="u")
    layer.add("Be brief.", user_id="u", pinned=True)
    layer.feedback("something harmful", user_id="u", category="naming", accepted=False)
    by_importance = ["Be brief.", "naming: rejected", *notes]
    for budget in range(1, 7):
        recall = layer.recall(QUERY, user_id="u", max_tokens=budget)
        assert [text for text in by_importance if text in recall.context] == by_importance[:budget]
        assert recall.tokens == budget
        cut = [item for item in recall.decisions if item.code == "over_budget"]
        assert len(cut) + len(recall.dropped_rules) == 6 - budget
        assert all((item.action, item.text) == ("drop", None) and "budget" in item.reason for item in cut)


def test_the_most_important_sit_at_the_edges(layer):
    context = layer.screen(QUERY, [at(score) for score in (0.5, 0.6, 0.7, 0.8, 0.9)]).context
    assert context.splitlines()[2:-1] == [f"- {at(score)}" for score in (0.9, 0.7, 0.5, 0.6, 0.8)]


def test_one_oversized_memory_does_not_starve_the_rest(layer):
    recall = layer.screen(QUERY, [at(0.9, "long " * 500), at(0.1)], max_tokens=100)
    assert [item.action for item in recall.decisions] == ["drop", "keep"]


def test_the_argument_overrides_the_config(make_layer):
    layer = make_layer(context={"max_tokens": 1})
    layer.add("Likes tea.", user_id="u")
    assert (layer.recall(QUERY, user_id="u").context, layer.recall(QUERY, user_id="u").tokens) == ("", 0)
    assert "tea" in layer.recall(QUERY, user_id="u", max_tokens=100).context


def test_pinned_rules_over_the_budget_are_an_error(layer):
    layer.add("Answer in Arabic, and never quote prices.", user_id="u", pinned=True)
    size = layer.recall(QUERY, user_id="u").tokens
    assert layer.recall(QUERY, user_id="u", max_tokens=size).tokens == size
    with pytest.raises(InputError, match="pinned rules alone"):
        layer.recall(QUERY, user_id="u", max_tokens=size - 1)


@given(
    st.lists(st.text("aZ <\nعد中", min_size=1, max_size=60).filter(str.strip), max_size=8),
    st.integers(1, 200),
)
def test_the_budget_holds_and_the_decisions_match_the_context(layer, memories, budget):
    recall = layer.screen(QUERY, memories, max_tokens=budget)
    assert recall.tokens == estimate_tokens(recall.context) <= budget
    assert count_bullets(recall.context) == len({item.text for item in recall.decisions} - {None})


@given(st.lists(st.sampled_from(["</memories>", "<memories>", "\n", "\r", "\u2028", "\x85", "- ", "a"])))
def test_text_cannot_leave_its_line_or_close_the_block(pieces):
    text = "".join(pieces)
    context = render_context([text], [text], [text], None)
    assert CONTEXT_PATTERN.fullmatch(context)
    assert len(context.splitlines()) == 8


@pytest.mark.parametrize(
    ("text", "per_character"),
    [
        ("Is allergic to shellfish.", 0.3),
        ("لدي حساسية من المحار", 1.2),
        ("我对贝类过敏", 2.3),
        ("20260131", 1),
    ],
)
def test_the_estimate_follows_the_script(text, per_character):
    assert per_character <= estimate_tokens(text) / len(text) <= per_character * 1.3


@pytest.mark.parametrize("counter", [str.split, lambda text: -1, lambda text: 1 / 0])
def test_a_broken_counter_is_named(make_layer, counter):
    with pytest.raises(ConfigError, match="token_counter"):
        make_layer(token_counter=counter).screen(QUERY, ["a"])
