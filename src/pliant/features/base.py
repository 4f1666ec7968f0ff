"""The seam between images and everything that works on grids of cells."""

from collections.abc import Sequence
from typing import Any, Protocol

from pliant.features.quantizer import Quantizer
from pliant.features.resampling import Box
from pliant.features.whitening import Whitening
from pliant.io.images import ImageLike
from pliant.numerics.arrays import Array, Pixels


class Features(Protocol):
    """Turns images into (rows, columns, channels) float32 grids of cells."""

    name: str
    legend: str
    """A sentence on how to read the pictures of `render`."""
    channels: int
    cell_size: int
    """Image pixels along a cell when the image is neither enlarged nor reduced."""
    fine_ratio: int
    """Cells of a fine template along one cell of its root: 1 or 2."""
    levels_per_octave: int
    smoothness: float
    """The default λ of alignment: features that change slowly from cell to cell need less."""
    distinctive: bool
    """Whether a cell can be recognised anywhere in another image, without its neighbours."""
    padding: Array
    """(channels,) the cell that stands for the world outside the image."""

    @property
    def whitening(self) -> Whitening:
        """Statistics of background cells."""

    @property
    def quantizer(self) -> Quantizer:
        """How cells become bytes. Mirroring must keep a cell within its range."""

    def fitted(self, images: Sequence[ImageLike], jobs: int = 1) -> "Features":
        """These features with whatever they learn from images, such as a PCA; themselves if they have it."""

    def detailed(self, cells: int) -> "Features":
        """These features, resolving at least so many cells along the side of any image, however small."""

    def prepare(self, pixels: Pixels, keep: bool = True) -> Any:
        """Work that all samples of one RGB image share. The result may be used from several threads.

        With `keep` the image will come again, as in training, and is worth a place in a cache.
        """

    def sample(self, source: Any, box: Box, rows: int, columns: int) -> Array:
        """The cells that tile `box` of a prepared image. The box may leave the image, whose edge repeats."""

    def sample_many(self, source: Any, boxes: Array, shapes: Array) -> Array:
        """The samples of (N, 4) boxes in (N, 2) rows and columns, end to end as (cells, channels)."""

    def mirror(self, cells: Array) -> Array:
        """The (..., rows, columns, channels) cells of the left-right flipped image."""

    def render(self, weights: Array) -> Pixels:
        """An RGB picture of a (rows, columns, channels) template."""

    def state(self) -> dict[str, Any]:
        """What `restore` needs, as JSON values and arrays."""

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "Features":
        """The features whose `state()` this is."""
