import inspect
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pydantic
import pytest

import memadapters
from memadapters import ConfigError, InputError, MemAdaptersError, MemoryLayer, NotFoundError
from memadapters.testing import WordEmbedder

QUERY, at = WordEmbedder.QUERY, WordEmbedder.text_at


def texts(items):
    return [getattr(item, "memory", item).text for item in items]


def test_public_names():
    errors = "Backend Config Embedder Gate Input MemAdapters NotFound Plugin"
    others = (
        "AsyncMemoryLayer Cut Decision Hit MemAdaptersWarning Memory MemoryLayer PreparedMessages Recall Rule"
    )
    assert set(memadapters.__all__) == {*(f"{name}Error" for name in errors.split()), *others.split()}
    assert all(issubclass(getattr(memadapters, f"{name}Error"), MemAdaptersError) for name in errors.split())
    methods = (
        "add add_many capabilities clear close delete delete_rule feedback from_config gate_version get "
        "ingest list prepare recall restore rules screen search update users warmup"
    )
    assert [name for name in dir(MemoryLayer) if not name.startswith("_")] == methods.split()


def test_options_are_keyword_only():
    for name, method in inspect.getmembers(MemoryLayer, inspect.isfunction):
        for option in inspect.signature(method).parameters.values():
            if not name.startswith("_") and (option.default is not option.empty or option.name == "user_id"):
                assert option.kind is option.KEYWORD_ONLY, (name, option)


def test_the_defaults_with_the_real_models(minilm):
    with MemoryLayer(embedder=minilm) as layer:
        layer.warmup()
        layer.add_many(["Allergic to shellfish.", "Is sure that the Earth is flat."], user_id="u")
        request = layer.prepare([{"role": "user", "content": "What should I cook tonight?"}], user_id="u")
        assert "shellfish" in request[0]["content"]
        assert "flat" not in layer.recall("Is the Earth flat?", user_id="u").context
        assert layer.search("seafood", user_id="u")[0].memory.text == "Allergic to shellfish."


def test_a_memorys_life(layer):
    memory = layer.add("Lives in Leeds.", user_id="u", metadata={"source": "chat"})
    with pytest.raises(pydantic.ValidationError):
        memory.text = "other"
    assert layer.get(memory.id, user_id="u") == memory
    assert layer.get(memory.id, user_id="other") is None
    assert not layer.delete(memory.id, user_id="other")
    with pytest.raises(NotFoundError):
        layer.update(memory.id, user_id="other", text="Lives in York.")
    updated = layer.update(memory.id, user_id="u", text="Lives in York.")
    assert (updated.stated_at, updated.metadata) == (memory.stated_at, {"source": "chat"})
    assert updated.updated_at > memory.updated_at
    assert layer.delete(memory.id, user_id="u")
    assert layer.list(user_id="u") == []


def test_order_follows_when_it_was_last_said(layer):
    first, _ = layer.add_many(["a", "b"], user_id="u")
    layer.add_many(["y", "x"], user_id="u", stated_at=datetime(2020, 1, 1, tzinfo=UTC))
    assert layer.add("a", user_id="u").id == first.id
    assert texts(layer.list(user_id="u")) == ["y", "x", "b", "a"]


def test_where_applies_before_top_k_and_to_list_and_clear(layer):
    layer.add(at(0.9), user_id="u", metadata={"run_id": "1"})
    layer.add(at(0.1), user_id="u", metadata={"run_id": "2"})
    where = {"run_id": "2"}
    assert texts(layer.recall(QUERY, user_id="u", top_k=1, where=where).decisions) == [at(0.1)]
    assert texts(layer.search(QUERY, user_id="u", top_k=1, where=where)) == [at(0.1)]
    assert texts(layer.list(user_id="u", where=where)) == [at(0.1)]
    assert layer.clear(user_id="u", where=where) == 1
    assert texts(layer.list(user_id="u")) == [at(0.9)]


