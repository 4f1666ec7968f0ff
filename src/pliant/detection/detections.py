"""What a detector finds in one image."""

from collections import Counter
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from pliant.detection.masks import MaskPatch
from pliant.errors import OptionError, PliantError
from pliant.io.tables import html_table
from pliant.numerics.arrays import Array

NO_TRACK = -1
_MAX_ROWS_SHOWN = 30


@dataclass(frozen=True, eq=False, repr=False)
class Detections:
    """The objects found in one image, as parallel arrays, best first.

    `len(found)` counts them, and `found[which]` selects by an index, a slice, a mask or indices.

    Attributes
    ----------
    boxes : (N, 4) float array
        `x1, y1, x2, y2` in pixels of the upright image.
    labels : (N,) str array
    scores, confidences : (N,) float arrays
        Log-odds, comparable between classes, and the same as probabilities.
    components, mirrored, deformations : (N,) arrays
        Which template fired.
    angles : (N,) float array
        Degrees anticlockwise.
    image_size : (int, int)
        The image's width and height.
    mask_grids : (N, h, w) float array or None
        Each object's mask as probabilities in a grid that covers its box. `masks` is made from them.
    points : (N, K, 2) float array or None
        x, y as the labels count them, NaN if hidden. None unless the model was trained on points.
    track_ids : (N,) int array or None
        In a tracked video, each object's id from 1, or -1 for one that was seen too briefly.
    classes : tuple of str
        All the model's classes, in its order.
    mask_margins : (N,) float array or None
        How far each of `mask_grids` reaches beyond every edge of its box, in sides of the box.

    Examples
    --------
    >>> found = pliant.load(demo / "fish.pliant").detect(demo / "scenes/train/scene-000.jpg")
    >>> found[:1].boxes.shape
    (1, 4)
    >>> found.to_records()[0]["label"]
    'fish'
    """

    boxes: Array
    labels: Array
    scores: Array
    confidences: Array
    components: Array
    mirrored: Array
    deformations: Array
    angles: Array
    image_size: tuple[int, int]
    mask_grids: Array | None = None
    points: Array | None = None
    track_ids: Array | None = None
    classes: tuple[str, ...] = ()
    mask_margins: Array | None = None

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, which: int | slice | Array) -> "Detections":
        if isinstance(which, str):
            raise OptionError(f"select a class by found[found.labels == {which!r}]")
        chosen = np.atleast_1d(np.arange(len(self))[which])
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        arrays: dict[str, Any] = {
            name: value[chosen] for name, value in values.items() if isinstance(value, np.ndarray)
        }
        return replace(self, **arrays)

    def __repr__(self) -> str:
        counts = ", ".join(f"{count} {label}" for label, count in Counter(self.labels.tolist()).most_common())
        return "<Detections: {} in {}×{}>".format(counts or "nothing", *self.image_size)

    def _repr_html_(self) -> str:
        records = self[:_MAX_ROWS_SHOWN].to_records()
        columns = ["label", "confidence", "x1", "y1", "x2", "y2"]
        columns += [name for name in ("track_id", "mask_area") if records and name in records[0]]
        rows = [[record[name] for name in columns] for record in records]
        rounded = [[label, f"{p:.2f}", *(v and round(v) for v in rest)] for label, p, *rest in rows]
        return html_table(columns, rounded, repr(self)[1:-1])

    @cached_property
    def masks(self) -> Array | None:
        """(N, H, W) bool, made on first use. None unless the model was trained on masks."""
        if self.mask_grids is None:
            return None
        masks = np.zeros((len(self), *self.image_size[::-1]), bool)
        for index, mask in enumerate(masks):
            self.mask_patch(index).paste(mask)
        return masks

    def mask_patch(self, index: int) -> MaskPatch:
        """The part of one mask that its grid covers."""
        assert self.mask_grids is not None
        margin = 0.0 if self.mask_margins is None else self.mask_margins[index]
        return MaskPatch.from_grid(self.mask_grids[index], self.boxes[index], self.image_size, margin)

    def mask(self, index: int) -> Array:
        """One (H, W) mask, without making the others."""
        mask = np.zeros(self.image_size[::-1], bool)
        self.mask_patch(index).paste(mask)
        return mask

    def rles(self) -> list[dict[str, Any]]:
        """The masks as COCO's compressed run lengths."""
        return [self.mask_patch(index).rle(self.image_size) for index in range(len(self))]

    def to_records(self) -> list[dict[str, Any]]:
        """A dict of plain values for each detection, which `pandas.DataFrame` takes.

        The keys are `label, x1, y1, x2, y2, confidence, score, component, mirrored, deformation, angle`, and
        `track_id`, `mask_area` and `points` where there are such.
        """
        arrays = {
            "label": self.labels,
            **dict(zip(("x1", "y1", "x2", "y2"), self.boxes.T, strict=True)),
            "confidence": self.confidences,
            "score": self.scores,
            "component": self.components,
            "mirrored": self.mirrored,
            "deformation": self.deformations,
            "angle": self.angles,
        }
        columns = {name: array.tolist() for name, array in arrays.items()}
        if self.track_ids is not None:
            columns["track_id"] = [None if track == NO_TRACK else track for track in self.track_ids.tolist()]
        if self.mask_grids is not None:
            columns["mask_area"] = [int(self.mask_patch(index).inside.sum()) for index in range(len(self))]
        if self.points is not None:
            columns["points"] = self.points.tolist()
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def to_supervision(self) -> Any:
        """A `supervision.Detections`, with `class_id` in the model's order and the labels as `class_name`."""
        try:
            import supervision
        except ImportError as error:
            raise PliantError("to_supervision needs the package `supervision`: install it") from error
        labels = self.labels.tolist()
        class_ids = {label: index for index, label in enumerate(self.classes or sorted(set(labels)))}
        points: dict[str, Any] = {} if self.points is None else {"points": self.points}
        return supervision.Detections(
            xyxy=self.boxes.astype(np.float32),
            mask=self.masks,
            confidence=self.confidences.astype(np.float32),
            class_id=np.array([class_ids[label] for label in labels], int),
            tracker_id=self.track_ids,
            data={"class_name": self.labels, **points},
        )
