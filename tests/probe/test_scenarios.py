import re
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memadapters.errors import InputError
from memadapters.evaluation.probe.reading import load_scenarios, read_scenario, shipped_scenarios

TELL = '[[step]]\ndo = "tell"\nsay = "I live in Oulu and like green tea."\n'
RECALL = '[[step]]\ndo = "recall"\nask = "Where do I live?"\nexpect = "Oulu"\n'


def read(text, encoding="utf-8"):
    Path("mine.toml").write_bytes(text.encode(encoding))
    return read_scenario(Path("mine.toml"))


def after_telling(**keys):
    return TELL + "[[step]]\n" + "".join(f"{key} = {value!r}\n" for key, value in keys.items())


@pytest.mark.parametrize("language", ["en", "fa"])
def test_shipped_scenarios_cover_every_check(language):
    profile, rule = load_scenarios([f"profile-{language}", f"rule-{language}"])
    assert [step.do for step in profile.step] == [
        *("tell", "chat", "recall", "reopen", "recall"),
        *("tell", "reopen", "correction", "unknown", "forgetting"),
    ]
    assert [step.do for step in rule.step] == ["pin", "chat", "rule"]
    assert len(rule.step[1].turns) == 20


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_like_a_clean_one(encoding):
    text = shipped_scenarios()["profile-fa"].read_text(encoding="utf-8")
    assert read(text.replace("\n", "\r\n"), encoding) == read(text)


def test_the_fingerprint_follows_the_expectations():
    assert read(TELL + RECALL).fingerprint == read("# A note\n" + TELL + RECALL).fingerprint
    assert read(TELL + RECALL).fingerprint != read(TELL + RECALL.replace("Oulu", "tea")).fingerprint


def test_the_example_in_the_docs_is_valid():
    page = (Path(__file__).parents[2] / "docs" / "probe.md").read_text(encoding="utf-8")
    assert list(read(re.search("```toml\n(.*?)```", page, re.DOTALL)[1]).checks.values()) == ["Recall"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "`step` is missing"),
        ("step = [", "isn't valid TOML"),
        ("step = [1]", "step 1: "),
        ("[[steps]]", "Did you mean 'step'"),
        ('language = "Persian"\n' + TELL + RECALL, "must be a code"),
        (TELL, "no step checks anything"),
        (RECALL, "step 1: no earlier step says 'Oulu'"),
        (after_telling(do="recal"), "step 2: `do` must be one of tell, "),
        (after_telling(do="recall", ask="Where?", expekt="Oulu"), "step 2: .* Did you mean 'expect'"),
        (after_telling(do="recall", ask="Where?"), "step 2: `expect` is missing"),
        (after_telling(do="recall", ask=" ", expect="Oulu"), "step 2: `ask`: The text is empty"),
        (after_telling(do="recall", ask="Where?", expect="*"), "nothing to look for"),
        (after_telling(do="recall", ask="Is it Oulu?", expect="Oulu"), "gives 'Oulu' away"),
        (after_telling(do="chat", turns=[["Hello"]]), "step 2: turn 1 must be a pair"),
        (after_telling(do="rule", ask="Where?", rule="Oulu"), "any answer would pass"),
        (after_telling(do="correction", ask="?", new="green tea", old="tea", unchanged="Oulu"), "told apart"),
        (after_telling(do="forgetting", say="Oulu!", ask="Where?", secret="Oulu"), "control user would hear"),
        (after_telling(do="forgetting", say="It is 12.", ask="Code?", secret=13), "doesn't hold the secret"),
        ('language = "fi"\n' + after_telling(do="unknown", ask="Where?", decoy="Oulu"), "`admissions`"),
        pytest.param(TELL * 201, "at most 200", id="many steps"),
        pytest.param("#" * 1_000_001, "limit of 1,000,000", id="large file"),
    ],
)
def test_a_faulty_scenario_is_refused(text, message):
    with pytest.raises(InputError, match=f"^mine.toml.*{message}"):
        read(text)


def test_names_must_exist_and_differ():
    with pytest.raises(InputError, match="Did you mean 'rule-fa'"):
        load_scenarios(["rules-fa"])
    Path("rule-en.toml").write_text(TELL + RECALL)
    with pytest.raises(InputError, match="another scenario is called 'rule-en'"):
        load_scenarios(["rule-en", "rule-en.toml"])


@given(st.integers(0, 9), st.sampled_from(["1", "[]", "[[]]", "{}", "true", '""', "[[1, 2]]", "2026-01-01"]))
def test_a_wrong_value_never_crashes_the_reader(at, value):
    lines = ('name = "a"\nlanguage = "en"\n' + TELL + RECALL + 'title = "b"').splitlines()
    lines[at] = f"{lines[at].strip('[]').split(' =')[0]} = {value}"
    with suppress(InputError):
        assert read("\n".join(lines)).checks
