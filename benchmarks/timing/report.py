"""Holds the measurements against the targets, and prints both as Markdown."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from timing.stores import WANTED_RECALL

Results = dict[str, Any]

_MEASURES = {
    "embed": "embed a query",
    "search": "search",
    "search_without_embedding": "search, no embedding",
    "first_search": "a user's first search",
    "recall": "recall",
    "recall_without_embedding": "recall, no embedding",
    "add": "add",
    "add_without_embedding": "add, no embedding",
}


def targets(results: Results) -> list[dict[str, Any]]:
    """Times are compared by their medians. A target is left out if the run lacks its stores."""
    return [
        {
            "measure": measure,
            "value": round(value, 3),
            "target": f"{comparison} {bound}",
            "met": value >= bound if comparison == ">=" else value <= bound,
        }
        for measure, value, comparison, bound in _comparisons(results)
    ]


def _comparisons(results: Results) -> Iterator[tuple[str, float, str, float]]:
    stores = {(each["contender"], each["size"], each["shape"]): each for each in results["stores"]}

    def p50(key: tuple[str, int, str], measure: str) -> float:
        return stores[key]["ms"][measure]["p50"]

    for key, store in stores.items():
        name, size, shape = key
        label = f"{name}, {size:,}, {shape}"
        if key == ("json", 10_000, "one"):
            speedup = p50(("plain-mem0", size, shape), "search") / p50(key, "recall")
            yield f"{label}: plain Mem0's search / recall", speedup, ">=", 5
            yield f"{label}: recall / embedding the query", p50(key, "recall") / p50(key, "embed"), "<=", 3
        if name in ("chroma", "mem0") and size >= 10_000:
            yield f"{label}: recall@20", store["recall_at_20"], ">=", WANTED_RECALL
            if (plain := (f"plain-{name}", size, shape)) in stores:
                yield f"{label}: search / plain search", p50(key, "search") / p50(plain, "search"), "<=", 1.25
        if size == 100_000 and not name.startswith("plain") and (small := (name, 1000, shape)) in stores:
            yield f"{label}: add / add into 1,000", p50(key, "add") / p50(small, "add"), "<=", 2
        if (name, size) == ("json", 100_000):
            yield f"{label}: peak MB", store["peak_mb"], "<=", 1000
    for run in results["imports"]:
        yield f"json, {run['size']:,}, {run['shape']}: import rate / embedder's rate", run["share"], ">=", 0.8
    if cold := results["cold_recall_ms"]:
        yield (
            "json, 1,000, cold: plain Mem0 / recall",
            cold["plain-mem0"]["p50"] / cold["json"]["p50"],
            ">=",
            5,
        )


def markdown(results: Results) -> str:
    verdicts = [
        (each["measure"], f"{each['value']:g}", each["target"], "yes" if each["met"] else "NO")
        for each in results["targets"]
    ]
    sections = ["## Targets", _table(("measure", "measured", "target", "met"), verdicts)]
    for shape, title in (("one", "One large user"), ("many", "Many users with 100 memories each")):
        rows = [
            (
                f"{store['size']:,}",
                store["contender"],
                *(_spread(store["ms"].get(measure)) for measure in _MEASURES),
                *(store[key] for key in ("recall_at_20", "open_seconds", "peak_mb")),
            )
            for store in results["stores"]
            if store["shape"] == shape
        ]
        if not rows:
            continue
        header = ("memories", "store", *_MEASURES.values(), "recall@20", "start, s", "peak MB")
        sections += [f"## {title}: p50 / p95 in ms", _table(header, rows)]
    cold = [(name, _spread(times)) for name, times in results["cold_recall_ms"].items()]
    sections += ["## One recall from a cold process", _table(("store", "p50 / p95 in ms"), cold)]
    return "\n\n".join(sections) + "\n"


def _spread(times: dict[str, float] | None) -> str:
    if times is None:
        return ""
    return " / ".join(f"{ms:,.0f}" if ms >= 100 else f"{ms:.1f}" for ms in (times["p50"], times["p95"]))


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in (header, ["---"] * len(header), *rows))
