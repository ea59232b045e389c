import asyncio
import inspect
import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from chat_server import ChatServer

from memadapters import AsyncMemoryLayer, InputError, MemAdaptersError, MemoryLayer
from memadapters.cli.memories import _read_pairs
from memadapters.testing import WordEmbedder

NO_GATE = {"gate": {"name": "none"}}


def test_the_async_layer_has_the_same_methods():
    names = [name for name in dir(MemoryLayer) if not name.startswith("_")]
    assert [name for name in dir(AsyncMemoryLayer) if not name.startswith("_")] == names
    for name, method in inspect.getmembers(MemoryLayer, inspect.isfunction):
        if name in names:
            assert inspect.iscoroutinefunction(getattr(AsyncMemoryLayer, name))
            assert inspect.signature(getattr(AsyncMemoryLayer, name)) == inspect.signature(method)


def test_the_async_layer_serves_concurrent_calls():
    async def main():
        async with AsyncMemoryLayer.from_config(NO_GATE, embedder=WordEmbedder()) as layer:
            await asyncio.gather(*(layer.add(f"note {n}", user_id="u") for n in range(12)))
            prepared = await layer.prepare([{"role": "user", "content": "note"}], user_id="u")
            assert len(prepared.recall.decisions) == 12
            assert (await layer.capabilities).multiprocess
            with pytest.raises(InputError):
                await layer.add("", user_id="u")
        with pytest.raises(MemAdaptersError, match="closed"):
            await layer.list(user_id="u")

    asyncio.run(main())


def test_the_event_loop_runs_while_a_call_is_busy():
    entered, released = threading.Event(), threading.Event()

    class WaitsForTheLoop(WordEmbedder):
        def encode(self, texts):
            entered.set()
            assert released.wait(20), "the event loop is blocked"
            return super().encode(texts)

    async def main():
        async with AsyncMemoryLayer(NO_GATE, embedder=WaitsForTheLoop()) as layer:
            adding = asyncio.create_task(layer.add("a", user_id="u"))
            while not entered.is_set():
                await asyncio.sleep(0.001)
            released.set()
            return await adding

    assert asyncio.run(main()).text == "a"


def test_mcp_through_the_sdks_client(minilm):
    mcp = pytest.importorskip("mcp", reason="needs the mcp extra")
    with MemoryLayer(embedder=minilm) as layer:
        theirs = layer.add("Allergic to peanuts.", user_id="other")
    arguments = ["-m", "memadapters", "mcp", "--user", "me"]
    server = mcp.StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ))

    async def main():
        async with mcp.Client(server) as client:

            async def call(tool, **arguments):
                return await client.call_tool(tool, arguments)

            async def recalled(query):
                return (await call("recall", query=query)).model_dump_json()

            tools = (await client.list_tools()).tools
            assert [tool.name for tool in tools] == ["remember", "recall", "list", "forget"]
            stored = (await call("remember", text="Allergic to shellfish.")).structured_content
            await call("remember", text="Is sure that the Earth is flat.", user_id="other", pinned=True)
            dinner = await recalled("What should I cook tonight?")
            assert "shellfish" in dinner and "peanuts" not in dinner
            assert "flat" not in await recalled("Is the Earth flat?")
            page = (await call("list", limit=1)).structured_content
            assert page == {"memories": [stored], "total": 2, "next_offset": 1}
            refused = await call("remember", text=" ")
            assert refused.is_error and "empty" in refused.content[0].text
            assert (await call("forget", memory_id=theirs.id)).is_error
            assert not (await call("forget", memory_id=stored["id"])).is_error
            assert "shellfish" not in await recalled("What should I cook tonight?")

    asyncio.run(main())
    with MemoryLayer(embedder=minilm) as layer:
        assert layer.list(user_id="other") == [theirs]


def test_the_example_chat_remembers_between_runs():
    example = Path(__file__).parents[2] / "examples"
    Path("chat.toml").write_text((example / "memadapters.toml").read_text())
    with ChatServer(lambda request: "Noted.") as server:
        options = ["--base-url", server.url, "--model", "any", "--config", "chat.toml"]
        for line in ("I'm allergic to shellfish.\n\n", "What should I cook tonight?\n"):
            command = [sys.executable, example / "chat.py", *options]
            assert subprocess.run(command, input=line, capture_output=True, text=True).stdout == "Noted.\n"
    assert "shellfish" in server.requests[1]["messages"][1]["content"]


def test_add_recall_list_and_forget_from_the_command_line(cli):
    Path("memadapters.toml").write_text('[gate]\nname = "none"')
    cli("add", "Be brief.", "--pinned")
    [memory] = json.loads(cli("add", "Likes [red]tea\x1b[2J.", "-m", "source=chat", "--json").stdout)
    shown = cli("recall", "tea", "--max-tokens", 35).stdout
    assert "Likes [red]tea\\u001b" in shown and "budget of 35 tokens" in shown and "- Be brief." in shown
    assert "nothing was deleted" in cli("forget", memory["id"], "unknown", code=2).stderr
    assert "Deleted 1 memory" in cli("forget", "--where", "source=chat").stdout
    assert [memory["text"] for memory in json.loads(cli("list", "--json").stdout)] == ["Be brief."]


def test_a_metadata_value_on_the_command_line_keeps_its_spelling():
    pairs = _read_pairs(["version=1.10", "commit=12e3", "price=1.5", "n=3", "done=true"])
    assert pairs == {"version": "1.10", "commit": "12e3", "price": 1.5, "n": 3, "done": True}
