"""The 13 distances of the poster's first table, and its rigid baseline.

They use the poster's data term as it stands, on features that are not rescaled. A cosine becomes the
distance 1 − cosine, and "+deformation" adds a multiple of E_P to that.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from pliant.alignment.grids import Grid, inner
from pliant.execution.parallel import Jobs
from pliant.execution.progress import Progress
from pliant.features import Features
from pliant.numerics.arrays import Array
from pliant.retrieval.crops import CELLS, Descriptors, compare_all
from pliant.retrieval.pairs import Pairs, align_pairs, aligned_cosines, products

# Chosen on VOC2007 trainval.
_CELLS = {"hog": CELLS, "who": 8}
REACH = {"hog": 3, "who": 2}
_SMOOTHNESS = {"hog": 0.45, "who": 3.0}
_DEFORMATION_COST = {"hog": 0.1, "who": 0.15}
_GUIDE_WEIGHT = 0.3

# For each name: the features compared (None: the energy), the flow (None: unaligned), whether E_P is added.
_RECIPES: dict[str, tuple[str | None, str | None, bool]] = {
    "energy-hog": (None, "hog", False),
    "energy-who": (None, "who", False),
    "energy-coarse-to-fine": (None, "guided", False),
    "hog": ("hog", None, False),
    "hog-aligned": ("hog", "hog", False),
    "hog-aligned+deformation": ("hog", "hog", True),
    "who": ("who", None, False),
    "who-aligned": ("who", "who", False),
    "who-aligned+deformation": ("who", "who", True),
    "hog-coarse-to-fine": ("hog", "guided", False),
    "who-coarse-to-fine": ("who", "guided", False),
    "hog-coarse-to-fine+deformation": ("hog", "guided", True),
    "who-coarse-to-fine+deformation": ("who", "guided", True),
}
_RATIO = _CELLS["hog"] / _CELLS["who"]
_HOSTS = ((np.arange(_CELLS["who"]) + 0.5) * _RATIO).astype(int)
"""The HOG row or column that holds the centre of each WHO one: where the poster's δ is 1."""


def hog_cells(features: Features, prepared: Any, box: Array, margin: int = REACH["hog"]) -> Array:
    return Grid.tiling(box, CELLS).grown(margin).sample(features, prepared)


def shifted(cells: Array) -> Iterator[Array]:
    """(N, D) rows for each whole-cell shift of the crop within the margin of (N, ...) HOG cells."""
    for y, x in np.ndindex(cells.shape[1] - CELLS + 1, cells.shape[2] - CELLS + 1):
        yield cells[:, y : y + CELLS, x : x + CELLS].reshape(len(cells), -1)


@dataclass(frozen=True)
class PosterDistances:
    features: Features

    names = (*_RECIPES, "rigid")

    @classmethod
    def of(cls, features: Features) -> "PosterDistances":
        return cls(features)

    def extract(self, prepared: Any, box: Array) -> Descriptors:
        coarse = Grid.tiling(box, _CELLS["who"]).grown(REACH["who"]).sample(self.features, prepared)
        return {"hog": hog_cells(self.features, prepared, box), "who": self.features.whitening.whiten(coarse)}

    def matrices(
        self, names: list[str], descriptors: Descriptors, jobs: Jobs, progress: Progress | None
    ) -> Descriptors:
        return compare_all(partial(_compare, names), descriptors, jobs, progress)


def _compare(names: list[str], queries: Descriptors, gallery: Descriptors) -> Descriptors:
    tile = _Tile(queries, gallery)
    return {name: tile.rigid() if name == "rigid" else tile.distances(*_RECIPES[name]) for name in names}


def _cosines(first: Array, second: Array) -> Array:
    first, second = first.reshape(len(first), -1), np.ascontiguousarray(second.reshape(len(second), -1))
    lengths = (np.sqrt(np.einsum("nd,nd->n", rows, rows)) for rows in (first, second))
    return products(first, second) / np.maximum(np.outer(*lengths), 1e-12)


class _Tile:
    """Queries against a gallery. Each kind of alignment runs at most once."""

    def __init__(self, queries: Descriptors, gallery: Descriptors) -> None:
        self.queries = {kind: np.ascontiguousarray(inner(queries[kind], REACH[kind])) for kind in REACH}
        self.gallery = gallery

    def _align(self, kind: str, guides: tuple[Array, Array] | None = None) -> Pairs:
        return align_pairs(self.queries[kind], self.gallery[kind], _SMOOTHNESS[kind], l1=1, guides=guides)

    @cached_property
    def hog(self) -> Pairs:
        return self._align("hog")

    @cached_property
    def who(self) -> Pairs:
        return self._align("who")

    @cached_property
    def guided(self) -> Pairs:
        guides = np.zeros((*self.who.flows.shape[:2], CELLS, CELLS, 2), np.float32)
        weights = np.zeros((CELLS, CELLS), np.float32)
        guides[:, :, _HOSTS[:, None], _HOSTS] = _RATIO * self.who.flows
        weights[_HOSTS[:, None], _HOSTS] = _GUIDE_WEIGHT
        return self._align("hog", (guides, weights))

    def distances(self, kind: str | None, flow: str | None, add_deformation: bool) -> Array:
        if kind and not flow:
            return 1 - _cosines(self.queries[kind], inner(self.gallery[kind], REACH[kind]))
        pairs: Pairs = getattr(self, str(flow))
        if not kind:
            return pairs.energies
        flows = pairs.flows
        if (kind, flow) == ("who", "guided"):
            flows = np.rint(flows[:, :, _HOSTS[:, None], _HOSTS] / _RATIO).astype(np.int8, order="C")
        cost = add_deformation * _DEFORMATION_COST[kind] * pairs.deformations
        return 1 - aligned_cosines(self.queries[kind], self.gallery[kind], flows) + cost

    def rigid(self) -> Array:
        return 1 - np.max(
            [_cosines(self.queries["hog"], rows) for rows in shifted(self.gallery["hog"])], axis=0
        )
