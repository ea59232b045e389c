import threading
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from memadapters.backends.base import Backend
from memadapters.errors import ConfigError
from memadapters.records import Memory
from memadapters.testing.checks import Checks
from memadapters.testing.checks.search import QUERY, crowd, text_at
from memadapters.testing.embedder import WordEmbedder
from memadapters.testing.store import RefusedError, Store, memory_of, row_of

THREADS = 8


class _OtherEmbedder(WordEmbedder):
    @property
    def model(self) -> str:
        return "another-model"


class SharingChecks(Checks):
    def test_a_new_process_reads_and_its_write_outlives_it(self, store: Store) -> None:
        """Never reset the store on opening. Commit in `put`, not in `close`, and free locks in `close`."""
        first = store.layer.add("Likes tea.", user_id="ann", metadata={"source": "chat"})
        store.close()
        seen, added = store.in_another_process(
            "layer.list(user_id='ann'), layer.add('Keeps bees.', user_id='ann')"
        )
        assert list(map(Memory.model_validate, seen)) == [first]
        assert store.layer.list(user_id="ann") == [first, Memory.model_validate(added)]
        assert store.layer.search("Keeps bees.", user_id="ann")[0].memory.text == "Keeps bees."

    def test_the_store_remembers_its_embedder(self, store: Store) -> None:
        """`read_manifest` must return the text last given to `write_manifest`, even before `open`."""
        store.layer.add("Likes tea.", user_id="ann")
        store.layer.clear(user_id="ann")
        store.close()
        with store.new_layer(_OtherEmbedder()) as layer, pytest.raises(ConfigError, match="another-model"):
            layer.add("Keeps bees.", user_id="ann")
        assert store.texts("ann") == []

    def test_a_constraint_from_a_second_process_is_seen_or_refused(self, store: Store) -> None:
        """Don't answer from a stale cache. A store for one process must refuse a second: hold a lock."""
        texts, constraint = crowd(40), text_at(-0.3, "Allergic to shellfish")
        best = store.layer.add_many(texts, user_id="ann")[-1]
        store.layer.recall(QUERY, user_id="ann", top_k=1)
        write = (
            f"layer.add({constraint!r}, user_id='ann', metadata={{'kind': 'constraint'}}), "
            f"layer.delete({best.id!r}, user_id='ann')"
        )
        try:
            store.in_another_process(write)
        except RefusedError:
            if store.layer.capabilities.multiprocess:
                raise
            assert store.texts("ann") == texts
            store.close()
            store.in_another_process(write)
        found = [item.memory.text for item in store.layer.recall(QUERY, user_id="ann", top_k=1).decisions]
        assert found[1:] == [constraint]
        assert best.text not in found

    def test_processes_write_at_once(self, store: Store) -> None:
        """Make creating the store and `put` safe to race, as upserts, or declare multiprocess=False."""
        store.require("multiprocess")
        store.close()
        write = (
            "[layer.add(text, user_id='ann') for at in range(15) for text in (f'{} {{at}}', f'Both {{at}}')]"
        )
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(store.in_another_process, [write.format("Left"), write.format("Right")]))
        expected = [f"{side} {at}" for side in ("Left", "Right", "Both") for at in range(15)]
        assert sorted(store.texts("ann")) == sorted(expected)

    def test_exclusive_keeps_other_writers_out(self, store: Store) -> None:
        """`exclusive` must make another connection's `exclusive` for this user wait, and then let it in."""
        store.require("multiprocess")
        memory = store.layer.add("Likes tea.", user_id="ann")
        with store.backend() as backend, store.new_layer() as other, ThreadPoolExecutor(1) as pool:
            if type(backend).exclusive is Backend.exclusive:
                pytest.skip("the backend doesn't implement exclusive, so the later of two updates wins whole")
            other.warmup()
            with backend.exclusive("ann"):
                update = pool.submit(other.update, memory.id, user_id="ann", metadata={"source": "chat"})
                assert not wait([update], timeout=0.5).done
                backend.put("ann", [row_of(memory_of(memory.id, "Likes coffee."))])
            update.result()
        assert store.texts("ann", source="chat") == ["Likes coffee."]

    def test_eight_threads_share_a_layer(self, store: Store) -> None:
        """Let any thread use your connection. Unless calls may overlap, declare threadsafe=False."""
        layer, start = store.layer, threading.Barrier(THREADS)

        def work(thread: int) -> None:
            start.wait()
            layer.add("Said by all.", user_id="ann")
            for step in range(4):
                memory = layer.add(f"Thread{thread} step{step}.", user_id="ann")
                assert layer.search(memory.text, user_id="ann", top_k=50)[0].memory == memory
                if step % 2:
                    assert layer.delete(memory.id, user_id="ann")

        with ThreadPoolExecutor(THREADS) as pool:
            list(pool.map(work, range(THREADS)))
        expected = [f"Thread{thread} step{step}." for thread in range(THREADS) for step in (0, 2)]
        assert sorted(store.texts("ann")) == sorted(["Said by all.", *expected])

    def test_racing_puts_make_one_row(self, store: Store) -> None:
        """Make `put` one atomic upsert, not a look-up and then an insert, or declare threadsafe=False."""
        store.require("threadsafe")
        row, start = row_of(memory_of("m1", "Likes tea.")), threading.Barrier(THREADS)
        with store.backend() as backend, ThreadPoolExecutor(THREADS) as pool:

            def put(_: int) -> None:
                start.wait()
                backend.put("ann", [row])

            list(pool.map(put, range(THREADS)))
        assert store.layer.list(user_id="ann") == [row.memory]
