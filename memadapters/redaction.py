"""Keeps secrets out of messages and reports."""

import re
from typing import Any

_HIDDEN = "***"
_URL_CREDENTIALS = re.compile(r"(?<=://)[^/\s]+(?=@)")
_ASSIGNED_SECRET = re.compile(r"(?i)((?:password|token|secret|api[_-]?key)=)('[^']*'|[^\s&]+)")
_SECRET_KEY = re.compile(r"(?i)(password|secret|token|key|authorization|credentials|headers)$")


def redact_text(text: str) -> str:
    return _ASSIGNED_SECRET.sub(rf"\1{_HIDDEN}", _URL_CREDENTIALS.sub(_HIDDEN, text))


def redact(value: Any) -> Any:
    """A copy of JSON-like data without credentials."""
    if isinstance(value, dict):
        return {
            key: _HIDDEN if item and _SECRET_KEY.search(str(key)) else redact(item)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [redact(item) for item in value]
    return redact_text(value) if isinstance(value, str) else value
