"""The result of aligning two images."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from PIL import Image

from pliant.alignment.grids import Grid
from pliant.alignment.levels import Mapping
from pliant.errors import OptionError
from pliant.io.images import encode_picture
from pliant.io.writing import PathLike, write_file
from pliant.numerics.arrays import Array, Pixels

_PIXELS_AT_ONCE = 1 << 18
_MESH_CELLS = 64
_NOTEBOOK_SIZE = (1200, 400)


@dataclass(frozen=True)
class Terms:
    """The parts of the last level's energy: E_D, E_P, λ, and the cost of leaving the coarse flow."""

    data: float
    deformation: float
    smoothness: float
    constraint: float


@dataclass(frozen=True, eq=False, repr=False)
class Alignment:
    """Where the pixels of `source` lie in `target`, as `align` found it.

    Points are x, y, with pixel centres at whole numbers.

    Attributes
    ----------
    source, target : (H, W, 3) uint8 arrays
    flow : (source height, source width, 2) float32 array
        Pixel (x, y) goes to (x, y) + flow[y, x].
    terms : Terms
        The parts of `energy`.
    distance : float
        1 − the cosine of the matched cells, plus λE_P for each cell: 0 for equal images.

    Examples
    --------
    >>> from sklearn.datasets import load_sample_image
    >>> photo = load_sample_image("china.jpg")
    >>> source, target = photo[100:300, 100:340], photo[104:304, 92:332]
    >>> alignment = pliant.align(source, target)
    >>> alignment.flow[100, 120].round()
    array([ 8., -4.], dtype=float32)
    >>> alignment.warp().shape == source.shape
    True
    >>> mask = np.zeros((200, 240), bool)
    >>> mask[80:120, 100:140] = True
    >>> np.argwhere(alignment.transfer_mask(mask)).min(axis=0)
    array([ 76, 108])
    """

    source: Pixels
    target: Pixels
    _mapping: Mapping
    terms: Terms
    distance: float

    @property
    def energy(self) -> float:
        """E_D + λE_P, plus the constraint."""
        return self.terms.data + self.terms.smoothness * self.terms.deformation + self.terms.constraint

    @cached_property
    def flow(self) -> Array:
        """(source height, source width, 2) float32: pixel (x, y) goes to (x, y) + flow[y, x]."""
        return _by_bands(self.source.shape, (2,), np.float32, lambda points: self.transfer(points) - points)

    def transfer(self, points: ArrayLike) -> Array:
        """The target's x, y for (..., 2) points of the source. NaN, for a missing point, stays NaN."""
        try:
            places = np.asarray(points, np.float64)
        except (TypeError, ValueError):
            raise OptionError("points must be an (N, 2) array of x, y") from None
        if places.shape == (0,):
            places = places.reshape(0, 2)
        if places.shape[-1:] != (2,):
            raise OptionError(f"points must be an (N, 2) array of x, y, not of shape {places.shape}")
        return (self._mapping.apply(places.reshape(-1, 2) + 0.5) - 0.5).reshape(places.shape)

    def warp(self, image: ArrayLike | None = None) -> Array:
        """The target, bent to lie over the source; or any `image` with the target's height and width.

        Beyond the target, its edge repeats. Colour images and floats are interpolated. Masks and label maps
        (two-dimensional booleans or integers) take the nearest value.
        """
        from scipy.ndimage import map_coordinates

        values = self.target if image is None else _of_size(image, self.target, "target")
        blend = values.ndim > 2 or values.dtype.kind == "f"
        planes = np.moveaxis(values.reshape(*values.shape[:2], -1), -1, 0)

        def pull(points: Array) -> Array:
            places = self.transfer(points).T[::-1]
            return np.stack(
                [map_coordinates(plane, places, order=int(blend), mode="nearest") for plane in planes], -1
            )

        return _by_bands(self.source.shape, values.shape[2:], values.dtype, pull)

    def transfer_mask(self, mask: ArrayLike) -> Array:
        """Carry a mask or label map of the source's height and width to the target. Elsewhere it is 0."""
        from scipy.spatial import KDTree

        values = _of_size(mask, self.source, "source")
        last = np.array(values.shape[1::-1]) - 1
        # The flow is inverted linearly around the nearest node of a mesh. Unlike a triangulation, that
        # stays quick when a thin or blank image flattens the mesh.
        steps = (last + 1) / _MESH_CELLS
        nodes = Grid(last / 2, steps, np.full(2, _MESH_CELLS + 1)).centres().reshape(-1, 2)
        moved = self.transfer(nodes)
        mesh = moved.reshape(_MESH_CELLS + 1, -1, 2)
        slopes = np.stack([np.gradient(mesh, axis=1), np.gradient(mesh, axis=0)], axis=-1) / steps
        inverses, tree = np.linalg.pinv(slopes.reshape(-1, 2, 2)), KDTree(moved)

        def pull(points: Array) -> Array:
            nearest = tree.query(points)[1]
            places = nodes[nearest] + np.einsum("nij,nj->ni", inverses[nearest], points - moved[nearest])
            x, y = np.rint(places).clip(0, last).astype(int).T
            pulled = values[y, x]
            pulled[((places < -0.5) | (places > last + 0.5)).any(axis=1)] = 0
            return pulled

        return _by_bands(self.target.shape, values.shape[2:], values.dtype, pull)

    def save_flow(self, path: PathLike) -> None:
        """Write `flow` as a Middlebury `.flo` file."""
        with write_file(path, "flow") as draft, draft.open("wb") as file:
            file.write(b"PIEH" + np.array(self.flow.shape[1::-1], "<i4").tobytes())
            file.write(self.flow.astype("<f4", copy=False).data)

    def __repr__(self) -> str:
        return f"<Alignment: distance {self.distance:.3f}, energy {self.energy:.1f}>"

    def _repr_png_(self) -> bytes:
        """The source, the target bent to lie over it, and the two blended."""
        warped = self.warp()
        picture = Image.fromarray(np.hstack([self.source, warped, self.source // 2 + warped // 2]))
        picture.thumbnail(_NOTEBOOK_SIZE)
        return encode_picture(picture, ".png")


def _of_size(array: ArrayLike, image: Pixels, name: str) -> Array:
    values = np.asarray(array)
    if values.shape[:2] != image.shape[:2] or values.dtype.kind not in "buif":
        raise OptionError(
            f"expected an array of numbers with the {name}'s height and width, {image.shape[:2]}, "
            f"not {values.dtype} of shape {values.shape}"
        )
    return values


def _by_bands(
    shape: tuple[int, ...], depth: tuple[int, ...], dtype: DTypeLike, value_at: Callable[[Array], Array]
) -> Array:
    """`value_at` (N, 2) points for every pixel of an image, a few rows at a time to bound memory."""
    height, width = shape[:2]
    result = np.empty((height, width, *depth), dtype)
    for band in np.array_split(np.arange(height), min(1 + height * width // _PIXELS_AT_ONCE, height)):
        points = np.stack(np.meshgrid(np.arange(width), band), axis=-1).reshape(-1, 2)
        result[band] = value_at(points).reshape(len(band), width, *depth)
    return result
