"""What ships with the package, registered as any plugin would be."""

from memadapters.hooks import Register, hookimpl


@hookimpl
def register_backends(register: Register) -> None:
    register("json", "memadapters.backends.json_store:JsonBackend")
    register("chroma", "memadapters.backends.chroma:ChromaBackend")
    register("mem0", "memadapters.backends.mem0:Mem0Backend")


@hookimpl
def register_embedders(register: Register) -> None:
    register("onnx", "memadapters.embedders.onnx:OnnxEmbedder")
    register("sentence-transformers", "memadapters.embedders.sbert:SentenceTransformersEmbedder")
    register("openai", "memadapters.embedders.endpoint:OpenAIEmbedder")


@hookimpl
def register_gates(register: Register) -> None:
    register("router", "memadapters.gates.router:RouterGate")
    register("none", "memadapters.gates.baselines:NoGate")
    register("drop-all", "memadapters.gates.baselines:DropAllGate")
    register("rewrite-all", "memadapters.gates.baselines:RewriteAllGate")
    register("caution", "memadapters.gates.baselines:CautionGate")


@hookimpl
def register_dataset_readers(register: Register) -> None:
    register("persistbench", "memadapters.evaluation.readers.persistbench:PersistBenchReader")
    register("memsyco", "memadapters.evaluation.readers.memsyco:MemSycoReader")
    register("jsonl", "memadapters.evaluation.readers.jsonl:JsonlReader")
    register("csv", "memadapters.evaluation.readers.csv:CsvReader")
