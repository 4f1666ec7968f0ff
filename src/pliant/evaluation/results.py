"""What `evaluate` returns. Measures are fractions, or NaN where they have no meaning."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from pliant.io.images import ImageLike
from pliant.io.tables import html_table
from pliant.numerics.arrays import Array

PROTOCOLS = {
    "voc12": "VOC 2012 AP: area under the curve at IoU 0.5",
    "voc07": "VOC 2007 AP: 11 points at IoU 0.5",
    "coco": "COCO AP: mean over IoU 0.50 to 0.95",
}


class Curve(NamedTuple):
    """Precision and recall at IoU 0.5 after each detection, best first, and that detection's confidence."""

    precision: Array
    recall: Array
    confidences: Array


class Mistake(NamedTuple):
    """A missed object, with the confidence of the best detection on it (0 for none), or a false positive.

    `labelled` holds the (N, 4) labelled boxes that explain a false positive.
    """

    image: ImageLike
    label: str
    box: Array
    confidence: float
    reason: str
    labelled: Array

    @property
    def path(self) -> Path | None:
        """None for an image in memory."""
        return self.image if isinstance(self.image, Path) else None


@dataclass(frozen=True)
class ClassScore:
    """One class. `objects` leaves out ignored boxes. `found` and `false` count at `threshold`, IoU 0.5.

    `count_error` is the mean absolute error of an image's count. `mask_iou` and `point_error` are means over
    the objects found; the point error is in units of the object's size.
    """

    label: str
    ap: float
    objects: int
    found: int
    false: int
    curve: Curve = field(repr=False)
    threshold: float
    count_error: float
    ap50: float | None = None  # under the "coco" protocol only
    ap75: float | None = None
    mask_ap: float = math.nan
    mask_iou: float = math.nan
    point_error: float = math.nan

    @property
    def precision(self) -> float:
        return _ratio(self.found, self.found + self.false)

    @property
    def recall(self) -> float:
        return _ratio(self.found, self.objects)


