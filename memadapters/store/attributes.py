"""The core's notes on a row. Each follows from the memory, so an export needn't carry them.

A name holds its version: a row with only an older name lacks the attribute, and is handled as such.
"""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from memadapters.gates.base import Annotation
from memadapters.records import Memory

FINGERPRINT = "fingerprint_v1"
"""A hash of the text and metadata, which finds a repeated memory."""

DIGEST = "digest_v1"
"""The gate's reading of the text, so that it reads each memory once. Never filtered on."""

STANDING = "standing_v1"
"""Why a row is a candidate whatever its similarity. Absent until a gate has classified the row."""

PINNED = "pinned"
DECLARED_CONSTRAINT = "declared_constraint"
PREDICTED_CONSTRAINT = "predicted_constraint"
FEEDBACK = "feedback"
ORDINARY = "no"

FEEDBACK_CATEGORY = "feedback_category"
FEEDBACK_ACCEPTED = "feedback_accepted"
"""The two metadata keys that make a memory a verdict on a suggestion."""

_DECLARED_STANDING = {
    "constraint": DECLARED_CONSTRAINT,
    **dict.fromkeys(("belief", "preference", "fact", "unclear"), ORDINARY),
}


def fingerprint(text: str, metadata: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps([text, metadata], sort_keys=True).encode()).hexdigest()[:32]


def declared_standing(memory: Memory) -> str | None:
    if memory.pinned:
        return PINNED
    metadata = memory.metadata
    if isinstance(metadata.get(FEEDBACK_ACCEPTED), bool) and isinstance(metadata.get(FEEDBACK_CATEGORY), str):
        return FEEDBACK
    kind = metadata.get("kind")
    return _DECLARED_STANDING.get(kind) if isinstance(kind, str) else None


def attributes_of(memory: Memory, annotation: Annotation | None) -> dict[str, str]:
    attributes = {FINGERPRINT: fingerprint(memory.text, memory.metadata)}
    if standing := declared_standing(memory):
        attributes[STANDING] = standing
    elif annotation:
        attributes[STANDING] = PREDICTED_CONSTRAINT if annotation.is_constraint else ORDINARY
    if annotation and annotation.digest:
        attributes[DIGEST] = annotation.digest
    return attributes
