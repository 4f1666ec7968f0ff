"""One image and its boxes."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from pliant.errors import DatasetError
from pliant.numerics.arrays import Array

DEFAULT_LABEL = "object"


@dataclass(frozen=True, eq=False, init=False)
class Sample:
    """An image file with N boxes, as parallel arrays. No boxes means that the image is background.

    `boxes` is (N, 4) float `x1, y1, x2, y2` in the upright image. `ignore` marks the boxes that count neither
    as found nor as missed: ignored, difficult or crowd. `poses` holds VOC's pose tags, "" where there is
    none, and `image_id` is COCO's own id.
    """

    path: Path
    boxes: Array
    labels: Array
    ignore: Array
    crowd: Array
    truncated: Array
    poses: Array
    image_id: int | str | None

    def __init__(
        self,
        path: str | os.PathLike[str],
        boxes: ArrayLike = (),
        labels: Sequence[str] | Array | None = None,
        ignore: ArrayLike | None = None,
        crowd: ArrayLike | None = None,
        truncated: ArrayLike | None = None,
        poses: Sequence[str] | Array | None = None,
        image_id: int | str | None = None,
    ) -> None:
        if not isinstance(path, str | os.PathLike):
            raise DatasetError(f"a sample takes the path of an image, not {type(path).__name__}")
        try:
            corners = np.array(boxes, dtype=np.float64)
        except (TypeError, ValueError):
            raise DatasetError(f"{path}: boxes must be rows of four numbers: x1, y1, x2, y2") from None
        if corners.size == 0:
            corners = corners.reshape(0, 4)
        if corners.shape[1:] != (4,) or not np.isfinite(corners).all():
            raise DatasetError(f"{path}: boxes must be rows of four finite numbers: x1, y1, x2, y2")
        if (corners[:, 2:] < corners[:, :2]).any():
            raise DatasetError(
                f"{path}: a box ends before it begins; give x1, y1, x2, y2, not a width and height"
            )
        count = len(corners)

        def column(name: str, values: ArrayLike | None, kind: type) -> Array:
            array: Array = np.zeros(count, kind) if values is None else np.array(values, dtype=kind)
            if array.shape != (count,):
                raise DatasetError(f"{path}: {name} must be a list with one entry for each of {count} boxes")
            return array

        crowds = column("crowd", crowd, bool)
        self.__dict__.update(
            path=path if isinstance(path, Path) else Path(path),
            boxes=corners,
            labels=column("labels", [DEFAULT_LABEL] * count if labels is None else labels, str),
            ignore=column("ignore", ignore, bool) | crowds,
            crowd=crowds,
            truncated=column("truncated", truncated, bool),
            poses=column("poses", poses, str),
            image_id=image_id,
        )
