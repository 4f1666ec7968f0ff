"""The default distance, which ranks objects by pose.

The likeness of two crops mixes the cosine of their centred cells with the negated energy of aligning their
partly whitened cells, averaged over both directions. Most of a crop's likeness to the other's mirror image
is then taken off: texture and background match either way, while the way that an object faces does not.
Stretching each box to a square is a deformation too, and the difference of their aspects is its cost.
"""

from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np

from pliant.alignment.grids import Grid, inner, to_unit_cells
from pliant.execution.parallel import Jobs
from pliant.execution.progress import Progress
from pliant.features import Features
from pliant.features.whitening import Whitening
from pliant.numerics.arrays import Array
from pliant.numerics.boxes import sides
from pliant.retrieval.crops import CELLS, Descriptors, compare_all
from pliant.retrieval.pairs import align_pairs, products

_WHITENING_RADIUS = 4
_STEPS = 10  # of an int8, in the typical value of a channel
_LEAST_SELF_LIKENESS = 0.05


@dataclass(frozen=True)
class PoseSettings:
    """Chosen on VOC2007 trainval. An index stores them."""

    cells: int = CELLS
    reach: int = 2
    smoothness: float = 0.2
    own_mean: float = 0.5
    """The share of the crop's own mean cell that is taken off, after the background's."""
    aligned_share: float = 2 / 3
    mirror_share: float = 0.7
    aspect_cost: float = 0.3
    unaligned_aspect_cost: float = 0.5
    aspect_slack: float = 0.3
    """Differences of log aspect cost little up to about this, and linearly beyond."""


@dataclass(frozen=True)
class PoseDistance:
    features: Features
    whitening: Whitening
    settings: PoseSettings

    names = ("pose", "pose-unaligned")

    @classmethod
    def of(cls, features: Features) -> "PoseDistance":
        return cls(features, _nearby(features.whitening), PoseSettings())

    def extract(self, prepared: Any, box: Array) -> Descriptors:
        """int8 "rigid" cells, "pliant" cells with a margin, and the crop's likenesses to itself."""
        reach = self.settings.reach
        cells = Grid.tiling(box, self.settings.cells).grown(reach).sample(self.features, prepared)
        centred, whitened = cells - self.whitening.mean, self.whitening.whiten(cells)
        centred -= self.settings.own_mean * inner(centred, reach).mean(axis=(0, 1))
        centred, whitened = (to_unit_cells(cells, inner(cells, reach)) for cells in (centred, whitened))
        mixed = to_unit_cells(centred + whitened, inner(centred + whitened, reach))
        crop = {
            name: np.rint(values[None] / self._step).clip(-127, 127).astype(np.int8)
            for name, values in (("rigid", inner(centred, reach)), ("pliant", mixed))
        }
        own = np.array([self._rigid(crop, crop).item(), self._likeness(crop, crop).item()], np.float32)
        return {"rigid": crop["rigid"][0], "pliant": crop["pliant"][0], "own": own.clip(_LEAST_SELF_LIKENESS)}

    def unaligned(self, queries: Descriptors, gallery: Descriptors) -> Array:
        """(M, N) distances without the alignment: some hundred times cheaper."""
        return self._distances(self._rigid(queries, gallery), queries, gallery, aligned=False)

    def aligned(self, queries: Descriptors, gallery: Descriptors) -> Array:
        """(M, N) distances."""
        likeness = (self._likeness(queries, gallery) + self._likeness(gallery, queries).T) / 2
        return self._distances(likeness, queries, gallery, aligned=True)

    def matrices(
        self, names: list[str], descriptors: Descriptors, jobs: Jobs, progress: Progress | None
    ) -> Descriptors:
        matrices = compare_all(partial(self._one_way, names), descriptors, jobs, progress)
        for matrix in matrices.values():
            matrix += matrix.T
            np.maximum(matrix, 0, out=matrix)
            matrix /= 2
            np.fill_diagonal(matrix, 0)
        return matrices

    def _one_way(self, names: list[str], queries: Descriptors, gallery: Descriptors) -> Descriptors:
        """Half the work of `aligned`: a matrix has the other direction in its transpose."""
        return {
            name: self._distances(self._likeness(queries, gallery), queries, gallery, aligned=True)
            if name == "pose"
            else self.unaligned(queries, gallery)
            for name in names
        }

    @property
    def _step(self) -> np.float32:
        return np.float32(1 / (_STEPS * np.sqrt(self.features.channels)))

    def _rigid(self, queries: Descriptors, gallery: Descriptors) -> Array:
        cells = queries["rigid"] * (self._step / self.settings.cells) ** 2
        contrast = cells - np.float32(self.settings.mirror_share) * self.features.mirror(cells)
        return products(contrast.reshape(len(cells), -1), gallery["rigid"].reshape(len(gallery["rigid"]), -1))

    def _likeness(self, queries: Descriptors, gallery: Descriptors) -> Array:
        settings = self.settings
        cells = inner(queries["pliant"], settings.reach) * self._step**2
        both = np.concatenate([cells, self.features.mirror(cells)])
        direct, mirrored = np.split(
            align_pairs(both, gallery["pliant"], settings.smoothness, l1=0).energies, 2
        )
        aligned = settings.mirror_share * mirrored - direct
        return settings.aligned_share * aligned + (1 - settings.aligned_share) * self._rigid(queries, gallery)

    def _distances(
        self, likeness: Array, queries: Descriptors, gallery: Descriptors, *, aligned: bool
    ) -> Array:
        scale = np.sqrt(np.outer(queries["own"][:, int(aligned)], gallery["own"][:, int(aligned)]))
        first, second = (np.log(sides(crops["boxes"])) @ [1, -1] for crops in (queries, gallery))
        slack = self.settings.aspect_slack
        cost = self.settings.aspect_cost if aligned else self.settings.unaligned_aspect_cost
        return 1 - likeness / scale + cost * (np.hypot(first[:, None] - second, slack) - slack)


@lru_cache(maxsize=4)
def _nearby(whitening: Whitening) -> Whitening:
    """Statistics of near cells only: they rank as well, and are small enough for every index to carry."""
    full, radius = len(whitening.covariances) - 1, _WHITENING_RADIUS
    if full <= radius:
        return whitening
    near = whitening.covariances[: radius + 1, full - radius : full + radius + 1]
    return Whitening(whitening.mean, near.astype(np.float16), whitening.ridge)
