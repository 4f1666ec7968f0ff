"""One image and its labelled objects."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from pliant.errors import DatasetError
from pliant.io.images import ImageLike, image_size
from pliant.numerics.arrays import Array

DEFAULT_LABEL = "object"


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Sample:
    """An image with N labelled objects, as parallel arrays. No boxes means that the image is background.

    Parameters
    ----------
    path : path, PIL image or (H, W) or (H, W, C) array
        The image, which is not read here. It is kept as `image`; `path` is None unless it is a file.
    boxes : (N, 4) array_like
        `x1, y1, x2, y2` in pixels of the upright image.
    labels : (N,) sequence of str, optional
        The class of each box, by default "object".
    ignore, crowd, truncated : (N,) array_like of bool, optional
        Ignored boxes count neither as found nor as missed. A crowd is always ignored.
    poses : (N,) sequence of str, optional
        VOC's pose tags, "" where there is none.
    image_id : int or str, optional
        COCO's own id.
    masks : (N, H, W) array_like of bool, optional
        The pixels of each object, all False for one without a mask; or a function that returns them.
    points : (N, K, 2) array_like, optional
        `x, y` of each object's landmarks, NaN where hidden.

    Examples
    --------
    >>> sample = pliant.Sample(np.zeros((80, 100, 3), np.uint8), [[10, 20, 50, 60]], ["cat"])
    >>> sample
    <Sample: a 100×80 image, 1 cat>
    >>> sample.boxes.shape, sample.masks
    ((1, 4), None)
    """

    image: ImageLike
    path: Path | None
    boxes: Array
    labels: Array
    ignore: Array
    crowd: Array
    truncated: Array
    poses: Array
    image_id: int | str | None
    points: Array | None
    _masks: Array | Callable[[], Array] | None

    def __init__(
        self,
        path: ImageLike,
        boxes: ArrayLike = (),
        labels: Sequence[str] | Array | None = None,
        ignore: ArrayLike | None = None,
        crowd: ArrayLike | None = None,
        truncated: ArrayLike | None = None,
        poses: Sequence[str] | Array | None = None,
        image_id: int | str | None = None,
        *,
        masks: ArrayLike | Callable[[], Array] | None = None,
        points: ArrayLike | None = None,
    ) -> None:
        if not isinstance(path, str | os.PathLike | Image.Image | np.ndarray):
            raise DatasetError(f"a sample takes a path, a PIL image or an array, not {type(path).__name__}")
        if isinstance(path, str | os.PathLike) and not isinstance(path, Path):
            path = Path(path)
        self.__dict__.update(image=path, path=path if isinstance(path, Path) else None)
        name = self.name

        def array(what: str, values: object, kind: type, shape: tuple[int, ...], form: str) -> Array:
            """`values` in this shape, where -1 is any length."""
            try:
                result: Array = np.array(values, dtype=kind)
            except (TypeError, ValueError):
                raise DatasetError(f"{name}: {what} must be {form}") from None
            if result.shape == (0,) and shape[0] <= 0:
                result = result.reshape([max(length, 0) for length in shape])
            if result.ndim != len(shape) or any(a not in (b, -1) for a, b in zip(shape, result.shape)):  # noqa: B905
                raise DatasetError(f"{name}: {what} must be {form}")
            return result

        corners = array("boxes", boxes, float, (-1, 4), "rows of four numbers: x1, y1, x2, y2")
        if not np.isfinite(corners).all():
            raise DatasetError(f"{name}: boxes must be rows of four finite numbers: x1, y1, x2, y2")
        if (corners[:, 2:] < corners[:, :2]).any():
            raise DatasetError(
                f"{name}: a box ends before it begins; give x1, y1, x2, y2, not a width and height"
            )
        count = len(corners)

        def column(what: str, values: object, kind: type) -> Array:
            if values is None:
                return np.zeros(count, kind)
            if isinstance(values, tuple | list) and [*map(type, values)] == [kind] * count:
                return np.array(values, kind)
            form = f"a list with one {kind.__name__} for each of {count} boxes"
            given = array(what, values, object, (count,), form)
            allowed = (str, int, np.integer) if kind is str else (int, float, np.bool_, np.number)
            if not all(isinstance(value, allowed) for value in given):
                raise DatasetError(f"{name}: {what} must be {form}")
            return given.astype(kind)

        if not isinstance(image_id, int | str | np.integer | float | None):
            raise DatasetError(f"{name}: image_id must be a number or text, not {type(image_id).__name__}")
        if points is not None:
            points = array("points", points, float, (count, -1, 2), f"an array of shape ({count}, K, 2)")
        if masks is not None and not callable(masks):
            width, height = image_size(path)
            shape = (count, height, width)
            masks = array("masks", masks, bool, shape, f"an array of shape {shape}")
        crowds = column("crowd", crowd, bool)
        self.__dict__.update(
            boxes=corners,
            labels=column("labels", [DEFAULT_LABEL] * count if labels is None else labels, str),
            ignore=column("ignore", ignore, bool) | crowds,
            crowd=crowds,
            truncated=column("truncated", truncated, bool),
            poses=column("poses", poses, str),
            image_id=image_id,
            points=points,
            _masks=masks,
        )

    @property
    def name(self) -> str:
        """What messages call the image."""
        return str(self.path) if self.path else "a {}×{} image".format(*image_size(self.image))

    @property
    def has_masks(self) -> bool:
        """Whether there are `masks`, without making them."""
        return self._masks is not None

    @property
    def masks(self) -> Array | None:
        """(N, H, W) bool, made on first use; None unless the labels have masks."""
        return _made(self._masks) if callable(self._masks) else self._masks

    def __repr__(self) -> str:
        counts = [f"{count} {label}" for label, count in zip(*np.unique_counts(self.labels), strict=True)]
        return f"<Sample: {self.name}, {', '.join(counts) or 'background'}>"


@lru_cache(maxsize=2)  # A whole data set's masks would not fit in memory.
def _made(make: Callable[[], Array]) -> Array:
    return make()
