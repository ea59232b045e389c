"""Reads a log of suggestions and the verdicts on them."""

from pathlib import Path
from typing import Any, NamedTuple

from memadapters.errors import InputError
from memadapters.recall.feedback import check_category, check_suggestion
from memadapters.textfiles import read_csv, read_jsonl
from memadapters.validation import check_id

BUILT_IN_LOG = Path(__file__).with_name("code_review.jsonl")
MAX_SUGGESTIONS = 10_000

_ALIASES = {"suggestion": "text", "verdict": "accepted", "user": "user_id"}
_VERDICTS = {
    **dict.fromkeys(("true", "yes", "y", "1", "1.0", "accept", "accepted"), True),
    **dict.fromkeys(("false", "no", "n", "0", "0.0", "reject", "rejected"), False),
}


class Suggestion(NamedTuple):
    line: int
    user_id: str
    text: str
    category: str
    accepted: bool


def read_log(path: Path) -> list[Suggestion]:
    is_table = path.suffix.lower() in (".csv", ".tsv")
    required = ("text", "category", "accepted")
    log: list[Suggestion] = []
    for entry in read_csv(path, required=required, aliases=_ALIASES) if is_table else read_jsonl(path):
        with entry.located():
            if len(log) == MAX_SUGGESTIONS:
                raise InputError(f"a log may hold up to {MAX_SUGGESTIONS:,} suggestions. Split it.")
            fields = {_ALIASES.get(key, key): value for key, value in entry.fields.items()} | entry.fields
            if missing := [name for name in required if name not in fields]:
                raise InputError(f"{missing[0]} is missing. Each line needs text, category and accepted.")
            log.append(_suggestion(entry.line, fields))
    if not log:
        raise InputError(f"{path} holds no suggestions. Give each a line with text, category and accepted.")
    return log


def _suggestion(line: int, fields: dict[str, Any]) -> Suggestion:
    accepted = _VERDICTS.get(str(fields["accepted"]).strip().lower())
    if accepted is None:
        raise InputError(f"accepted must be true or false, not {fields['accepted']!r:.60}.")
    user = fields.get("user_id")
    return Suggestion(
        line,
        check_id("default" if user in (None, "") else str(user).strip()),
        check_suggestion(fields["text"]),
        check_category(fields["category"]),
        accepted,
    )
