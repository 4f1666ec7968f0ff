"""What every reader produces: one record per image, still as the file states it."""

import math
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pliant.datasets.sample import DEFAULT_LABEL

Corners = tuple[float, float, float, float]
# What reading an entry of the wrong shape or type raises.
MALFORMED = (ValueError, TypeError, LookupError, AttributeError, OverflowError)


class Mark(NamedTuple):
    """One labelled object."""

    box: Corners
    label: str
    ignore: bool
    crowd: bool
    truncated: bool
    pose: str


@dataclass(eq=False)
class Record:
    """The annotation of one image.

    `name` is what the file calls the image. A `sidecar` is a file for one image, which is matched by its own
    name first. `frame` says what the numbers measure: pixels of the upright image, pixels as stored (before
    EXIF orientation), or fractions of the upright image. `size` is the (width, height) that the file states.
    """

    source: Path
    name: str
    sidecar: bool = False
    frame: Literal["upright", "stored", "fractions"] = "upright"
    size: tuple[float, float] | None = None
    image_id: int | str | None = None
    category_ids: dict[str, int] | None = None  # Those of its file.
    image: Path | None = None
    splits: set[str] = field(default_factory=set)
    borrowed_splits: set[str] = field(default_factory=set)  # From a copy in another format.
    marks: list[Mark] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    proposed: bool = False
    incomplete: bool = False  # An object was dropped, so having no boxes does not make it background.

    def add(
        self,
        box: Corners,
        label: object,
        *,
        ignore: bool = False,
        crowd: bool = False,
        truncated: bool = False,
        pose: str = "",
    ) -> None:
        name = "" if label is None else clean_label(label)
        self.marks.append(Mark(box, name or DEFAULT_LABEL, ignore or crowd, crowd, truncated, pose))

    def drop(self, cause: str) -> None:
        self.faults.append(cause)
        self.incomplete = True

    @contextmanager
    def entry(self, where: str) -> Iterator[None]:
        """Read one object; if it is malformed, name it and go on."""
        try:
            yield
        except MALFORMED as error:
            self.drop(f"{where} skipped: {describe(error)}")


@dataclass
class Reading:
    """All that the files of one format hold."""

    format: str
    records: list[Record] = field(default_factory=list)
    faults: list[tuple[Path, str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # Logged only if this format is the one that is used.


def clean_label(label: object) -> str:
    """One spelling for labels that look the same."""
    return unicodedata.normalize("NFC", " ".join(str(label).split()))


def describe(error: Exception) -> str:
    return f"it has no {error}" if isinstance(error, KeyError) else str(error)


def number(value: Any) -> float:
    """A finite number, from a number or from text."""
    if value is None or (isinstance(value, str) and not value.strip()):
        raise ValueError("a coordinate is missing")
    try:
        result = float(value)
    except (TypeError, ValueError):
        result = math.nan
    if not math.isfinite(result):
        raise ValueError(f"{str(value)[:40]!r} is not a number")
    return result


def flag(value: object) -> bool:
    return str(value).strip().lower() in ("1", "1.0", "true", "yes", "y", "x")


def stated_size(width: object, height: object) -> tuple[float, float] | None:
    """The image size that a file states, unless it is absent or 0, which tools write when they don't know."""
    try:
        size = number(width), number(height)
    except ValueError:
        return None
    return size if min(size) > 0 else None


def from_corners(values: Iterable[Any]) -> Corners:
    x1, y1, x2, y2 = _four(values)
    return x1, y1, x2, y2


def from_extent(values: Iterable[Any]) -> Corners:
    """The box with this left, top, width and height."""
    x, y, width, height = _four(values)
    return x, y, x + width, y + height


def from_centre(values: Iterable[Any], angle: float = 0) -> Corners:
    """The upright box around a rectangle with this centre, width and height, turned by `angle` radians."""
    x, y, width, height = _four(values)
    cos, sin = abs(math.cos(angle)), abs(math.sin(angle))
    dx, dy = (width * cos + height * sin) / 2, (width * sin + height * cos) / 2
    return x - dx, y - dy, x + dx, y + dy


def from_ellipse(values: Iterable[Any], angle: float = 0) -> Corners:
    """The upright box around an ellipse with this centre and these radii, turned by `angle` radians."""
    x, y, rx, ry = _four(values)
    cos, sin = math.cos(angle), math.sin(angle)
    return from_centre((x, y, 2 * math.hypot(rx * cos, ry * sin), 2 * math.hypot(rx * sin, ry * cos)))


def from_points(xs: Sequence[Any], ys: Sequence[Any]) -> Corners:
    if not xs or len(xs) != len(ys):
        raise ValueError("its points are not pairs of x and y")
    xs, ys = [number(x) for x in xs], [number(y) for y in ys]
    return min(xs), min(ys), max(xs), max(ys)


def _four(values: Iterable[Any]) -> list[float]:
    numbers = [number(value) for value in values]
    if len(numbers) != 4:
        raise ValueError(f"a box has 4 numbers, not {len(numbers)}")
    return numbers
