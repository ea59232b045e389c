import pytest
from chromadb import EmbeddingFunction
from chromadb.utils.embedding_functions import register_embedding_function

from memadapters import MemAdaptersError
from memadapters.backends.base import Filter
from memadapters.errors import MemAdaptersWarning

TEXTS = ["likes green tea", "plays the cello", "tea", "likes tea too", "has no owner"]
OWNERS = [
    {"owner": "Ann Lee", "tags": ["a", "b"]},
    {"owner": "Ann Lee"},
    {"owner": "Ann Lee"},
    {"owner": 7},
    None,
]
THEIRS = {"collection": "notes", "user_field": "owner"}


@pytest.fixture
def write_plainly(plain_chroma, words):
    def write(space="l2"):
        with plain_chroma() as client:
            notes = client.create_collection("notes", metadata={"hnsw:space": space}, embedding_function=None)
            vectors = words.embed(TEXTS) * [[9], [30], [0.1], [1], [1]]
            notes.add(["z", "y", "x", "w", "v"], vectors, OWNERS, TEXTS)

    return write


def contents(plain_chroma):
    with plain_chroma() as client:
        return {each.name: (each.metadata, each.get()) for each in client.list_collections()}


@pytest.mark.parametrize("space", ["l2", "ip", "cosine"])
def test_recalls_by_cosine_and_changes_nothing(write_plainly, plain_chroma, open_layer, space):
    write_plainly(space)
    before = contents(plain_chroma)
    with open_layer("chroma", **THEIRS) as layer:
        assert layer.users() == ["7", "Ann Lee"]
        assert [memory.id for memory in layer.list(user_id="Ann Lee")] == ["z", "y", "x"]
        (hit,) = layer.search("tea", user_id="Ann Lee", top_k=1)
        assert (hit.memory.id, hit.score) == ("x", pytest.approx(1))
        assert "likes tea too" in layer.recall("tea", user_id="7").context
        assert layer.get("z", user_id="Ann Lee").metadata == {"tags": ["a", "b"]}
        assert layer.get("z", user_id="7") is None
    assert contents(plain_chroma) == before


def test_plain_chroma_reads_what_we_write(write_plainly, plain_chroma, open_layer, words):
    write_plainly("ip")
    with open_layer("chroma", **THEIRS) as layer:
        added = layer.add("keeps bees", user_id="Ann Lee", metadata={"source": "chat", "deep": {"a": None}})
        layer.update("z", user_id="Ann Lee", text="likes black tea")
        assert layer.add("plays the cello", user_id="Ann Lee").id == "y"
    with plain_chroma() as client:
        notes = client.get_collection("notes", embedding_function=None)
        where = {"$and": [{"owner": "Ann Lee"}, {"source": "chat"}]}
        found = notes.query(words.embed(["bees"]), where=where)
        assert (found["ids"], found["documents"]) == ([[added.id]], [["keeps bees"]])
        assert notes.get(where={"tags": {"$contains": "a"}})["documents"] == ["likes black tea"]
        assert (notes.count(), notes.metadata["hnsw:space"]) == (6, "ip")
        assert notes.configuration["hnsw"]["space"] == "ip"


def test_the_collections_own_embedding_function_is_never_built(plain_chroma, open_layer, words):
    built = []

    @register_embedding_function
    class Theirs(EmbeddingFunction):
        def __init__(self):
            built.append(self)

        def __call__(self, input):
            return list(words.embed(input))

        name = staticmethod(lambda: "theirs")
        build_from_config = staticmethod(lambda config: Theirs())

        def get_config(self):
            return {}

    with plain_chroma() as client:
        memories = client.create_collection("memories", embedding_function=Theirs())
        memories.add("a", documents="likes tea", metadatas={"user_id": "ann"})
    built.clear()
    with open_layer("chroma") as layer:
        layer.add("plays cello", user_id="ann")
        assert len(layer.search("tea", user_id="ann")) == 2
    assert built == []


def test_a_wrong_embedder_is_refused(write_plainly, open_layer, minilm):
    write_plainly()
    with (
        open_layer("chroma", embedder=minilm, **THEIRS) as layer,
        pytest.raises(MemAdaptersError, match=r"64 dimensions.*migrate"),
    ):
        layer.list(user_id="7")


@pytest.mark.parametrize(
    ("options", "advice"), [({}, "'notes'.*collection"), ({"collection": "notes"}, "'owner'.*user_field")]
)
def test_a_wrong_name_is_pointed_out(write_plainly, open_layer, options, advice):
    write_plainly()
    with open_layer("chroma", **options) as layer, pytest.warns(MemAdaptersWarning, match=advice):
        assert layer.users() == []


def test_sees_a_plain_client_in_the_same_process_and_drops_stale_attributes(plain_chroma, open_layer, words):
    with plain_chroma() as client, open_layer("chroma") as layer:
        tea, _ = layer.add_many(["likes tea", "plays cello"], user_id="ann")
        memories = client.get_collection("memories", embedding_function=None)
        memories.update(tea.id, words.embed(["likes coffee"]), documents="likes coffee")
        lacking = Filter(attributes={"fingerprint_v1": {None}})
        assert [row.memory.text for row in layer._store.backend.scan("ann", lacking)] == ["likes coffee"]
        assert layer.add("likes coffee", user_id="ann").id == tea.id


def test_a_damaged_record_is_reported_and_kept(plain_chroma, open_layer):
    with open_layer("chroma") as layer:
        tea = layer.add("likes tea", user_id="ann")
    with plain_chroma() as client:
        client.get_collection("memories", embedding_function=None).update(
            tea.id, metadatas={"memadapters_row": "{"}
        )
    before = contents(plain_chroma)
    with open_layer("chroma") as layer, pytest.raises(MemAdaptersError, match=f"{tea.id}.*damaged"):
        layer.add("likes tea", user_id="ann")
    assert contents(plain_chroma) == before
