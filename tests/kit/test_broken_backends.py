"""The kit can fail: each backend here has one fault, and the test named beside it must catch that."""

import subprocess
import sys
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import pytest

from memadapters.backends.json_store import JsonBackend
from memadapters.plugin import Filter
from memadapters.registry import Registration, registry
from memadapters.testing import BackendSuite
from memadapters.testing.store import Store


class LeaksAcrossUsers(JsonBackend):
    def scan(self, user_id, where):
        return [row for user in self.users() for row in JsonBackend.scan(self, user, where)]


class RanksFarthestFirst(JsonBackend):
    def nearest(self, user_id, vector, limit, where):
        return super().nearest(user_id, -vector, limit, where)


class CapsListings(JsonBackend):
    def scan(self, user_id, where):
        return super().scan(user_id, where)[:1000]


class LosesAWrite(JsonBackend):
    def put(self, user_id, rows):
        super().put(user_id, rows[:-1] or rows)


class FiltersAfterTheLimit(JsonBackend):
    def nearest(self, user_id, vector, limit, where):
        return list(filter(where.matches, super().nearest(user_id, vector, limit, Filter())))


class TreatsStarAsEveryone(JsonBackend):
    def clear(self, user_id):
        for user in self.users() if user_id == "*" else [user_id]:
            super().clear(user)


class IgnoresKnownIds(JsonBackend):
    def put(self, user_id, rows):
        if new := [row for row in rows if not self.get(user_id, [row.memory.id])]:
            super().put(user_id, new)


class DropsNulls(JsonBackend):
    def put(self, user_id, rows):
        def without_nulls(memory):
            metadata = {key: value for key, value in memory.metadata.items() if value is not None}
            return memory.model_copy(update={"metadata": metadata})

        super().put(user_id, [replace(row, memory=without_nulls(row.memory)) for row in rows])


class KeepsABackup(JsonBackend):
    def put(self, user_id, rows):
        super().put(user_id, rows)
        with (self.setup.path / "backup").open("a") as backup:
            backup.writelines(row.to_json() for row in rows)


class AnswersFromAStaleCache(JsonBackend):
    def open(self, embedder):
        super().open(embedder)
        self.cache = {}

    def nearest(self, user_id, vector, limit, where):
        return self.cache.setdefault(user_id, super().nearest(user_id, vector, limit, where))


class LocksNothing(JsonBackend):
    def exclusive(self, user_id):
        return nullcontext()


class ForgetsItsManifest(JsonBackend):
    def read_manifest(self):
        return None


@pytest.mark.parametrize(
    ("backend", "check"),
    [
        (LeaksAcrossUsers, "backend_returns_only_the_users_rows"),
        (RanksFarthestFirst, "the_exact_match_ranks_first"),
        (RanksFarthestFirst, "search_equals_brute_force"),
        (CapsListings, "listing_and_clearing_are_never_cut"),
        (LosesAWrite, "a_write_is_visible_at_once"),
        (FiltersAfterTheLimit, "a_filtered_match_beyond_top_k_is_found"),
        (TreatsStarAsEveryone, "clearing_one_user_spares_the_others"),
        (IgnoresKnownIds, "put_replaces_the_whole_row"),
        (IgnoresKnownIds, "any_sequence_of_calls_matches_a_dictionary"),
        (DropsNulls, "metadata_round_trips"),
        (KeepsABackup, "delete_erases_text_if_promised"),
        (KeepsABackup, "files_are_private"),
        (AnswersFromAStaleCache, "a_constraint_from_a_second_process_is_seen_or_refused"),
        (LocksNothing, "exclusive_keeps_other_writers_out"),
        (ForgetsItsManifest, "the_store_remembers_its_embedder"),
    ],
)
def test_the_kit_catches(backend, check, tmp_path, monkeypatch):
    # It stands in for "json", so that a second process opens the same store with a sound backend.
    broken = Registration("backend", "json", "tests", backend)
    monkeypatch.setitem(registry().registrations, ("backend", "json"), broken)
    store = Store({"name": "json", "path": tmp_path / "store"})
    with pytest.raises((AssertionError, pytest.fail.Exception)) as raised:
        getattr(BackendSuite(), f"test_{check}")(store)
    store.close()
    assert raised.value.__notes__[-1].startswith("How to fix: ")


def test_every_check_says_how_to_fix_it():
    checks = [getattr(BackendSuite, name) for name in dir(BackendSuite) if name.startswith("test_")]
    assert checks
    assert [check.__name__ for check in checks if not check.__doc__] == []


AUTHORS_TEST = """
import pytest
from memadapters.testing import BackendSuite

class TestMine(BackendSuite):
    @pytest.fixture
    def backend_config(self, tmp_path):
        return {"name": "mine", "path": tmp_path / "store"}
"""
REGISTRATION = """
from memadapters.plugin import hookimpl

@hookimpl
def register_backends(register):
    register("mine", LeaksAcrossUsers)
"""


def test_an_author_sees_the_difference_and_the_advice(install):
    install("mine", Path(__file__).read_text(encoding="utf-8") + REGISTRATION)
    Path("test_mine.py").write_text(AUTHORS_TEST)
    command = [
        sys.executable,
        "-m",
        "pytest",
        "--tb=short",
        "-k",
        "only_the_users_rows or scores_are_cosines",
    ]
    printed = subprocess.run(command, capture_output=True, text=True).stdout
    assert "1 failed, 1 passed" in printed
    assert "user_id='bob'" in printed
    assert "How to fix: Restrict `get`, `scan` and `nearest` to `user_id`" in printed
