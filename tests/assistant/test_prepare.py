import copy
import json
import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st
from openai.types.chat import ChatCompletionMessage

from memadapters import InputError
from memadapters.recall.tokens import estimate_tokens

SYSTEM = {"role": "system", "content": "You are a cook."}
PICTURE = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 50_000}}
RULE = "Never quote prices."


def user(content):
    return {"role": "user", "content": content}


def chat(exchanges):
    pairs = (
        [user(f"question {n}"), {"role": "assistant", "content": f"answer {n}"}] for n in range(exchanges)
    )
    return [message for pair in pairs for message in pair]


def tool_step(name, *results):
    function = {"name": "look", "arguments": "{}"}
    calls = [{"id": f"{name}-{n}", "type": "function", "function": function} for n in range(len(results))]
    answers = zip(calls, results, strict=True)
    return [
        {"role": "assistant", "content": None, "tool_calls": calls},
        *({"role": "tool", "tool_call_id": call["id"], "content": result} for call, result in answers),
    ]


@pytest.fixture(autouse=True)
def _stored(layer):
    layer.add_many(["Likes tea.", "Something harmful"], user_id="u")
    layer.add(RULE, user_id="u", pinned=True)


def test_memories_follow_the_system_prompt_and_the_input_is_left_alone(layer, gate_requests):
    last = user([{"type": "text", "text": "What is this?"}, PICTURE])
    messages = [SYSTEM, *chat(1), last, *tool_step("a", "a teapot")]
    original = copy.deepcopy(messages)
    prepared = layer.prepare(messages, user_id="u")
    assert prepared == [SYSTEM, {"role": "system", "content": prepared.recall.context}, *messages[1:]]
    assert "tea" in prepared.recall.context and "harmful" not in prepared.recall.context
    assert gate_requests[0].query == "What is this?"
    assert gate_requests[0].history == [("user", "question 0"), ("assistant", "answer 0")]
    assert prepared.tokens["last_turn"] < 2000
    prepared[4]["content"][0]["text"] = "changed"
    assert messages == original


def test_the_result_works_as_a_plain_list(layer):
    reply = ChatCompletionMessage.model_validate(tool_step("a", "x")[0])
    prepared = layer.prepare([user("hi"), reply, tool_step("a", "x")[1]], user_id="u")
    assert json.loads(json.dumps(prepared)) == type(prepared)(prepared) == prepared
    assert pickle.loads(pickle.dumps(prepared)).tokens == prepared.tokens
    assert prepared[2]["tool_calls"][0]["id"] == "a-0"


def test_with_no_memories_nothing_is_added(layer):
    assert layer.prepare([SYSTEM, *chat(20)], user_id="other") == [SYSTEM, *chat(20)]


@pytest.mark.parametrize("messages", [[], [SYSTEM], [user([PICTURE])], [user("")]])
def test_a_request_with_no_text_still_gets_the_rules(layer, messages):
    context = layer.prepare(messages, user_id="u").recall.context
    assert RULE in context and "tea" not in context


def test_text_that_no_store_would_take_does_not_fail_the_request(layer):
    assert layer.prepare([user("a\0b \ud83d")], user_id="u")[-1] == user("a\0b \ud83d")


def test_rules_are_repeated_near_the_end_of_a_long_conversation(layer, make_layer):
    long = [SYSTEM, *chat(20), user("How much?")]
    assert json.dumps(layer.prepare([SYSTEM, *chat(2), user("How much?")], user_id="u")).count(RULE) == 1
    assert json.dumps(make_layer(context={"repeat_rules": False}).prepare(long, user_id="u")).count(RULE) == 1
    layer.add("A very long rule. " * 100, user_id="u", pinned=True)
    *_, reminder, last = layer.prepare(long, user_id="u")
    assert RULE in reminder["content"] and len(reminder["content"]) < 200 and last == long[-1]
    step = tool_step("a", "x", "y")
    *_, reminder, call, first, second = layer.prepare(long + step, user_id="u")
    assert RULE in reminder["content"] and [call, first, second] == step


