"""How well a distance ranks items of the same kind first."""

import numpy as np
from numpy.typing import ArrayLike

from pliant.errors import OptionError


def retrieval_ap(distances: ArrayLike, labels: ArrayLike) -> float:
    """Leave-one-out mean average precision, in 0..1, of an (N, N) matrix whose row i ranks for query i.

    Items with the query's label are relevant; queries that have none are left out. Tied items all count at
    the last of their ranks, so the order of the items does not matter.
    """
    matrix, kinds = np.asarray(distances, np.float64), np.asarray(labels)
    if kinds.ndim != 1 or matrix.shape != (len(kinds), len(kinds)) or np.isnan(matrix).any():
        raise OptionError(f"{kinds.size} labels need a square matrix of as many rows, without NaN")
    precisions = []
    for query, row in enumerate(matrix):
        others = np.delete(row, query)
        relevant = np.sort(others[np.delete(kinds == kinds[query], query)])
        if len(relevant):
            hits, ranks = (np.searchsorted(among, relevant, "right") for among in (relevant, np.sort(others)))
            precisions.append(np.mean(hits / ranks))
    if not precisions:
        raise OptionError("no two items share a label")
    return float(np.mean(precisions))
