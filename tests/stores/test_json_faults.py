"""The JSON store under damage, hand edits and a disk that fails."""

import errno
import json
import os
import shutil
import signal
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from memadapters.backends.json_store import lines, user_log
from memadapters.errors import BackendError, ConfigError, MemAdaptersWarning
from memadapters.testing import WordEmbedder

TEXTS = ["likes green tea", "lives in Zürich", "plays the cello"]


@pytest.fixture
def log(layer, folder):
    layer.add_many(TEXTS, user_id="ann")
    return next(folder.glob("users/*.jsonl"))


@pytest.fixture
def cache(log, folder):
    return next(folder.glob("vectors/*.bin"))


def texts(layer, user_id="ann"):
    return [memory.text for memory in layer.list(user_id=user_id)]


def contents(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


@contextmanager
def files_limited_to(size):
    import resource

    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("write", ["add", "update"])
def test_a_write_that_runs_out_of_room_loses_nothing(layer, open_layer, log, folder, in_children, write):
    before, first = log.read_bytes(), layer.list(user_id="ann")[0]

    def run_out():
        with files_limited_to(len(before) + 50), pytest.raises(BackendError, match="free space"):
            if write == "add":
                layer.add("long " * 100, user_id="ann")
            else:
                layer.update(first.id, user_id="ann", text="long " * 100)
        assert log.read_bytes() == before
        assert not list(folder.rglob("*.tmp"))
        assert texts(layer) == TEXTS
        layer.add("room again", user_id="ann")

    in_children(run_out)
    assert texts(open_layer()) == [*TEXTS, "room again"]


def test_delete_on_a_full_disk_uses_the_space_of_the_cache(layer, open_layer, cache, monkeypatch):
    replace_file = user_log.replace_file

    def full_while_cached(path, chunks):
        if cache.exists():
            raise OSError(errno.ENOSPC, "No space left on device")
        replace_file(path, chunks)

    monkeypatch.setattr(user_log, "replace_file", full_while_cached)
    assert layer.delete(layer.list(user_id="ann")[0].id, user_id="ann")
    assert texts(open_layer()) == TEXTS[1:]


def test_a_write_is_synced_before_it_is_acknowledged(layer, log, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(os.fstat(descriptor).st_ino))
    memory = layer.add("appended", user_id="ann")
    assert synced == [log.stat().st_ino]
    layer.delete(memory.id, user_id="ann")
    assert synced[1:] == [log.stat().st_ino, log.parent.stat().st_ino]


def test_every_cut_of_a_line_counts_as_torn(layer, log):
    metadata = {"a": [1e-9, -2.5, True, False, None, {}], "b": '\x01"\\ 😀'}
    layer.add("naïve 茶", user_id="ann", metadata=metadata)
    line = log.read_bytes().splitlines()[-1]
    assert [end for end in range(1, len(line)) if not lines.is_torn(line[:end])] == []
    assert not lines.is_torn(line)


@pytest.mark.parametrize("tail", [b'{"id":"x","user_id":"ann","text":"Z\xc3', b'{"id"\0\0\0', b"\0" * 40])
def test_a_torn_last_line_is_skipped_then_removed(layer, open_layer, log, tail):
    log.write_bytes(log.read_bytes() + tail)
    with pytest.warns(MemAdaptersWarning, match="never finished"):
        assert texts(layer) == TEXTS
    layer.add("next", user_id="ann")
    assert tail not in log.read_bytes()
    assert texts(open_layer()) == [*TEXTS, "next"]


DAMAGE = {
    "middle line": (3, lambda data: data.replace(b'"text":"lives', b'"text" "lives')),
    "slip in an unended last line": (4, lambda data: data.replace(b'"plays the', b"plays the").rstrip()),
    "not UTF-8": (3, lambda data: data.decode().encode("latin-1")),
    "another user's line": (2, lambda data: data.replace(b'"user_id":"ann"', b'"user_id":"bob"', 1)),
    "empty text": (2, lambda data: data.replace(b"likes green tea", b"")),
    "NaN": (2, lambda data: data.replace(b'"metadata":{}', b'"metadata":{"a":NaN}', 1)),
    "no header": (1, lambda data: data.split(b"\n", 1)[1]),
    "emptied": (1, lambda data: b""),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_damaged_file_is_reported_and_never_overwritten(layer, log, kind):
    first = layer.list(user_id="ann")[0]
    number, damage = DAMAGE[kind]
    log.write_bytes(damaged := damage(log.read_bytes()))
    for call in (
        lambda: texts(layer),
        lambda: layer.add("more", user_id="ann"),
        lambda: layer.restore([first]),
        lambda: layer.delete(first.id, user_id="ann"),
        lambda: layer.clear(user_id="ann"),
    ):
        with pytest.raises(BackendError, match=f"{log.name} is damaged at line {number} ") as caught:
            call()
        assert "cello" not in str(caught.value)
    assert log.read_bytes() == damaged
    layer.add("unharmed", user_id="bob")
    assert texts(layer, "bob") == ["unharmed"]


@pytest.mark.parametrize(
    "save",
    [
        lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"),
        lambda data: b"\n" + data.replace(b"\n", b"\n \n"),
        lambda data: data.rstrip(),
        lambda data: "".join(f"{json.dumps(json.loads(line))}\n" for line in data.splitlines()).encode(),
    ],
    ids=["BOM and CRLF", "blank lines", "no last newline", "reformatted"],
)
def test_a_file_saved_by_an_editor_reads_alike(layer, open_layer, log, save):
    memories, other = layer.list(user_id="ann"), open_layer()
    log.write_bytes(save(log.read_bytes()))
    assert layer.list(user_id="ann") == other.list(user_id="ann") == memories
    assert layer.users() == ["ann"]
    layer.add("more", user_id="ann")
    assert texts(other) == texts(open_layer()) == [*TEXTS, "more"]


def test_an_edited_line_is_read_afresh(layer, log):
    edited = log.read_bytes().replace(b"likes green tea", b"keeps bees")
    log.write_bytes(edited.replace(b'"pinned":false', b'"pinned":true', 1))
    assert layer.search("keeps bees", user_id="ann")[0].score == 1
    layer.add("keeps bees", user_id="ann")
    assert texts(layer).count("keeps bees") == 1


def test_a_line_pinned_by_hand_is_delivered(layer, log):
    log.write_bytes(log.read_bytes().replace(b'"pinned":false', b'"pinned":true', 1))
    assert "green tea" in layer.recall("plays the cello", user_id="ann", top_k=1).context


def test_stray_files_are_not_users(layer, log):
    for name in (f"._{log.name}", f"{log.stem} copy.jsonl", "notes.jsonl"):
        log.with_name(name).write_bytes(b"\0\1")
    assert layer.users() == ["ann"]


@pytest.mark.parametrize(
    ("damage", "embedded"),
    [
        (lambda data: data, []),
        (lambda data: data[:30] + bytes([data[30] ^ 1]) + data[31:], TEXTS[:1]),
        (lambda data: data[:-5], TEXTS[2:]),
        (lambda data: b"junk" + data, TEXTS),
        (lambda data: b"", TEXTS),
    ],
    ids=["whole", "flipped bit", "cut", "shifted", "emptied"],
)
def test_only_damaged_vectors_are_embedded_again_and_only_once(open_layer, words, cache, damage, embedded):
    cache.write_bytes(damage(cache.read_bytes()))
    words.seen.clear()
    assert texts(open_layer()) == texts(layer := open_layer()) == TEXTS
    assert words.seen == embedded
    assert [layer.search(text, user_id="ann")[0].score for text in TEXTS] == [1, 1, 1]


@pytest.mark.parametrize("how", ["delete", "update", "clear", "clear where"])
def test_erasure_covers_old_lines_vectors_and_staging_files(layer, words, log, cache, folder, how):
    for _ in range(2):
        secret = layer.add("zebra marker", user_id="ann", metadata={"note": "okapi"})
    traces = (b"zebra", b"okapi", words.embed([secret.text])[0].tobytes())
    for path in (log, cache):
        shutil.copy(path, f"{path}.tmp")
    assert all(trace in contents(folder) for trace in traces)
    {
        "delete": lambda: layer.delete(secret.id, user_id="ann"),
        "update": lambda: layer.update(secret.id, user_id="ann", text="plain", metadata={}),
        "clear": lambda: layer.clear(user_id="ann"),
        "clear where": lambda: layer.clear(user_id="ann", where={"note": "okapi"}),
    }[how]()
    assert [trace for trace in traces if trace in contents(folder)] == []


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        (b'{"format": 2, "layout": "other"}', "newer than this release"),
        (b'{"format": 1', "manifest is damaged"),
        (b'{"format": "1"}', "manifest is damaged"),
        (b"[]", "manifest is damaged"),
        (b"\xff\xfe\0", "manifest is damaged"),
    ],
)
def test_a_newer_or_damaged_manifest_is_refused(open_layer, log, folder, manifest, message):
    (folder / "manifest.json").write_bytes(manifest)
    before = contents(folder)
    with pytest.raises(BackendError, match=message):
        open_layer().add("more", user_id="ann")
    assert contents(folder) == before


