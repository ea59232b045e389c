"""The one definition of a score."""

import numpy as np

from memadapters.embedders.base import Vectors

# Rounding hides the float noise that stores add, so that equal memories tie and the same text scores 1.
_DECIMALS = 6


def cosines(vectors: Vectors, query: Vectors) -> list[float]:
    rows, target = vectors.astype(np.float64), query.astype(np.float64)
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows) * (target @ target))
    scores: list[float] = (rows @ target / np.maximum(lengths, 1e-24)).round(_DECIMALS).tolist()
    return scores