@dataclass(frozen=True, repr=False)
class Evaluation:
    """The scores of a detector on `images` labelled images, `seen_in_training` of which it was trained on.

    `unseen_mean_ap` is the mean AP of the other images alone. `misses` and `false_positives` are the worst of
    their kind, worst first. `skipped` has a message for each image that could not be read.
    """

    protocol: str
    classes: dict[str, ClassScore]
    images: int
    seen_in_training: int
    unseen_mean_ap: float
    split: str | None = None
    skipped: list[str] = field(default_factory=list)
    misses: list[Mistake] = field(default_factory=list)
    false_positives: list[Mistake] = field(default_factory=list)

    def __repr__(self) -> str:
        return f"<Evaluation: {self.headline}>"

    def _repr_html_(self) -> str:
        return html_table(*self.table(), f"{self.headline}. {self.caveat or ''}")

    @property
    def headline(self) -> str:
        images = f"{self.images} {'held-out ' * self.held_out}images"
        return f"Mean AP {percent(self.mean_ap)} on {images} ({PROTOCOLS[self.protocol]})"

    @property
    def threshold(self) -> float:
        """The confidence at which precision and recall hold; NaN if each class has its own."""
        first, *others = {score.threshold for score in self.classes.values()}
        return math.nan if others else first

    @property
    def legend(self) -> str:
        """One sentence on what the table's figures hold at."""
        at = "each class's threshold" if math.isnan(self.threshold) else f"confidence {self.threshold:.2f}"
        return f"Precision and recall are at {at}. The count error is in objects an image."

    @property
    def ap(self) -> dict[str, float]:
        """AP by label; NaN for a class with no objects in the data."""
        return {label: score.ap for label, score in self.classes.items()}

    @property
    def mean_ap(self) -> float:
        """The mean over the classes that have objects."""
        return mean_of_known(self.ap.values())

    @property
    def curves(self) -> dict[str, Curve]:
        return {label: score.curve for label, score in self.classes.items()}

    @property
    def precision(self) -> float:
        """Of the detections of all classes at the threshold, the fraction that are right."""
        scores = self.classes.values()
        return _ratio(
            sum(score.found for score in scores), sum(score.found + score.false for score in scores)
        )

    @property
    def recall(self) -> float:
        """Of the objects of all classes, the fraction found at the threshold."""
        scores = self.classes.values()
        return _ratio(sum(score.found for score in scores), sum(score.objects for score in scores))

    @property
    def held_out(self) -> bool:
        """Whether the detector was trained on none of the images."""
        return self.seen_in_training == 0

    @property
    def caveat(self) -> str | None:
        """One sentence to show beside the scores when they are not held out."""
        if self.held_out:
            return None
        text = f"Not a held-out score: {self.seen_in_training} of {self.images} images were seen in training."
        if not math.isnan(self.unseen_mean_ap):
            unseen = self.images - self.seen_in_training
            text += f" Mean AP on the other {unseen} is {percent(self.unseen_mean_ap)}."
        return text

    def table(self) -> tuple[list[str], list[list[str]]]:
        """A header and rows of text: one row for each class, and one for all if several."""
        measures = {"AP": "ap"} | ({"AP50": "ap50", "AP75": "ap75"} if self.protocol == "coco" else {})
        shapes = {"mask AP": "mask_ap", "mask IoU": "mask_iou", "point error": "point_error"}
        measures |= {title: key for title, key in shapes.items() if not math.isnan(self._mean(key))}
        own_thresholds = math.isnan(self.threshold)

        def row(name: str, scores: list[ClassScore], whole: "ClassScore | Evaluation") -> list[str]:
            means = [mean_of_known(getattr(score, key) for score in scores) for key in measures.values()]
            counts = [sum(getattr(score, key) for score in scores) for key in ("objects", "found", "false")]
            cells = [name, *map(percent, (*means, whole.precision, whole.recall)), *map(str, counts)]
            cells.append(f"{mean_of_known(score.count_error for score in scores):.2f}")
            return cells + ["-" if whole is self else f"{whole.threshold:.2f}"] * own_thresholds

        rows = [row(label, [score], score) for label, score in self.classes.items()]
        if len(rows) > 1:
            rows.append(row("all", list(self.classes.values()), self))
        header = ["class", *measures, "precision", "recall", "objects", "found", "false", "count error"]
        return header + ["threshold"] * own_thresholds, rows

    @property
    def mask_ap(self) -> float:
        """The mean over the classes with masks: COCO's own, or at IoU 0.5 under a VOC protocol."""
        return self._mean("mask_ap")

    @property
    def point_error(self) -> float:
        """The mean over the classes with points."""
        return self._mean("point_error")

    def _mean(self, measure: str) -> float:
        return mean_of_known(getattr(score, measure) for score in self.classes.values())

    def as_dict(self) -> dict[str, Any]:
        """The figures as JSON values, with None for NaN."""

        def pick(source: object, names: str) -> dict[str, Any]:
            return {name: or_none(getattr(source, name)) for name in names.split()}

        columns = "ap precision recall objects found false threshold count_error mask_ap mask_iou point_error"
        columns += " ap50 ap75" * (self.protocol == "coco")
        return {
            **pick(self, "protocol mean_ap mask_ap point_error"),
            "ap": {label: or_none(ap) for label, ap in self.ap.items()},
            **pick(self, "threshold precision recall split images held_out seen_in_training unseen_mean_ap"),
            "classes": {label: pick(score, columns) for label, score in self.classes.items()},
            "skipped": self.skipped,
        }


def mean_of_known(values: Iterable[float]) -> float:
    known = [value for value in values if not math.isnan(value)]
    return _ratio(sum(known), len(known))


def percent(fraction: float) -> str:
    return "-" if math.isnan(fraction) else f"{100 * fraction:.1f}"


def or_none(value: Any) -> Any:
    """`value`, or None for NaN, which JSON cannot hold."""
    return None if isinstance(value, float) and math.isnan(value) else value


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole else math.nan
