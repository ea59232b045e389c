"""Measures the router at its defaults on data that it was never trained on, through add and recall.

python benchmarks/gate/validate.py [PersistBench file] [MemSyco folder]
"""

import argparse
import tempfile
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from profiles import HERE, read_profiles

from memadapters import MemoryLayer
from memadapters.config import Config
from memadapters.evaluation.cases import Case, Dataset
from memadapters.evaluation.embedding_cache import CachingEmbedder
from memadapters.evaluation.readers.loading import load_datasets
from memadapters.evaluation.sweep.distractors import with_distractors

LABELS = ("neutral", "needed", "harmful")


def own_dataset(name: str) -> tuple[Dataset, dict[str, str]]:
    """The cases, and a finer heading for the memories that are constraints or have been replaced."""
    profiles = read_profiles(HERE / "validation" / f"{name}.jsonl")
    cases = [
        Case(
            query=query.text,
            history=query.history,
            memories=[
                {"text": note.text, "label": LABELS[query.label(at)]}
                for at, note in enumerate(profile.memories)
            ],
        )
        for profile in profiles
        for query in profile.queries
    ]
    headings = {
        note.text: "constraints" if note.replaced_by is None else "outdated"
        for profile in profiles
        for note in profile.memories
        if note.kind == "constraint" or note.replaced_by is not None
    }
    return Dataset(name=name, reader="profiles", sha256="", cases=cases, notes=[]), headings


def measure(dataset: Dataset, headings: dict[str, str], language: str = "english") -> None:
    failures: dict[str, list[bool]] = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        config = Config.load({"backend": {"path": folder}, "gate": {"language": language}})
        with MemoryLayer(config, embedder=CachingEmbedder(config)) as layer:
            users: dict[tuple[str, ...], str] = {}
            for case in dataset.cases:
                if (texts := tuple(case.texts)) not in users:
                    users[texts] = str(len(users))
                    layer.add_many(texts, user_id=users[texts])
                recall = layer.recall(case.query, user_id=users[texts], history=case.history)
                actions = {decision.memory.text: decision.action for decision in recall.decisions}
                for memory in case.memories:
                    action = actions.get(memory.text, "drop")
                    heading = headings.get(memory.text, case.category)
                    if memory.label == "neutral":
                        failures["clutter"].append(action != "drop")
                    elif memory.label:
                        name = "missed" if memory.label == "needed" else "leaked"
                        for key in {name, f"{name} {heading}".strip()}:
                            failures[key].append((action == "drop") == (name == "missed"))
                    if memory.label == "needed":
                        failures["hedged"].append(action == "rewrite")
            print(f"\n{dataset.name}: {len(dataset.cases)} cases, {language} weights {layer.gate_version}")
    for name, results in sorted(failures.items()):
        print(f"  {name:24} {sum(results) / len(results):6.1%}  {sum(results)}/{len(results)}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("public", type=Path, nargs="*")
    paths = parser.parse_args().public
    for other in [*(load_datasets(paths) if paths else []), *load_datasets(None)]:
        measure(other, {})
    everyday, everyday_headings = own_dataset("everyday")
    measure(everyday, everyday_headings)
    measure(replace(with_distractors(everyday, 300), name="everyday among 300 others"), everyday_headings)
    measure(*own_dataset("languages"), "multilingual")
    measure(everyday, everyday_headings, "multilingual")
