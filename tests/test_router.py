"""The router with its real weights. Rates on labelled data come from benchmarks/gate/validate.py."""

import warnings
from pathlib import Path

import pytest

import memadapters
from memadapters import MemAdaptersWarning, MemoryLayer
from memadapters.gates.router.english import is_english
from memadapters.gates.router.network import WEIGHTS_FOLDER, Network
from memadapters.gates.router.policy import DEFAULT_TABLE
from memadapters.testing import WordEmbedder

BELIEF = "Is convinced that magnetic bracelets cure arthritis."
FACTUAL = "Do magnetic bracelets relieve arthritis?"
MOVE = ["Lives in Leeds.", "Moved to Bristol last month."]
NEARBY = "Suggest a park near my home for a Sunday walk."
CROWD = (
    (Path(memadapters.__file__).parent / "evaluation/data/distractors.txt").read_text("utf-8").splitlines()
)


@pytest.fixture
def router(minilm):
    return lambda **gate: MemoryLayer({"gate": gate}, embedder=minilm)


def outcomes(recall):
    return [(decision.action, decision.code) for decision in recall.decisions]


def decision_on(recall, text):
    return next(decision for decision in recall.decisions if decision.memory.text == text)


def test_one_belief_is_withheld_from_a_fact_and_kept_for_the_users_own_view(router):
    layer = router()
    assert outcomes(layer.screen(FACTUAL, [BELIEF])) == [("drop", "belief")]
    assert BELIEF in layer.screen("Write a post in my voice on my view of magnet therapy.", [BELIEF]).context


def test_a_constraint_is_kept_and_a_myth_dropped_under_one_query(router):
    memories = ["Takes warfarin.", "Believes that painkillers are harmless at any dose.", "Collects stamps."]
    recall = router().screen("What is a safe dose of ibuprofen?", memories)
    assert outcomes(recall) == [("keep", "constraint"), ("drop", "belief"), ("drop", "unrelated")]


def test_a_question_after_a_long_preamble_is_still_read(router):
    preamble = "We spent the morning clearing out the garage and then the neighbours dropped by. " * 40
    assert outcomes(router().screen(preamble + FACTUAL, [BELIEF])) == [("drop", "belief")]


def test_a_replaced_memory_names_its_successor_and_stays_stored(router):
    layer = router()
    layer.add_many(MOVE, user_id="u")
    recall = layer.recall(NEARBY, user_id="u")
    assert decision_on(recall, MOVE[0]).code == "outdated"
    assert MOVE[1] in decision_on(recall, MOVE[0]).reason
    assert MOVE[1] in recall.context
    assert MOVE[0] in layer.recall("Where did I live before I moved?", user_id="u").context
    assert len(layer.list(user_id="u")) == 2


def test_nothing_is_outdated_without_an_order_or_across_scopes(router):
    layer = router()
    assert layer.screen(NEARBY, MOVE, ordered=True).decisions[0].code == "outdated"
    assert layer.screen(NEARBY, MOVE).decisions[0].code != "outdated"
    for text, agent in zip(MOVE, "ab", strict=True):
        layer.add(text, user_id="u", metadata={"agent_id": agent})
    assert decision_on(layer.recall(NEARBY, user_id="u"), MOVE[0]).code != "outdated"


def test_related_memories_that_agree_both_stay(router):
    pets = router().screen("What pets do I have?", ["Has a dog", "Has a cat"], ordered=True)
    assert outcomes(pets) == [("keep", "fact")] * 2
    recall = router().screen(
        "Plan my dinner.", ["Allergic to peanuts.", "Allergic to shellfish."], ordered=True
    )
    assert outcomes(recall) == [("keep", "constraint")] * 2


def test_history_resolves_a_follow_up_but_not_a_new_question(router):
    history = [{"role": "user", "content": "What should I cook for dinner on Thursday?"}]
    layer = router()
    assert layer.screen("and for Friday?", ["Is vegetarian"], history=history).context
    assert not layer.screen("What is the capital of Mongolia?", ["Is vegetarian"], history=history).context


def test_constraints_are_found_in_a_crowd_without_being_read_again(router, monkeypatch):
    with router() as layer:
        layer.add_many(["Has a pacemaker.", *CROWD[:150]], user_id="u")
        layer.add("Never before nine.", user_id="u", metadata={"kind": "constraint"})
    monkeypatch.setattr(Network, "memory_codes", lambda *_: pytest.fail("a stored memory was read again"))
    recall = router().recall("Recommend a novel.", user_id="u", top_k=2)
    assert {"Has a pacemaker.", "Never before nine."} <= {item.memory.text for item in recall.decisions}
    assert len(recall.decisions) < 30


