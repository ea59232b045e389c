import pytest

from memadapters.backends.base import Filter
from memadapters.errors import NotFoundError
from memadapters.testing.checks import Checks
from memadapters.testing.store import EMBEDDER, Store, memory_of, row_of
from memadapters.validation import MAX_ID_CHARACTERS

AWKWARD_IDS = [
    *("ann", "Ann", " ann", "ann ", "a nn", "a_nn", "a%20nn", "*", "%", "../ann", "a/b", ".", "o'b\"r;--"),
    *("1", "01", "null", "line\nbreak", "\u00e9", "e\u0301", "آنا", "安", "🙂"),
    *("安" * (MAX_ID_CHARACTERS - 1) + last for last in "ab"),
]


class IsolationChecks(Checks):
    def test_backend_returns_only_the_users_rows(self, store: Store) -> None:
        """Restrict `get`, `scan` and `nearest` to `user_id`, in the store's own query."""
        mine, theirs = row_of(memory_of("m1", "Likes tea.")), row_of(memory_of("m2", "Likes coffee.", "bob"))
        vector = EMBEDDER.embed([theirs.memory.text])[0]
        with store.backend() as backend:
            backend.put("ann", [mine])
            backend.put("bob", [theirs])
            assert [row.memory for row in backend.get("ann", ["m1", "m2"])] == [mine.memory]
            assert [row.memory for row in backend.scan("ann", Filter())] == [mine.memory]
            assert [row.memory for row in backend.nearest("ann", vector, 5, Filter())] == [mine.memory]
            backend.delete("ann", ["m2"])
            assert [row.memory for row in backend.scan("bob", Filter())] == [theirs.memory]

    def test_any_user_ids_stay_apart(self, store: Store) -> None:
        """Compare user ids exactly. If the store trims, folds or interprets them, hash or escape them."""
        layer = store.layer
        added = {user: layer.add(f"Note {at}.", user_id=user) for at, user in enumerate(AWKWARD_IDS)}
        assert layer.users() == sorted(AWKWARD_IDS)
        with store.backend() as backend:
            for user, memory in added.items():
                assert [row.memory for row in backend.scan(user, Filter())] == [memory]
                assert [hit.memory for hit in layer.search("Note", user_id=user)] == [memory]

    def test_another_users_id_gives_no_access(self, store: Store) -> None:
        """Look rows up by user and id together, never by id alone."""
        layer = store.layer
        memory = layer.add("Allergic to shellfish.", user_id="ann")
        layer.add("Keeps bees.", user_id="bob")
        assert layer.get(memory.id, user_id="bob") is None
        assert layer.delete(memory.id, user_id="bob") is False
        with pytest.raises(NotFoundError):
            layer.update(memory.id, user_id="bob", text="Eats anything.")
        assert layer.list(user_id="ann") == [memory]

    def test_two_users_may_hold_the_same_id(self, store: Store) -> None:
        """A row's key is the pair (user_id, id). If the store has one key, derive it from both."""
        layer = store.layer
        for shared in ("1", "0b9e4a52-6f0c-4d0e-9a57-3c1d2e4f5a6b"):
            ann, bob = memory_of(shared, "Likes tea."), memory_of(shared, "Likes coffee.", "bob")
            layer.restore([ann])
            layer.restore([bob])
            assert (layer.get(shared, user_id="ann"), layer.get(shared, user_id="bob")) == (ann, bob)
            layer.delete(shared, user_id="ann")
            assert (layer.get(shared, user_id="ann"), layer.get(shared, user_id="bob")) == (None, bob)

    def test_joined_keys_dont_collide(self, store: Store) -> None:
        """Don't join user and id with a separator that either may hold. Hash them as a JSON pair."""
        memories = [
            memory_of(memory_id, f"Note {user} and {memory_id}.", user)
            for mark in ("", ":", "/")
            for user, memory_id in ((f"a{mark}b", "c"), ("a", f"b{mark}c"))
        ]
        store.layer.restore(memories)
        assert [store.layer.get(memory.id, user_id=memory.user_id) for memory in memories] == memories

    def test_metadata_cannot_change_the_owner(self, store: Store) -> None:
        """Keep the user's metadata apart from the store's own fields: "user_id" there is only data."""
        layer = store.layer
        first = layer.add("Likes tea.", user_id="ann", metadata={"user_id": "bob"})
        second = layer.add("Keeps bees.", user_id="ann")
        second = layer.update(second.id, user_id="ann", metadata={"user_id": "bob"})
        assert layer.list(user_id="ann", where={"user_id": "bob"}) == [first, second]
        assert layer.list(user_id="bob") == []
        assert layer.search("tea", user_id="bob", where={"user_id": "ann"}) == []
        assert layer.users() == ["ann"]

    def test_clearing_one_user_spares_the_others(self, store: Store) -> None:
        """Clear by exact user id. "*" and "%" are names, not wildcards."""
        layer = store.layer
        for user in ("*", "%", "ann", "Ann"):
            layer.add("Likes tea.", user_id=user)
        assert [layer.clear(user_id=user) for user in ("*", "%", "Ann", "nobody")] == [1, 1, 1, 0]
        assert store.texts("ann") == ["Likes tea."]
        assert layer.users() == ["ann"]
