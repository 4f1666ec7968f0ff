"""What every reader produces: one record per image, still as the file states it."""

import math
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pliant.datasets.files import BadFile
from pliant.datasets.sample import DEFAULT_LABEL

Corners = tuple[float, float, float, float]
Points = dict[str, tuple[float, float]]
# What reading an entry of the wrong shape or type raises.
MALFORMED = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError)
FLAGS = {
    **dict.fromkeys(("ignore", "ignored", "difficult"), "ignore"),
    **dict.fromkeys(("iscrowd", "crowd", "isgroupof"), "crowd"),
    **dict.fromkeys(("truncated", "istruncated"), "truncated"),
}


class Mark(NamedTuple):
    """One labelled object. `outline` holds the pieces of its mask, as `masks.draw` takes them."""

    box: Corners
    label: str
    ignore: bool
    crowd: bool
    truncated: bool
    pose: str
    outline: tuple[Any, ...]
    points: Points


@dataclass(eq=False, slots=True)
class Record:
    """The annotation of one image.

    `name` is what the file calls the image. A `sidecar` is a file for one image, which is matched by its own
    name first. `frame` says what the numbers measure, where the tool is known: pixels of the upright image,
    pixels as stored (before EXIF orientation), or fractions of the upright image. `size` is the
    (width, height) that the file states, and `subset` the folder that the tool exports the image to.
    """

    source: Path
    name: str
    sidecar: bool = False
    frame: Literal["upright", "stored", "fractions"] | None = None
    size: tuple[float, float] | None = None
    subset: str = ""
    format: str = ""
    image_id: int | str | None = None
    category_ids: dict[str, int] | None = None  # Those of its file.
    image: Path | None = None
    splits: set[str] = field(default_factory=set)
    marks: list[Mark] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    copies: list["Record"] = field(default_factory=list)  # The same labels in other files.
    proposed: bool = False
    scored: bool = False  # Every box has a confidence, as in a trainer's predictions.
    implied: bool = False  # Background only for lack of a label file.
    incomplete: bool = False  # An object was dropped, so having no boxes does not make it background.
    groups: dict[tuple[str, object], int] = field(default_factory=dict)  # Places in `marks`.

    def add(
        self,
        box: Corners,
        label: object,
        attributes: Iterable[tuple[str, object]] = (),
        *,
        pose: str = "",
        outline: Sequence[Any] = (),
        points: Points | None = None,
        group: object = None,
    ) -> None:
        """Add an object, with the `FLAGS` among its `attributes`. Outlines of one label and `group` join."""
        label = int(label) if isinstance(label, float) and label.is_integer() else label
        name = ("" if label is None else clean_label(label)) or DEFAULT_LABEL
        place = len(self.marks) if group is None else self.groups.setdefault((name, group), len(self.marks))
        if place < len(self.marks) and (outline or self.marks[place].outline):
            first = self.marks[place]
            self.marks[place] = first._replace(
                box=from_points(first.box + box), outline=(*first.outline, *outline)
            )
            return
        flags = {_flag_named(key) for key, value in attributes if _flag_named(key) and flag(value)}
        states = bool(flags & {"ignore", "crowd"}), "crowd" in flags, "truncated" in flags
        self.marks.append(Mark(box, name, *states, pose, tuple(outline), points or {}))

    def drop(self, cause: str) -> None:
        self.faults.append(cause)
        self.incomplete = True

    @contextmanager
    def entry(self, where: str) -> Iterator[None]:
        """Read one object; if it is malformed, name it and go on."""
        try:
            yield
        except MALFORMED as error:
            self.drop(f"{where} skipped: {cause_of(error)}")


@dataclass
class Reading:
    """All that the label files of a folder hold, or the one file that the user `named`."""

    named: bool = False
    records: list[Record] = field(default_factory=list)
    faults: list[tuple[Path, str]] = field(default_factory=list)
    notes: list[tuple[Path, str]] = field(default_factory=list)
    damaged: list[BadFile] = field(default_factory=list)
    passed_over: list[BadFile] = field(default_factory=list)
    listed: dict[Path, set[str]] = field(default_factory=dict)  # The splits of the images that YAMLs name.
    whole_lists: dict[Path, Path] = field(default_factory=dict)  # By folder: YAMLs that name all they mean.
    mask_files: dict[Path, list[Path]] = field(default_factory=dict)  # By image.
    point_names: dict[str, None] = field(default_factory=dict)  # In the order that the files declare.
    flip_indices: list[int] = field(default_factory=list)


def clean_label(label: object) -> str:
    """One spelling for labels that look the same."""
    return unicodedata.normalize("NFC", " ".join(str(label).split()))


def cause_of(error: Exception) -> str:
    return f"it has no {error}" if isinstance(error, KeyError) else str(error)


def number(value: Any) -> float:
    """A finite number, from a number or from text."""
    try:
        if math.isfinite(result := float(value)):
            return result
    except (TypeError, ValueError):
        if value is None or not str(value).strip():
            raise ValueError("a coordinate is missing") from None
    raise ValueError(f"{str(value)[:40]!r} is not a number")


def flag(value: object) -> bool:
    return str(value).strip().lower() in ("1", "1.0", "true", "yes", "y", "x")


@lru_cache(maxsize=256)
def _flag_named(key: str) -> str | None:
    return FLAGS.get(key.lower().replace("_", ""))


def has_keys(value: Any, *keys: str) -> bool:
    return isinstance(value, dict) and all(key in value for key in keys)


def stated_size(width: object, height: object) -> tuple[float, float] | None:
    """The image size that a file states, unless it is absent or 0, which tools write when they don't know."""
    try:
        size = number(width), number(height)
    except ValueError:
        return None
    return size if min(size) > 0 else None


def from_corners(values: Iterable[Any]) -> Corners:
    numbers = tuple(map(number, values))
    if len(numbers) != 4:
        raise ValueError(f"a box has 4 numbers, not {len(numbers)}")
    return numbers


def from_extent(values: Iterable[Any]) -> Corners:
    """The box with this left, top, width and height."""
    x, y, width, height = from_corners(values)
    return x, y, x + width, y + height


def from_centre(values: Iterable[Any], angle: float = 0) -> Corners:
    """The upright box around a rectangle with this centre, width and height, turned by `angle` radians."""
    x, y, width, height = from_corners(values)
    cos, sin = abs(math.cos(angle)), abs(math.sin(angle))
    dx, dy = (width * cos + height * sin) / 2, (width * sin + height * cos) / 2
    return x - dx, y - dy, x + dx, y + dy


def turned(box: Corners, degrees: object) -> Corners:
    """The upright box around `box` turned about its centre. CVAT writes it unturned, beside the angle."""
    if not (degrees and (angle := math.radians(number(degrees)))):
        return box
    x1, y1, x2, y2 = box
    return from_centre(((x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1), angle)


def from_ellipse(values: Iterable[Any], angle: float = 0) -> Corners:
    """The upright box around an ellipse with this centre and these radii, turned by `angle` radians."""
    x, y, rx, ry = from_corners(values)
    cos, sin = math.cos(angle), math.sin(angle)
    return from_centre((x, y, 2 * math.hypot(rx * cos, ry * sin), 2 * math.hypot(rx * sin, ry * cos)))


def from_points(values: Sequence[Any]) -> Corners:
    """The box around x, y, x, y, ..."""
    if not values or len(values) % 2:
        raise ValueError("its points are not pairs of x and y")
    xs, ys = list(map(number, values[::2])), list(map(number, values[1::2]))
    return min(xs), min(ys), max(xs), max(ys)
