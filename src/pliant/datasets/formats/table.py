"""CSV and TSV, one row for each box, understood by the names of the columns."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from pliant.datasets import records
from pliant.datasets.files import BadFile, OtherFile
from pliant.datasets.formats.columns import IMAGE_COLUMNS, label_column, plain
from pliant.datasets.formats.numerals import decimal_mark, with_decimal_point
from pliant.datasets.records import FLAGS, Corners, Reading, Record, from_corners, from_extent, stated_size
from pliant.io.images import is_image_name

FORMAT = "csv"
MAX_TITLE_ROWS = 50
MAX_COLUMNS = 1000
# Tables without a header, by where their numbers are: RetinaNet's, and TensorFlow's.
_HEADERLESS = {
    "-0000-": "file x1 y1 x2 y2 label",
    "--0000": "file label x1 y1 x2 y2",
    "-0000": "file x1 y1 x2 y2",
    "-00-0000": "file width height label x1 y1 x2 y2",
}
_VOTT_HEADER = '"image","xmin","ymin","xmax","ymax","label"'
_EXTENT = ("w width", "h height")
# Each way of writing a box, with the names that its columns go by.
_LAYOUTS: list[tuple[Callable[[list[str]], Corners], tuple[str, ...]]] = [
    (records.from_points, ("x1", "y1", "x2", "y2", "x3", "y3", "x4", "y4")),
    (
        from_corners,
        ("xmin minx left xtl", "ymin miny top ytl", "xmax maxx right xbr", "ymax maxy bottom ybr"),
    ),
    (from_corners, ("x0", "y0", "x1", "y1")),
    (from_corners, ("x1", "y1", "x2", "y2")),
    (
        records.from_centre,
        ("cx xc xcenter xcentre centerx centrex", "cy yc ycenter ycentre centery centrey", *_EXTENT),
    ),
    (from_extent, ("x xmin minx left x1", "y ymin miny top y1", *_EXTENT)),
]
_NOTHING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-")
_Rows = list[tuple[int, list[str]]]


@dataclass
class _Columns:
    names: list[str]
    image: int
    box: list[int]
    to_box: Callable[[list[str]], Corners]
    written: bool = True

    def find(self, options: Iterable[str]) -> int | None:
        return _find(
            ["" if at in (self.image, *self.box) else plain(n) for at, n in enumerate(self.names)], options
        )


def read(file: Path, text: str, reading: Reading) -> Iterable[Record]:
    """Unless the user named it, a table of detections is not taken for labels."""
    header, rows, separator = _parse(file, text)
    if not rows:
        raise OtherFile(file, "has a header, but no rows")
    score = header.find(("score", "confidence", "conf"))  # Open Images gives its labels a confidence of 1.
    if not reading.named and score is not None and any(row[score] not in ("", "1", "1.0") for _, row in rows):
        raise OtherFile(file, "has scores, so it holds detections; name the file to use them as labels")
    width, height = (header.find((f"image{side}", f"img{side}", side)) for side in ("width", "height"))
    split = header.find(("split", "subset", "set", "partition"))
    flags = {at: plain(name) for at, name in enumerate(header.names) if plain(name) in FLAGS}
    label = _label_column(file, header, rows, {split, *flags}, reading)

    numeric = [at for at in (*header.box, width, height) if at is not None]
    mark = decimal_mark((cells[at] for _, cells in rows for at in numeric), separator)
    # VoTT shows the pixels as they are stored, whatever the EXIF orientation.
    by_vott = ",".join(header.names) == _VOTT_HEADER.replace('"', "") and (
        file.stem.endswith("-export") or text.startswith(_VOTT_HEADER)
    )
    angle = header.find(("rotation", "angle", "theta"))
    if angle is not None and score is None and any(re.search("[1-9]", cells[angle]) for _, cells in rows):
        cause = "is not applied; give turned boxes by their corners, as x1,y1 to x4,y4"
        reading.faults.append((file, f"the column {header.names[angle]!r} {cause}"))

    images: dict[str, Record] = {}
    for line, cells in rows:
        name, values = cells[header.image], [cells[at] for at in header.box]
        blank = all(value.lower() in _NOTHING for value in values)
        if not name:
            if not blank:
                reading.faults.append((file, f"line {line} skipped: it names no image"))
            continue
        if name not in images:
            images[name] = Record(file, name, frame="stored" if by_vott else None)
        record = images[name]
        if split is not None and cells[split]:
            record.splits.add(unicodedata.normalize("NFKC", cells[split]).lower())
        with record.entry(f"line {line}"):
            if any(cells[len(header.names) :]):
                raise ValueError("it has more cells than the header")
            if width is not None and height is not None:
                record.size = stated_size(*(with_decimal_point(cells[at], mark) for at in (width, height)))
            own = None if label is None else cells[label]
            if not blank or (own or "").lower() not in (*_NOTHING, "background", "negative"):
                box = header.to_box([with_decimal_point(value, mark) for value in values])
                record.add(box, own, [(flag, cells[at]) for at, flag in flags.items()])

    boxes = [mark.box for record in images.values() for mark in record.marks]
    for record in images.values() if boxes and max(map(max, boxes)) <= 1.5 else ():
        record.frame = "fractions"
    if not header.written and any(x2 < x1 or y2 < y1 for x1, y1, x2, y2 in boxes):
        raise BadFile(file, "has no header row, and its numbers are not all x1, y1, x2, y2; name the columns")
    return images.values()


def _parse(file: Path, text: str) -> tuple[_Columns, _Rows, str]:
    """The separator is the one under which some early row is a header; rows above it are a title."""
    for separator in ",;\t| ":
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
        rows: _Rows = []
        header = None
        try:
            for row in reader:
                rows.append((reader.line_num, [cell.strip() for cell in row]))
                if header is None and (header := _as_header(rows[-1][1])):
                    rows.clear()
                elif header is None and len(rows) > MAX_TITLE_ROWS and not (header := _implied_header(rows)):
                    break
        except csv.Error as error:
            if header is not None:
                raise BadFile(file, f"line {reader.line_num}: {error}") from error
        if header := header or _implied_header(rows):
            while not header.written and not is_image_name("".join(rows[0][1][:1])):
                del rows[0]
            # Joined files repeat their header.
            kept = [(line, cells) for line, cells in rows if any(cells) and cells != header.names]
            padded = [(line, cells + [""] * (len(header.names) - len(cells))) for line, cells in kept]
            return header, padded, separator
    raise OtherFile(
        file,
        "no header row names the image and box columns, such as filename,label,xmin,ymin,xmax,ymax "
        f"or image,label,x,y,width,height; it begins {text.strip().partition(chr(10))[0].strip()[:80]!r}",
    )


def _implied_header(rows: _Rows) -> _Columns | None:
    """That of a table with none. A row above that fills as many cells is a header that is not understood."""
    above = 0
    full = max((len(list(filter(None, cells))) for _, cells in rows), default=0)
    for _, cells in rows[: MAX_TITLE_ROWS + 1]:
        layout = "".join("0" if re.fullmatch(r"[-+]?\d[-+\d.,eE]*", cell) else "-" for cell in cells if cell)
        if not (cells and is_image_name(cells[0])):
            above = max(above, len(layout))
        elif above < len(layout) == full and (header := _as_header(_HEADERLESS.get(layout, "").split())):
            return replace(header, written=False)
    return None


def _as_header(row: list[str]) -> _Columns | None:
    if not 5 <= len(row) <= MAX_COLUMNS:
        return None
    names = [plain(name) for name in row]
    image = _find(names, (*IMAGE_COLUMNS, "name", "id"))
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
                return _Columns([name.strip() for name in row], image, box, to_box)
    return None


def _find(names: list[str], options: Iterable[str]) -> int | None:
    return next((names.index(key) for key in options if key in names), None)


def _label_column(
    file: Path, header: _Columns, rows: _Rows, taken: set[int | None], reading: Reading
) -> int | None:
    free = {name: at for at, name in enumerate(header.names) if at not in {header.image, *header.box, *taken}}
    wordy = [
        name
        for name, at in free.items()
        if plain(name) not in IMAGE_COLUMNS
        and any(cells[at].lower() not in _NOTHING and re.search(r"[^\W\d]", cells[at]) for _, cells in rows)
    ]
    name = label_column(file, list(free), wordy, reading)
    return None if name is None else free[name]