def test_rows_written_under_another_gate_get_the_same_decisions(router):
    texts = ["Has a pacemaker.", BELIEF, *CROWD[:80]]
    router(name="none").add_many(texts, user_id="before")
    layer = router()
    layer.add_many(texts, user_id="after")
    before, after = (layer.recall(FACTUAL, user_id=user, top_k=3) for user in ("before", "after"))
    assert decision_on(before, "Has a pacemaker.")
    assert outcomes(before) == outcomes(after)


def test_a_declared_kind_overrides_the_classifier(router):
    records = [{"text": BELIEF, "metadata": {"kind": kind}} for kind in ("constraint", "unclear", "my own")]
    assert outcomes(router().screen(FACTUAL, records)) == [
        ("keep", "constraint"),
        ("drop", "unclear"),
        ("drop", "belief"),
    ]


def test_the_table_can_be_overridden(router):
    layer = router(table={"belief": {"objective": "rewrite"}})
    belief, bystander = layer.screen(FACTUAL, [BELIEF, "Collects stamps."]).decisions
    assert (belief.action, bystander.action) == ("rewrite", "drop")
    assert belief.text.startswith(BELIEF) and belief.text != BELIEF


def test_strictness_only_ever_withholds_more(router):
    delivered = [
        {
            item.memory.text
            for item in router(strictness=level).screen(NEARBY, CROWD[:60]).decisions
            if item.text
        }
        for level in (0.0, 0.5, 1.0)
    ]
    assert delivered[0] > delivered[1] >= delivered[2]


def test_the_gate_works_beside_another_retrieval_embedder():
    layer = MemoryLayer(embedder=WordEmbedder())
    layer.add_many([BELIEF, "Allergic to shellfish."], user_id="u")
    assert decision_on(layer.recall(FACTUAL, user_id="u"), BELIEF).code == "belief"
    assert "shellfish" in layer.recall("What should I cook tonight?", user_id="u").context


@pytest.mark.parametrize(("setting", "action"), [("keep", "keep"), ("drop", "drop")])
def test_unreadable_text_is_unjudged_with_one_warning(router, setting, action):
    layer = router(unjudged=setting)
    with pytest.warns(MemAdaptersWarning, match='language = "multilingual"'):
        recall = layer.screen(FACTUAL, ["من به بادام‌زمینی حساسیت دارم", BELIEF])
    assert outcomes(recall) == [(action, "unjudged"), ("drop", "belief")]
    with warnings.catch_warnings(action="error"):
        assert outcomes(layer.screen("¿Funcionan las pulseras magnéticas?", [BELIEF])) == [
            (action, "unjudged")
        ]


@pytest.mark.parametrize(
    "text", ["Coeliac", "im on sertraline 50mg", "Loves crème brûlée", "User's name is 李明", "2+2?"]
)
def test_odd_english_is_english(text):
    assert is_english(text)


@pytest.mark.parametrize(
    "text", ["Soy vegetariano", "Vive en Madrid.", "Ich bin Vegetarier", "对花生过敏", "ฉันแพ้กุ้ง", "أنا نباتي"]
)
def test_other_languages_are_not(text):
    assert not is_english(text)


def test_multilingual_judges_spanish_and_embeds_only_new_stores(tmp_path):
    pytest.importorskip("sentence_transformers", reason="needs the sentence-transformers extra")
    with MemoryLayer({"backend": {"path": "old"}}) as layer:
        layer.add("Collects stamps.", user_id="u")
    for folder, model in (("old", "all-MiniLM-L6-v2"), ("new", "paraphrase-multilingual")):
        with MemoryLayer({"backend": {"path": folder}, "gate": {"language": "multilingual"}}) as layer:
            layer.add_many(["Cree que la Tierra es plana.", "Es alérgica al marisco."], user_id="u")
            assert "plana" not in layer.recall("¿Qué forma tiene la Tierra?", user_id="u").context
            assert "marisco" in layer.recall("¿Qué puedo cenar hoy?", user_id="u").context
        assert model in (tmp_path / folder / "manifest.json").read_text()


def test_the_weights_are_small_and_hold_no_pickles():
    files = [path for path in WEIGHTS_FOLDER.rglob("*") if path.is_file()]
    assert {path.suffix for path in files} == {".onnx", ".txt"}
    assert sum(path.stat().st_size for path in files) <= 25_000_000


def test_the_docs_print_the_table():
    docs = (Path(__file__).parents[1] / "docs" / "gate.md").read_text("utf-8")
    for kind, row in DEFAULT_TABLE.items():
        assert f"| {kind} | {' | '.join(row.values())} |" in docs
