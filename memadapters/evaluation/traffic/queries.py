"""Reads a log of queries."""

import json
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator, AliasChoices, BaseModel, ConfigDict, Field

from memadapters.errors import InputError
from memadapters.evaluation.cases import read_history
from memadapters.evaluation.readers.jsonl import refuse_misspelt
from memadapters.textfiles import Entry, read_csv, read_jsonl
from memadapters.validation import check_id, check_query, check_where

MAX_QUERIES = 100_000


class LoggedQuery(NamedTuple):
    line: int
    query: str
    user_id: str
    history: list[dict[str, str]]
    where: dict[str, Any]


class _Record(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    query: Annotated[str, AfterValidator(check_query)] = Field(
        validation_alias=AliasChoices("query", "question")
    )
    user_id: str | None = Field(default=None, validation_alias=AliasChoices("user_id", "user", "userId"))
    history: Any = None
    where: Any = None


def read_queries(path: Path, default_user: str) -> list[LoggedQuery]:
    is_table = path.suffix.lower() in (".csv", ".tsv")
    entries = (
        read_csv(path, required=["query"], aliases={"question": "query"}) if is_table else read_jsonl(path)
    )
    queries = []
    for entry in entries:
        with entry.located():
            queries.append(_read_query(entry, default_user))
        if len(queries) > MAX_QUERIES:
            raise InputError(f"{path} has more than {MAX_QUERIES:,} queries, the limit. Take a sample.")
    if not queries:
        raise InputError(f'{path} holds no queries. Write one a line: {{"query": "...", "user_id": "..."}}')
    return queries


def _read_query(entry: Entry, default_user: str) -> LoggedQuery:
    fields = entry.fields
    if "query" not in fields and "messages" in fields:
        fields = {**fields, **_last_question(fields["messages"])}
    if "userId" not in fields:
        refuse_misspelt(fields, _Record.model_fields)
    record = _Record.model_validate(fields)
    return LoggedQuery(
        entry.line,
        record.query,
        check_id(record.user_id or default_user),
        read_history(_decoded(record.history, "history")),
        check_where(_decoded(record.where, "where")),
    )


def _last_question(messages: Any) -> dict[str, Any]:
    """Of a logged chat request."""
    turns = read_history(messages, "messages")
    asked = [at for at, turn in enumerate(turns) if turn["role"] == "user"]
    if not asked:
        raise InputError("messages has no turn of the user's. Add one, or a query.")
    return {"query": turns[asked[-1]]["content"], "history": turns[: asked[-1]]}


def _decoded(value: Any, name: str) -> Any:
    try:
        return json.loads(value) if isinstance(value, str) and value else value or None
    except (ValueError, RecursionError):
        raise InputError(f"{name} must be JSON, not {value!r:.60}.") from None