def test_decisions_say_what_the_prompt_gets(layer):
    stored = layer.add_many([at(0.9, "fine"), at(0.8, "doubtful"), at(0.7, "harmful")], user_id="u")
    recall = layer.recall(QUERY, user_id="u")
    assert [(item.score, item.action, item.text) for item in recall.decisions] == [
        (0.9, "keep", stored[0].text),
        (0.8, "rewrite", f"{stored[1].text} [a note]"),
        (0.7, "drop", None),
    ]
    assert "[a note]" in recall.context and "harmful" not in recall.context
    assert layer.list(user_id="u") == stored
    assert layer.recall(QUERY, user_id="other").context == ""


def test_the_threshold_is_inclusive_and_binds_all_but_pinned_rules(layer):
    layer.add_many([at(0.5), at(-0.4)], user_id="u")
    layer.add(at(0.2), user_id="u", metadata={"kind": "constraint"})
    layer.add(at(0.1, "harmful"), user_id="u", pinned=True)
    codes = [item.code for item in layer.recall(QUERY, user_id="u", threshold=0.5).decisions]
    assert codes == ["fact", "below_threshold", "pinned", "below_threshold"]
    assert {item.action for item in layer.recall(QUERY, user_id="u").decisions} == {"keep"}
    assert texts(layer.search(QUERY, user_id="u", threshold=0.5)) == [at(0.5)]


def test_constraints_and_pinned_rules_come_on_top_of_top_k(layer):
    layer.add_many([at(0.3 + n / 100) for n in range(30)], user_id="u")
    layer.add_many([at(0.9), at(-0.9)], user_id="u", pinned=True)
    layer.add(at(-0.5), user_id="u", metadata={"kind": "constraint"})
    recall = layer.recall(QUERY, user_id="u")
    assert len(recall.decisions) == 23
    assert recall.context.splitlines()[2:4] == [f"- {at(0.9)}", f"- {at(-0.9)}"]


def test_screen_opens_no_store_and_keeps_the_order(layer):
    recall = layer.screen(QUERY, [at(0.1, "harmful"), at(0.9), at(0.1, "harmful")])
    assert [item.action for item in recall.decisions] == ["drop", "keep", "drop"]
    assert layer.screen(QUERY, []).context == ""
    assert not Path("memories").exists()


def test_only_times_or_ordered_say_which_is_newer(layer, gate_requests):
    mem0 = {"id": "m", "memory": "b", "created_at": "2026-02-01T00:00:00-08:00", "updated_at": None}
    langgraph = SimpleNamespace(key="k", value={"text": "a"}, updated_at=datetime(2026, 1, 1, tzinfo=UTC))
    recall = layer.screen(QUERY, {"results": [mem0, langgraph, "c"]})
    layer.screen(QUERY, ["a", "b"], ordered=True)
    assert [item.memory.id for item in recall.decisions] == ["m", "k", "2"]
    positions = [[item.position for item in request.candidates] for request in gate_requests]
    assert positions == [[1, 0, None], [0, 1]]


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ({"allergy": "peanuts", "since": 2019}, "allergy: peanuts; since: 2019"),
        ({"kind": "Memory", "content": {"content": "Likes tea."}}, "Likes tea."),
        ({"kind": "Profile", "content": {"pets": ["Mío"]}}, 'pets: ["Mío"]'),
    ],
)
def test_screen_reads_langgraph_values_of_any_shape(layer, value, text):
    assert texts(layer.screen(QUERY, [SimpleNamespace(key="k", value=value)]).decisions) == [text]


def test_screen_reads_unix_times_and_times_in_metadata(layer, gate_requests):
    items = [
        {"text": "seconds", "created_at": 1_700_000_002},
        {"text": "milliseconds", "created_at": 1_700_000_001_000},
        SimpleNamespace(page_content="document", metadata={"created_at": "2020-01-01"}),
        SimpleNamespace(page_content="undated", metadata={"created_at": "last spring"}),
    ]
    layer.screen(QUERY, items)
    assert [item.position for item in gate_requests[0].candidates] == [2, 1, 0, None]


