"""An MCP server over one user's memories. No tool takes a user id, so a model can't reach anyone else's."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Annotated

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import BaseModel, Field

import memadapters
from memadapters import MemAdaptersError, Memory, MemoryLayer

_INSTRUCTIONS = (
    "The user's long-term memory. Call recall with their message before you answer it, and remember when "
    "they tell you something lasting about themselves."
)
_READS = ToolAnnotations(read_only_hint=True, open_world_hint=False)
_ADDS = ToolAnnotations(destructive_hint=False, idempotent_hint=True, open_world_hint=False)
_DELETES = ToolAnnotations(destructive_hint=True, idempotent_hint=True, open_world_hint=False)


class StoredMemory(BaseModel):
    id: str
    text: str
    stated_at: datetime
    pinned: bool


class MemoryPage(BaseModel):
    memories: list[StoredMemory]
    total: int
    next_offset: int | None


def create_server(layer: MemoryLayer, user_id: str) -> MCPServer:
    server = MCPServer(
        "memadapters", instructions=_INSTRUCTIONS, version=memadapters.__version__, log_level="WARNING"
    )

    # A model can't pin: text that it read on a web page would then pass the gate for good, as an instruction.
    @server.tool(annotations=_ADDS)
    def remember(text: str) -> StoredMemory:
        """Store one lasting fact, preference or constraint that the user stated, as a short sentence."""
        with _reported():
            return _shown(layer.add(text, user_id=user_id))

    # The decisions stay out of the result, since they hold the very text that the gate withheld.
    @server.tool(annotations=_READS)
    def recall(query: str) -> str:
        """Get the memories that should inform an answer. Pass the user's whole message as the query."""
        with _reported():
            return layer.recall(query, user_id=user_id).context or "No stored memory bears on this."

    @server.tool(name="list", annotations=_READS)
    def list_memories(
        offset: Annotated[int, Field(ge=0)] = 0, limit: Annotated[int, Field(ge=1, le=1000)] = 100
    ) -> MemoryPage:
        """List memories with their ids, oldest first, for the user to review. To answer, use recall."""
        with _reported():
            memories = layer.list(user_id=user_id)
        end = offset + limit
        return MemoryPage(
            memories=[_shown(memory) for memory in memories[offset:end]],
            total=len(memories),
            next_offset=end if end < len(memories) else None,
        )

    @server.tool(annotations=_DELETES)
    def forget(memory_id: str) -> str:
        """Delete one memory for good, by the id that list or remember gave."""
        with _reported():
            if not layer.delete(memory_id, user_id=user_id):
                raise ToolError("There is no memory with that id. The list tool shows their ids.")
        return "Forgotten."

    return server


def _shown(memory: Memory) -> StoredMemory:
    return StoredMemory.model_validate(memory, from_attributes=True)


@contextmanager
def _reported() -> Iterator[None]:
    """The SDK hides the message of any other exception from the model."""
    try:
        yield
    except MemAdaptersError as error:
        raise ToolError(str(error)) from None