def test_another_embedder_is_refused_even_if_it_opened_first(open_layer):
    class Other(WordEmbedder):
        model = "other"

    early = open_layer(embedder=Other())
    assert early.users() == []
    open_layer().add("first", user_id="ann")
    for layer in (early, open_layer(embedder=Other())):
        with pytest.raises(ConfigError, match="migrate --to"):
            layer.add("second", user_id="ann")
    assert texts(open_layer()) == ["first"]


def test_reading_creates_nothing(layer, folder):
    assert (layer.users(), texts(layer), layer.search("tea", user_id="ann")) == ([], [], [])
    assert (layer.delete("x", user_id="ann"), layer.clear(user_id="ann")) == (False, 0)
    assert not folder.exists()


def test_files_are_private_whatever_the_umask(layer, folder, in_children):
    def write():
        os.umask(0)
        layer.delete(layer.add_many(TEXTS, user_id="../ann")[0].id, user_id="../ann")

    in_children(write)
    assert {path.stat().st_mode & 0o777 for path in (folder, *folder.rglob("*"))} == {0o600, 0o700}


def test_a_read_only_store_can_be_read(open_layer, log, folder, in_children):
    def read():
        if os.getuid() == 0:
            os.setuid(65534)  # Root ignores permissions.
        assert layer.users() == ["ann"]
        assert layer.search("tea", user_id="ann")[0].memory.text == TEXTS[0]
        with pytest.raises(BackendError, match="writable"):
            layer.add("more", user_id="ann")
        assert texts(layer) == TEXTS

    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(shutil.copytree(folder, Path(scratch, "store")))
        for path in (copy.parent, copy, *copy.rglob("*")):
            path.chmod(0o555 if path.is_dir() else 0o444)
        layer = open_layer(path=copy)
        in_children(read)