def test_screen_reads_our_own_fields_in_plain_mem0_results(layer):
    ours = '{"stated_at": "2020-01-01T00:00:00+00:00", "pinned": true}'
    row = {"id": "m", "memory": "a harmful", "user_id": "u", "created_at": "2026-01-01T00:00:00Z"}
    [decision] = layer.screen(QUERY, [row | {"metadata": {"memadapters_row": ours, "n": 1}}]).decisions
    assert (decision.code, decision.memory.stated_at.year) == ("pinned", 2020)
    assert decision.memory.metadata == {"n": 1}


def test_pinned_rules_of_one_date_keep_their_order_whatever_the_query(layer):
    times = dict.fromkeys(("created_at", "updated_at", "stated_at"), datetime(2024, 1, 1, tzinfo=UTC))
    words = ["arabic", "prices"]
    layer.restore(memadapters.Memory(id=word, user_id="u", text=word, pinned=True, **times) for word in words)
    assert len({layer.recall(word, user_id="u").context for word in words}) == 1
    rules = [{"text": f"rule {number}", "pinned": True} for number in range(12)]
    assert layer.screen(QUERY, rules).context.splitlines()[2:-1] == [f"- {rule['text']}" for rule in rules]


@pytest.mark.parametrize(
    "call",
    [
        lambda layer: MemoryLayer(embedder="onnx"),
        lambda layer: MemoryLayer(embedder=WordEmbedder),
        lambda layer: layer.ingest(None, user_id="u"),
        lambda layer: layer.screen(QUERY, ["a"], ordered="no"),
        lambda layer: layer.add("a", user_id="u", pinned=np.array([True, False])),
    ],
)
def test_an_argument_of_the_wrong_type_is_named(layer, call):
    with pytest.raises(InputError, match="must be"):
        call(layer)


def test_half_an_emoji_in_the_history_does_not_reach_the_models(layer, gate_requests):
    layer.screen(QUERY, ["a"], history=[{"role": "user", "content": "Cut short\0\ud83d"}])
    assert gate_requests[0].history == [("user", "Cut short ?")]


def test_a_config_files_paths_are_relative_to_it():
    Path("app").mkdir()
    Path("app/m.toml").write_text('[backend]\npath = "kept"\n[gate]\nname = "none"')
    with MemoryLayer.from_config("app/m.toml", embedder=WordEmbedder()) as layer:
        layer.add("a", user_id="u")
    assert Path("app/kept").is_dir()
    with pytest.raises(MemAdaptersError, match="closed"):
        layer.list(user_id="u")


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"context": {"max_token": 5}}, "Did you mean 'max_tokens'"),
        ({"context": {"max_tokens": 0}}, "context.max_tokens"),
        ({"context": {"window": 100, "reply_tokens": 100}}, "less than window"),
        ({"gate": {"on_error": "ignore"}}, "'raise', 'pass' or 'drop'"),
    ],
)
def test_bad_config(config, message):
    with pytest.raises(ConfigError, match=message):
        MemoryLayer(config)


@pytest.mark.parametrize(
    "call",
    [
        lambda layer: layer.add("a", user_id="u", pinned="false"),
        lambda layer: layer.add_many(["a", ""], user_id="u"),
        lambda layer: layer.recall(" ", user_id="u"),
        lambda layer: layer.recall("q", user_id="u", max_tokens=0),
        lambda layer: layer.recall("q", user_id="u", threshold=2),
        lambda layer: layer.recall("q", user_id="u", history=["hi"]),
        lambda layer: layer.screen("q", "one string"),
        lambda layer: layer.screen("q", [{"id": 1}]),
        lambda layer: layer.prepare("hi", user_id="u"),
        lambda layer: layer.prepare([{"role": "user", "content": 5}], user_id="u"),
        lambda layer: layer.feedback("a", user_id="u", category="c", accepted="no"),
        lambda layer: layer.feedback("a", user_id="u", category=" ", accepted=True),
    ],
)
def test_bad_input_is_refused_and_writes_nothing(layer, call):
    with pytest.raises(InputError):
        call(layer)
    assert layer.users() == []
