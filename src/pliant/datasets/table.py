"""CSV and TSV, one row for each box, understood by the names of the columns."""

import csv
import io
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from pliant.datasets import columns
from pliant.datasets.columns import plain
from pliant.datasets.files import BadFile, OtherFile, read_text
from pliant.datasets.numerals import decimal_mark, with_decimal_point
from pliant.datasets.records import (
    Corners,
    Reading,
    Record,
    flag,
    from_centre,
    from_corners,
    from_extent,
    from_points,
    stated_size,
)

_HEADER_WITHIN = 50
_MOST_COLUMNS = 1000
_EXTENT = ("w width", "h height")
# Each way of writing a box, with the names that its columns go by.
_LAYOUTS: list[tuple[Callable[[list[str]], Corners], tuple[str, ...]]] = [
    (lambda values: from_points(values[::2], values[1::2]), ("x1", "y1", "x2", "y2", "x3", "y3", "x4", "y4")),
    (
        from_corners,
        ("xmin minx left xtl", "ymin miny top ytl", "xmax maxx right xbr", "ymax maxy bottom ybr"),
    ),
    (from_corners, ("x0", "y0", "x1", "y1")),
    (from_corners, ("x1", "y1", "x2", "y2")),
    (
        from_centre,
        ("cx xc xcenter xcentre centerx centrex", "cy yc ycenter ycentre centery centrey", *_EXTENT),
    ),
    (from_extent, ("x xmin minx left x1", "y ymin miny top y1", *_EXTENT)),
]
_NOTHING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-")
_Rows = list[tuple[int, list[str]]]


@dataclass
class _Header:
    names: list[str]
    image: int
    box: list[int]
    to_box: Callable[[list[str]], Corners]

    def find(self, options: Iterable[str]) -> int | None:
        return _find([plain(name) for name in self.names], options, taken=[self.image, *self.box])


def read_table(file: Path, reading: Reading, *, named: bool) -> None:
    """Read one table. Unless the user `named` it, a table of detections is not taken for labels."""
    header, rows, separator = _parse(file)
    if not rows:
        raise OtherFile(file, "has a header, but no rows")
    if not named and _holds_detections(header, rows):
        raise OtherFile(
            file, "has scores, so it holds detections; name the file itself to use them as labels"
        )
    width, height = (header.find((f"image{side}", f"img{side}", side)) for side in ("width", "height"))
    split = header.find(columns.SPLIT_COLUMNS)
    flags = [
        (at, columns.FLAG_COLUMNS[plain(name)])
        for at, name in enumerate(header.names)
        if plain(name) in columns.FLAG_COLUMNS
    ]
    label = _label_column(file, header, rows, {split, *(at for at, _ in flags)}, reading)

    numeric = [at for at in (*header.box, width, height) if at is not None]
    try:
        mark = decimal_mark((cells[at] for _, cells in rows for at in numeric), separator)
    except ValueError as error:
        raise BadFile(file, str(error)) from None

    records: dict[str, Record] = {}
    for line, cells in rows:
        name, values = cells[header.image], [cells[at] for at in header.box]
        blank = all(value.lower() in _NOTHING for value in values)
        if not name:
            if not blank:
                reading.faults.append((file, f"line {line} skipped: it names no image"))
            continue
        if name not in records:
            records[name] = Record(file, name)
        record = records[name]
        if split is not None and cells[split]:
            record.splits.add(cells[split].lower())
        with record.entry(f"line {line}"):
            if any(cells[len(header.names) :]):
                raise ValueError("it has more cells than the header")
            if width is not None and height is not None:
                record.size = stated_size(*(with_decimal_point(cells[at], mark) for at in (width, height)))
            text = None if label is None else cells[label]
            if blank and (text or "").lower() in (*_NOTHING, "background", "negative"):
                continue
            raised = {kind for at, kind in flags if flag(cells[at])}
            record.add(
                header.to_box([with_decimal_point(value, mark) for value in values]),
                text,
                ignore="ignore" in raised,
                crowd="crowd" in raised,
                truncated="truncated" in raised,
            )

    corners = [value for record in records.values() for box, *_ in record.marks for value in box]
    if corners and max(corners) <= 1.5:
        for record in records.values():
            record.frame = "fractions"
    reading.records.extend(records.values())


def _parse(file: Path) -> tuple[_Header, _Rows, str]:
    """The separator is the one under which some early row is a header; rows above it are a title."""
    text = read_text(file)
    for separator in ",;\t| ":
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
        header = None
        try:
            header = next(filter(None, map(_as_header, islice(reader, _HEADER_WITHIN))), None)
            if header is None:
                continue
            rows = []
            for row in reader:
                cells = [cell.strip() for cell in row] + [""] * (len(header.names) - len(row))
                if any(cells) and cells != header.names:  # Joined files repeat their header.
                    rows.append((reader.line_num, cells))
            return header, rows, separator
        except csv.Error as error:
            if header is not None:
                raise BadFile(file, f"line {reader.line_num}: {error}") from error
    raise OtherFile(
        file,
        "no header row names the image and box columns, such as filename,label,xmin,ymin,xmax,ymax "
        f"or image,label,x,y,width,height; it begins {text.strip().partition(chr(10))[0].strip()[:80]!r}",
    )


def _as_header(row: list[str]) -> _Header | None:
    if not 5 <= len(row) <= _MOST_COLUMNS:
        return None
    names = [plain(name) for name in row]
    image = _find(names, (*columns.IMAGE_COLUMNS, "name", "id"))
    if image is None:
        return None
    # `bbox_width` is the box's, even beside a `width` that is the image's.
    prefixed = [name if "box" in cell.lower() else "" for name, cell in zip(names, row, strict=True)]
    # In width,height,x,y,width,height the first pair is the image's.
    last = ["" if name in names[at + 1 :] else name for at, name in enumerate(names)]
    for to_box, options in _LAYOUTS:
        if to_box is from_extent and {"xmax", "ymax", "x2", "y2"}.intersection(names):
            break  # A corner column is missing; the image's width is no substitute.
        for spelled in (prefixed, last):
            box = [at for option in options if (at := _find(spelled, option.split())) is not None]
            if len(box) == len(options):
                return _Header([name.strip() for name in row], image, box, to_box)
    return None


def _find(names: list[str], options: Iterable[str], taken: Iterable[int] = ()) -> int | None:
    return next(
        (at for one in options for at, name in enumerate(names) if name == one and at not in taken), None
    )


def _label_column(
    file: Path, header: _Header, rows: _Rows, taken: set[int | None], reading: Reading
) -> int | None:
    free = {name: at for at, name in enumerate(header.names) if at not in {header.image, *header.box, *taken}}
    wordy = [
        name
        for name, at in free.items()
        if plain(name) not in columns.IMAGE_COLUMNS
        and any(cells[at].lower() not in _NOTHING and re.search(r"[^\W\d]", cells[at]) for _, cells in rows)
    ]
    name = columns.label_column(file, list(free), wordy, reading)
    return None if name is None else free[name]


def _holds_detections(header: _Header, rows: _Rows) -> bool:
    score = header.find(columns.SCORE_COLUMNS)  # Open Images gives its labels a confidence of 1.
    return score is not None and any(cells[score] not in ("", "1", "1.0") for _, cells in rows)
