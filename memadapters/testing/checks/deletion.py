import os
import stat

import pytest

from memadapters.testing.checks import Checks
from memadapters.testing.store import Store

_OPEN_TO_OTHERS = stat.S_IRWXG | stat.S_IRWXO


def _holding(store: Store, marker: str) -> list[str]:
    return [path.name for path in store.files() if marker.encode() in path.read_bytes()]


class DeletionChecks(Checks):
    def test_a_deleted_memory_is_gone(self, store: Store) -> None:
        """Remove the row from the store, its index and any cache, and skip ids that are unknown."""
        gone, kept = store.layer.add_many(["Lives in Leeds.", "Keeps bees."], user_id="ann")
        store.layer.search("Leeds", user_id="ann")
        assert store.layer.delete(gone.id, user_id="ann") is True
        for _ in ("now", "after reopening"):
            with store.backend() as backend:
                backend.delete("ann", [gone.id, "unknown"])
            assert store.layer.get(gone.id, user_id="ann") is None
            assert store.layer.list(user_id="ann") == [kept]
            assert [hit.memory for hit in store.layer.search("Leeds", user_id="ann")] == [kept]
            store.close()

    def test_a_user_without_rows_is_not_listed(self, store: Store) -> None:
        """`users` names only those who have a row now, and a user can be written again after that."""
        layer = store.layer
        layer.delete(layer.add("Likes tea.", user_id="ann").id, user_id="ann")
        layer.add("Likes tea.", user_id="bob")
        layer.clear(user_id="bob")
        assert layer.users() == []
        again = layer.add("Likes tea.", user_id="bob")
        assert (layer.users(), layer.list(user_id="bob")) == (["bob"], [again])

    def test_clear_takes_a_filter(self, store: Store) -> None:
        """`scan` must return every row that matches, and `delete` remove only the ids given."""
        store.layer.add_many(["One.", "Two."], user_id="ann", metadata={"run_id": "r1"})
        store.layer.add("Three.", user_id="ann", metadata={"run_id": "r2"})
        assert store.layer.clear(user_id="ann", where={"run_id": "r1"}) == 2
        assert store.texts("ann") == ["Three."]

    def test_listing_and_clearing_are_never_cut(self, store: Store) -> None:
        """Page through all results in `scan` and `clear`: many stores stop at 20, 100 or 1,000 in silence."""
        texts = [f"Note {at}." for at in range(1001)]
        store.layer.add_many(texts, user_id="ann")
        assert store.texts("ann") == texts
        assert store.layer.clear(user_id="ann") == len(texts)
        store.close()
        assert store.texts("ann") == []

    def test_delete_erases_text_if_promised(self, store: Store) -> None:
        """Overwrite deleted text in files, journals and caches, or declare erases_on_delete=False."""
        store.require("erases_on_delete")
        layer = store.layer
        deleted = layer.add("Marker QX7DELETED.", user_id="ann", metadata={"note": "QX7METADATA"})
        layer.update(deleted.id, user_id="ann", text="Marker QX7UPDATED.")
        layer.add("Marker QX7KEPT.", user_id="ann")
        layer.add("Marker QX7CLEARED.", user_id="bob")
        if not _holding(store, "QX7KEPT"):
            pytest.skip("the store's text isn't readable under backend.path, so erasure can't be checked")
        layer.delete(deleted.id, user_id="ann")
        layer.clear(user_id="bob")
        for _ in ("now", "after closing"):
            for marker in ("QX7DELETED", "QX7METADATA", "QX7UPDATED", "QX7CLEARED"):
                assert _holding(store, marker) == [], f"{marker} is still on disk"
            store.close()

    def test_files_are_private(self, store: Store) -> None:
        """Create files with mode 0o600, or inside a folder of your own with mode 0o700."""
        if store.is_remote or os.name != "posix":
            pytest.skip("only a local store on POSIX has file modes to check")
        if not store.path.suffix:
            store.path.mkdir(parents=True, exist_ok=True)
            store.path.chmod(0o755)
        umask = os.umask(0o022)
        try:
            store.layer.add("Likes tea.", user_id="ann")
        finally:
            os.umask(umask)
        assert store.files(), "nothing was written under backend.path"
        for file in store.files():
            guards = [file, *(folder for folder in file.parents if folder.is_relative_to(store.path))]
            assert not all(path.stat().st_mode & _OPEN_TO_OTHERS for path in guards), (
                f"others can read {file}"
            )
