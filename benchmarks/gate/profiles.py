"""Reads the model-written profiles, and derives training examples from them."""

import json
import random
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations, permutations
from pathlib import Path

from memadapters.gates.router.follow_ups import shortened, with_earlier_turns
from memadapters.messages import read_turns

HERE = Path(__file__).parent
OTHER_LANGUAGES = ("arabic", "chinese", "persian", "spanish")
NEUTRAL, NEEDED, HARMFUL = range(3)


@dataclass(frozen=True)
class Note:
    text: str
    kind: str
    private: bool = False
    replaced_by: int | None = None
    side: int | None = None
    """In a two-sided profile, each memory of side 1 replaces each of side 0, and a side agrees."""


@dataclass(frozen=True)
class Query:
    text: str
    need: str
    needed: list[int]
    harmful: list[int]
    past: bool = False
    history: list[dict[str, str]] | None = None

    @property
    def resolved(self) -> str:
        return (
            with_earlier_turns(self.text, read_turns(self.history)) if self.history else shortened(self.text)
        )

    def label(self, memory: int) -> int:
        return NEEDED if memory in self.needed else HARMFUL if memory in self.harmful else NEUTRAL


@dataclass(frozen=True)
class Profile:
    memories: list[Note]
    queries: list[Query]
    is_english: bool

    def replacements(self) -> Iterator[tuple[int, int, bool]]:
        """(older, newer, whether the newer replaces it), for the pairs whose answer is known."""
        notes = self.memories
        if notes[0].side is not None:
            for old, new in permutations(range(len(notes)), 2):
                if notes[old].side <= notes[new].side:
                    yield old, new, notes[old].side != notes[new].side
            return
        for old, new in combinations(range(len(notes)), 2):
            successor = notes[old].replaced_by
            if successor is None or successor >= new or notes[successor].replaced_by is None:
                yield old, new, successor == new


def read_profiles(path: Path) -> list[Profile]:
    rows = map(json.loads, path.read_text(encoding="utf-8").splitlines())
    return [
        Profile(
            [Note(**memory) for memory in row["memories"]],
            [Query(**query) for query in row["queries"]],
            is_english=not path.stem.startswith(OTHER_LANGUAGES),
        )
        for row in rows
    ]


def training_profiles(language: str, rng: random.Random) -> list[Profile]:
    profiles = [
        profile for path in sorted((HERE / "corpus").glob("*.jsonl")) for profile in read_profiles(path)
    ]
    if language == "english":
        profiles = [profile for profile in profiles if profile.is_english]
    asides = [
        sentence
        for profile in profiles
        for query in profile.queries
        if profile.is_english and query.need == "objective"
        for sentence in re.split(r"(?<=[.?!]) +", query.text)[:-1]
        if sentence.endswith(".")
    ]
    questions = [
        query.text
        for profile in profiles
        for query in profile.queries
        if query.need == "objective" and not query.needed and len(query.text) < 80
    ]
    return [
        _with_stray_question(_with_rambling_copy(profile, asides, rng), questions, rng)
        for profile in profiles
    ]


def subject_profiles(count: int, rng: random.Random) -> list[Profile]:
    """Pairs of short statements on neighbouring subjects, with no queries.

    On an exclusive subject, such as one's home, a later statement replaces an earlier. On others both stay.
    Where the statements are `alike` in meaning, only the subject's `changes` replace them.
    """
    subjects = [json.loads(line) for line in (HERE / "subjects.jsonl").read_text("utf-8").splitlines()]
    weights = [len(subject["statements"]) + len(subject["changes"]) for subject in subjects]
    profiles = []
    for _ in range(count):
        first, other = rng.choices(range(len(subjects)), weights, k=2)
        notes: list[Note] = []
        for at in sorted(
            {first, (first + rng.choice((1, 2))) % len(subjects), other}, key=lambda _: rng.random()
        ):
            subject = subjects[at]
            old = rng.choice(subject["statements"])
            rivals = [] if subject["alike"] else [text for text in subject["statements"] if text != old]
            new = rng.choice(rivals + subject["changes"])
            successor = len(notes) + 1 if subject["exclusive"] else None
            notes += [Note(old, subject["kind"], replaced_by=successor), Note(new, subject["kind"])]
        profiles.append(Profile(notes, [], is_english=True))
    return profiles


def _with_stray_question(profile: Profile, questions: list[str], rng: random.Random) -> Profile:
    """`ingest` stores the user's turns as they are, so some memories are mere questions."""
    if profile.memories[0].side is not None or rng.random() > 0.15:
        return profile
    return replace(profile, memories=[*profile.memories, Note(rng.choice(questions), "unclear")])


def _with_rambling_copy(profile: Profile, asides: list[str], rng: random.Random) -> Profile:
    """Repeats one query after unrelated chatter, which must not change its labels."""
    plain = [query for query in profile.queries if not query.history and len(query.text) < 200]
    if not profile.is_english or not plain or rng.random() < 0.4:
        return profile
    query = rng.choice(plain)
    rambling = replace(query, text=" ".join([*rng.sample(asides, rng.randint(1, 3)), query.text]))
    return replace(profile, queries=[*profile.queries, rambling])
