"""What Mem0 keeps beside its memories: their history, raw chat, and entities named in them."""

from collections.abc import Mapping, Sequence
from typing import Any

from memadapters.backends.mem0.other_stores import list_all
from memadapters.backends.native.table import Record, batches

_IDS_PER_STATEMENT = 500


class Traces:
    def __init__(self, memory: Any) -> None:
        self._memory = memory
        self._database = memory.db.connection
        self._database.execute("PRAGMA secure_delete = ON")

    def note(self, records: Sequence[Record], replaced: Mapping[str, Record]) -> None:
        events = []
        for record in records:
            old_text = replaced[record.id].fields.get("data") if record.id in replaced else None
            if old_text != record.fields["data"]:
                event = "ADD" if old_text is None else "UPDATE"
                change = {"old_memory": old_text, "new_memory": record.fields["data"], "event": event}
                events.append({**record.fields, **change, "memory_id": record.id, "is_deleted": 0})
        if events:
            self._memory.db.batch_add_history(events)

    def purge_memories(self, owners: Sequence[str], record_ids: Sequence[str]) -> None:
        with self._database:
            for batch in batches(record_ids, _IDS_PER_STATEMENT):
                marks = ",".join("?" * len(batch))
                self._database.execute(f"DELETE FROM history WHERE memory_id IN ({marks})", batch)
        gone = set(record_ids)
        for entity in self._entities(owners):
            links = entity.fields.get("linked_memory_ids") or []
            remaining = [link for link in links if link not in gone]
            if not remaining:
                self._memory.entity_store.delete(vector_id=entity.id)
            elif remaining != links:
                payload = {**entity.fields, "linked_memory_ids": remaining}
                self._memory.entity_store.update(vector_id=entity.id, vector=None, payload=payload)

    def purge_user(self, owners: Sequence[str]) -> None:
        """Mem0 files raw chat under scopes such as "agent_id=a&user_id=u"."""
        escaped = (owner.replace("%", "%25").replace("&", "%26").replace("=", "%3D") for owner in owners)
        parts = {f"user_id={owner}" for owner in escaped}
        with self._database:
            scopes = self._database.execute("SELECT DISTINCT session_scope FROM messages").fetchall()
            theirs = [scope for scope in scopes if parts.intersection(str(scope[0]).split("&"))]
            self._database.executemany("DELETE FROM messages WHERE session_scope = ?", theirs)
        for entity in self._entities(owners):
            self._memory.entity_store.delete(vector_id=entity.id)

    def _entities(self, owners: Sequence[str]) -> list[Record]:
        if not self._has_entities():
            return []
        return [
            entity
            for owner in owners
            for entity in list_all(self._memory.entity_store, {"user_id": owner})
            if entity.fields.get("user_id") == owner
        ]

    def _has_entities(self) -> bool:
        """Asking Mem0 for its entity store would create one."""
        if self._memory._entity_store is not None:
            return True
        listed = self._memory.vector_store.list_cols() or []
        names = [getattr(item, "name", item) for item in getattr(listed, "collections", listed)]
        return f"{self._memory.collection_name}_entities" in names