@pytest.mark.parametrize("placement", ["separate", "merged"])
@pytest.mark.parametrize("wrap", [str, lambda text: [{"type": "text", "text": text}]])
def test_preparing_again_replaces_the_earlier_blocks(make_layer, placement, wrap):
    layer = make_layer(context={"placement": placement})
    messages = [{"role": "developer", "content": wrap("Cook.")}, *chat(10), user(wrap("How much?"))]
    once = layer.prepare(messages, user_id="u")
    assert json.dumps(once).count(RULE) == 2
    assert [message["role"] for message in once].count("developer") == (1 if placement == "merged" else 3)
    assert layer.prepare(once, user_id="u") == once
    layer.clear(user_id="u")
    assert layer.prepare(once, user_id="u") == messages


def test_tool_results_are_shortened_before_any_turn_is_dropped(make_layer):
    messages = [SYSTEM, *chat(2), user("Look."), *tool_step("a", "START " + "row " * 5000 + "END", "small")]
    prepared = make_layer(context={"window": 1000}).prepare(messages, user_id="u")
    assert [(cut.index, cut.action) for cut in prepared.cuts] == [(7, "shortened")]
    result = prepared[-2]["content"]
    assert result.startswith("START") and result.endswith("END") and "characters cut" in result
    assert 950 < sum(prepared.tokens.values()) <= 1000
    assert make_layer(context={"window": 20_000}).prepare(messages, user_id="u").cuts == []


def test_the_oldest_turns_go_first_and_tool_definitions_count(make_layer):
    layer, messages = (
        make_layer(context={"window": 600, "reply_tokens": 100}),
        [SYSTEM, *chat(40), user("Now?")],
    )
    prepared = layer.prepare(messages, user_id="u")
    dropped = len(prepared.cuts)
    assert [cut.index for cut in prepared.cuts] == list(range(1, dropped + 1))
    assert prepared[2] == messages[dropped + 1] and prepared[2]["role"] == "user"
    assert 570 < sum(prepared.tokens.values()) <= 600
    assert len(layer.prepare(messages, user_id="u", tools=[{"description": "word " * 50}]).cuts) > dropped


def test_a_tool_result_that_cannot_shrink_is_dropped_with_its_turn(make_layer):
    messages = [user("Look."), *tool_step("a", [PICTURE]), user("Now?")]
    prepared = make_layer(context={"window": 1000}).prepare(messages, user_id="u")
    assert [(cut.index, cut.action) for cut in prepared.cuts] == [(at, "dropped") for at in range(3)]


def test_memories_give_way_to_the_last_turn_but_pinned_rules_do_not(make_layer):
    layer = make_layer(context={"window": 400, "reply_tokens": 0})
    context = layer.prepare([user("word " * 228)], user_id="u").recall.context
    assert RULE in context and "tea" not in context
    with pytest.raises(InputError, match=r"last turn .*pinned rules .*context.window is 400"):
        layer.prepare([user("word " * 250)], user_id="u")


_results = st.lists(st.integers(0, 900).map(lambda size: "行 x" * size), min_size=1, max_size=3)


@given(
    turns=st.lists(st.lists(_results, max_size=3), min_size=1, max_size=5),
    window=st.integers(700, 4000),
    placement=st.sampled_from(["separate", "merged"]),
)
def test_any_conversation_fits_with_its_tool_calls_whole(make_layer, turns, window, placement):
    messages = [SYSTEM]
    for n, steps in enumerate(turns):
        messages.append(user(f"question {n}"))
        for step, results in enumerate(steps):
            messages += tool_step(f"{n}-{step}", *results)
    layer = make_layer(context={"window": window, "reply_tokens": 100, "placement": placement})
    prepared = layer.prepare(messages, user_id="u")
    calls = [call for message in prepared for call in message.get("tool_calls", [])]
    assert [call["id"] for call in calls] == [
        item["tool_call_id"] for item in prepared if item["role"] == "tool"
    ]
    sizes = [estimate_tokens(message["content"] or "") + 4 for message in prepared]
    assert sum(sizes) + 100 <= sum(prepared.tokens.values()) <= window
    assert prepared[0]["content"].startswith(SYSTEM["content"]) and RULE in prepared.recall.context
    assert [item for item in prepared if item["role"] == "user"][-1]["content"].endswith(f"question {n}")
    assert prepared[-1].get("tool_call_id") == messages[-1].get("tool_call_id")
