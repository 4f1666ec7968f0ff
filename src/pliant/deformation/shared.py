"""Flow bases that serve templates of any shape (section 4.2 of the paper).

Flows are pooled on one square grid, measured in fractions of their template's sides.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pliant.deformation.dictionary import Basis
from pliant.io.storage import PathLike, load_archive, save_archive
from pliant.numerics.arrays import Array

COMMON_FILE = Path(__file__).with_name("common.basis")
_GRID = (16, 16)
_KEPT_AXES = 20


@dataclass(frozen=True, eq=False)
class SharedBasis:
    """The principal axes of the flows of `classes`."""

    basis: Basis
    classes: tuple[str, ...]

    @classmethod
    def pool(cls, flows: Iterable[Array], classes: Iterable[str]) -> "SharedBasis":
        """From one (N, rows, columns, 2) array for each template."""
        pooled = np.concatenate([_resize(some, _GRID) for some in flows])
        return cls(Basis.of(pooled, _KEPT_AXES), tuple(classes))

    def on(self, shape: tuple[int, ...], count: int) -> Basis:
        """The first `count` axes on a grid of this shape, made orthonormal again."""
        mean, axes = _resize(self.basis.mean[None], shape)[0], _resize(self.basis.axes[:count], shape)
        orthonormal = np.linalg.qr(axes.reshape(len(axes), mean.size).T)[0].T
        return Basis(mean, orthonormal.reshape(-1, *mean.shape))

    def save(self, path: PathLike) -> None:
        save_archive(
            path, "basis", 1, {"mean": self.basis.mean, "axes": self.basis.axes, "classes": self.classes}
        )

    @classmethod
    def load(cls, path: PathLike) -> "SharedBasis":
        def build(content: dict[str, Any]) -> SharedBasis:
            return cls(Basis(content["mean"], content["axes"]), tuple(content["classes"]))

        return load_archive(path, "basis", 1, build)


def _resize(flows: Array, shape: tuple[int, ...]) -> Array:
    from scipy.ndimage import zoom

    down, across = shape[0] / flows.shape[1], shape[1] / flows.shape[2]
    resized = zoom(flows.astype(np.float32), (1, down, across, 1), order=1, mode="nearest", grid_mode=True)
    return resized * np.array([across, down], np.float32)
