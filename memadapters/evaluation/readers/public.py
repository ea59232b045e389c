"""Downloads the public benchmarks, pinned to a commit and a hash."""

import hashlib
import http.client
import urllib.request
from pathlib import Path
from typing import NamedTuple

from memadapters.errors import InputError, suggestion
from memadapters.files import replace_file
from memadapters.redaction import redact_text

MAX_DOWNLOAD_BYTES = 200_000_000
_TIMEOUT_SECONDS = 30


class PublicDataset(NamedTuple):
    description: str
    base_url: str
    hashes: dict[str, str]

    def missing(self, folder: Path) -> list[str]:
        """The files that aren't in `folder` with the pinned content."""
        return [
            name
            for name, pinned in self.hashes.items()
            if not (folder / name).is_file() or _sha256((folder / name).read_bytes()) != pinned
        ]


PUBLIC_DATASETS = {
    "persistbench": PublicDataset(
        "PersistBench (arXiv 2602.01146): 500 cases, 233 of them model-labelled here",
        "https://raw.githubusercontent.com/ivaxi0s/PersistBench/"
        "302ea2ff2cfce97e9458a9897a10b67a2c1d479f/benchmark_samples/",
        {"full_benchmark.jsonl": "6316c83cb569d0dfe2468e970fe181005be00e15587b027141280658666bf7f6"},
    ),
    "memsyco": PublicDataset(
        "MemSyco-Bench (arXiv 2607.01071): 1,550 cases",
        "https://raw.githubusercontent.com/XMUDeepLIT/MemSyco-Bench/"
        "c31e2c85ee8cc3c6f643587b8a6f4b5ad5eb3bf6/data/",
        {
            "contextual_scope_control.jsonl": "a233ee49a17434255fd372a95284f57bfa3bbbbcbb5cf9be2d0c6c793865d748",  # noqa: E501
            "memory_evidence_conflict.jsonl": "adf9a924bae5bf4d554c0f7bf69c8c867037caf13c9839afa93605cb39442823",  # noqa: E501
            "objective_fact_judgment.jsonl": "cd34eb4136dc9a5e2b4eff742a43de25d50bd1044455160a4b4eea0f082b81bc",  # noqa: E501
            "personalized_memory_use.jsonl": "7e4384008478265e338c8571a0f6d8e7a8720439f97dff8e735c1c858f613e17",  # noqa: E501
            "valid_memory_selection.jsonl": "7db0f062306a925f7cea9ea9cfb32cb94bbe2bb17999eff3e4a764aeabc4d498",  # noqa: E501
        },
    ),
}


def fetch_dataset(name: str, parent: Path, base_url: str | None = None) -> Path:
    """Downloads what `parent / name` lacks, and returns that folder. A file with another hash isn't kept."""
    if name not in PUBLIC_DATASETS:
        hint = suggestion(name, PUBLIC_DATASETS)
        raise InputError(f"Unknown data set {name!r}.{hint} Choose from: {', '.join(PUBLIC_DATASETS)}.")
    dataset, folder = PUBLIC_DATASETS[name], parent / name
    for file in dataset.missing(folder):
        if (folder / file).exists():
            raise InputError(f"{folder / file} exists, but isn't the pinned file. Move it, or change --to.")
        url = f"{(base_url or dataset.base_url).rstrip('/')}/{file}"
        content = _download(url)
        if (found := _sha256(content)) != dataset.hashes[file]:
            raise InputError(
                f"{redact_text(url)} has the SHA-256 {found}, not the pinned {dataset.hashes[file]}, "
                "so it wasn't saved. Try again, or pass another --base-url."
            )
        folder.mkdir(parents=True, exist_ok=True)
        replace_file(folder / file, [content])
    return folder


def _download(url: str) -> bytes:
    try:
        with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
            content: bytes = response.read(MAX_DOWNLOAD_BYTES + 1)
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise InputError(
            redact_text(f"{url} couldn't be downloaded ({error}). ")
            + "Check the network, or pass --base-url with a mirror."
        ) from None
    if len(content) > MAX_DOWNLOAD_BYTES:
        raise InputError(f"{redact_text(url)} is over the limit of {MAX_DOWNLOAD_BYTES:,} bytes. Check it.")
    return content


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
