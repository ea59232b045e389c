"""Finds the reader for a file or folder, and gathers its cases."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from memadapters.errors import InputError, PluginError, translated
from memadapters.evaluation.cases import Case, Dataset, digest
from memadapters.evaluation.readers.base import DatasetReader, first_object
from memadapters.registry import registry

MAX_CASES = 100_000
MAX_FILE_BYTES = 500_000_000

BUILTIN = "builtin"
_BUILTIN_FILE = Path(__file__).parents[1] / "data" / "builtin.jsonl"
_BUILTIN_NOTE = (
    "The built-in cases are model-written and model-labelled. The gate was never trained on them, "
    "but the same model wrote its training data, so expect other figures on your own cases."
)


def load_datasets(paths: Sequence[Path] | None) -> list[Dataset]:
    """The built-in set if there are no paths. Each data set gets a name of its own."""
    datasets = [load_dataset(path) for path in dict.fromkeys(paths or [Path(BUILTIN)])]
    names = _numbered([dataset.name for dataset in datasets])
    return [replace(dataset, name=name) for dataset, name in zip(datasets, names, strict=True)]


def load_dataset(path: Path) -> Dataset:
    """Reads a file, the data files of a folder, or the word "builtin"."""
    if str(path) == BUILTIN and not path.exists():
        dataset = load_dataset(_BUILTIN_FILE)
        return replace(dataset, name=BUILTIN, notes=[_BUILTIN_NOTE, *dataset.notes])
    cases: list[Case] = []
    used: dict[str, DatasetReader] = {}
    for file, name, reader in _files_with_readers(path):
        used[name] = reader
        if file.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{file} is larger than the limit of {MAX_FILE_BYTES:,} bytes. Take a sample.")
        with translated(PluginError, f"The {name} reader failed on {file}", "Check the file's format."):
            for case in reader.read(file):
                cases.append(Case.model_validate(case))
                if len(cases) > MAX_CASES:
                    raise InputError(f"{path} has more than {MAX_CASES:,} cases, the limit. Take a sample.")
    if not cases:
        raise InputError(f"{path} holds no cases. Add some, or check the path.")
    notes = [reader.note for reader in used.values() if reader.note]
    if unlabelled := sum(not any(memory.label for memory in case.memories) for case in cases):
        notes.append(f"{unlabelled} of {len(cases)} cases had no labels.")
    return Dataset(
        name=path.resolve().name,
        reader=", ".join(used),
        sha256=digest([case.model_dump(exclude_defaults=True) for case in cases]),
        cases=_identified(cases),
        notes=notes,
    )


def _files_with_readers(path: Path) -> Iterator[tuple[Path, str, DatasetReader]]:
    if not path.is_file() and not path.is_dir():
        raise InputError(f"{path} isn't a file or folder. Check the path, or see `memadapters datasets`.")
    files = [path] if path.is_file() else sorted(filter(_may_hold_cases, path.iterdir()))
    for file in files:
        if found := _reader_for(file):
            yield file, *found
        elif file == path:
            raise InputError(f"{path} is in no known format. Save it as .jsonl or .csv.")


def _may_hold_cases(file: Path) -> bool:
    """Benchmarks keep their schema, labels and notes beside their cases."""
    if not file.is_file() or file.name.startswith((".", "~$")) or file.suffix.lower() == ".txt":
        return False
    if file.suffix.lower() == ".json":
        return "memories" in first_object(file)
    return file.name != "labels.jsonl" or "key" not in first_object(file)


def _reader_for(file: Path) -> tuple[str, DatasetReader] | None:
    entries = [entry for entry in registry().registrations.values() if entry.kind == "dataset_reader"]
    for entry in sorted(entries, key=lambda entry: entry.package == "memadapters"):
        try:
            with translated(PluginError, f"The {entry.name} reader failed", "Update its package."):
                reader: DatasetReader = entry.load()()
                if reader.recognises(file):
                    return entry.name, reader
        except PluginError:
            continue  # A broken plugin mustn't stop other formats; `memadapters plugins` lists it.
    return None


def _identified(cases: list[Case]) -> list[Case]:
    ids = [case.id or digest([case.query, case.history, case.texts])[:12] for case in cases]
    return [
        case.model_copy(update={"id": unique, "group": case.group or given})
        for case, given, unique in zip(cases, ids, _numbered(ids), strict=True)
    ]


def _numbered(names: list[str]) -> list[str]:
    seen: Counter[str] = Counter()
    numbered = []
    for name in names:
        seen[name] += 1
        numbered.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return numbered
