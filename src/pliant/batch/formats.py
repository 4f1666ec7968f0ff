"""Results as text that can be streamed, and read back as far as resuming needs."""

import csv
import io
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pliant.batch.searching import Result
from pliant.batch.sources import Source, location
from pliant.datasets import Dataset
from pliant.errors import DatasetError, OptionError
from pliant.io.storage import PathLike
from pliant.io.video import is_video

SUFFIXES = {".jsonl": "jsonl", ".ndjson": "jsonl", ".csv": "csv", ".json": "coco"}
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


class Entry(NamedTuple):
    """Some detections of one image or frame, as a file lists them: each one's confidence, x1 and y1."""

    image: str
    frame: int | None
    marks: list[tuple[float, ...]]


def as_record(result: Result) -> dict[str, Any]:
    """A result that has detections, as JSON values."""
    found = result.detections
    assert found is not None
    columns = {
        "label": found.labels,
        "box": np.round(found.boxes.astype(np.float64), 2),
        "confidence": np.array([float(f"{value:.7g}") for value in found.confidences]),
        "score": np.round(found.scores.astype(np.float64), 6),
        "component": found.components,
        "mirrored": found.mirrored,
        "deformation": found.deformations,
        "angle": np.round(found.angles.astype(np.float64), 2),
    }
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    when = {} if result.frame is None else {"frame": result.frame, "time": round(result.time or 0, 4)}
    return {
        "image": str(result.path),
        **when,
        "width": int(found.image_size[0]),
        "height": int(found.image_size[1]),
        "detections": [dict(zip(columns, row, strict=True)) for row in rows],
    }


class Format:
    """A header, whole lines for each result, and a footer."""

    name: str
    header = footer = ""
    line_for_each_image = False

    def text(self, record: dict[str, Any]) -> str:
        raise NotImplementedError

    def entries(self, lines: Iterator[str]) -> Iterator[Entry]:
        """Read what follows the header. Other text raises ValueError, TypeError or LookupError."""
        raise NotImplementedError

    def continue_after(self, entry: Entry) -> None:
        """Take note of an entry that a resumed file keeps."""


class JsonLines(Format):
    name = "JSON Lines"
    line_for_each_image = True

    def text(self, record: dict[str, Any]) -> str:
        return json.dumps(record) + "\n"

    def entries(self, lines: Iterator[str]) -> Iterator[Entry]:
        for record in map(json.loads, lines):
            marks = [tuple(map(float, (one["confidence"], *one["box"][:2]))) for one in record["detections"]]
            yield Entry(record["image"], record.get("frame"), marks)


class Csv(Format):
    name = "CSV"
    header = "image,label,x1,y1,x2,y2,confidence,score,component,mirrored,deformation,angle,frame,time\r\n"

    def text(self, record: dict[str, Any]) -> str:
        # Spreadsheets run a cell that starts like a formula.
        image = "./" * record["image"].startswith(_FORMULA_STARTS) + record["image"]
        lines = io.StringIO()
        for one in record["detections"]:
            label, box, *rest = one.values()
            label = "'" * label.startswith(_FORMULA_STARTS) + label
            csv.writer(lines).writerow([image, label, *box, *rest, record.get("frame"), record.get("time")])
        return lines.getvalue()

    def entries(self, lines: Iterator[str]) -> Iterator[Entry]:
        for row in csv.DictReader(lines, self.header.strip().split(",")):
            mark = tuple(float(row[column]) for column in ("confidence", "x1", "y1"))
            yield Entry(row["image"], int(row["frame"]) if row["frame"] else None, [mark])


class Coco(Format):
    """A JSON array with a detection on each line. Without `ids`, images and classes are numbered from 1."""

    name = "COCO results"
    header, footer = "[\n", "]\n"

    def __init__(self, classes: Sequence[str], sources: list[Source], ids: Dataset | None) -> None:
        self._started = False
        self._category_ids = {label: number for number, label in enumerate(classes, 1)}
        self._image_ids: dict[tuple[str, int | None], int | str] = {}
        if ids is None:
            return
        if not ids.category_ids:
            raise DatasetError(f"{ids.source}: is not COCO JSON, so it has no ids to keep")
        if unknown := [label for label in classes if label not in ids.category_ids]:
            raise DatasetError(f"{ids.source}: has no category {unknown[0]!r}; leave it out with --classes")
        self._category_ids = ids.category_ids
        known = {sample.path.resolve(): sample.image_id for sample in ids.samples}
        for source in sources:
            if is_video(source.path) or (image_id := known.get(source.path.resolve())) is None:
                raise DatasetError(f"{ids.source}: does not list {source.path}, so it has no id")
            self._image_ids[location(source.path), None] = image_id

    def text(self, record: dict[str, Any]) -> str:
        lines = []
        for one in record["detections"]:
            left, top, right, bottom = one["box"]
            line: dict[str, Any] = {
                "image_id": self._image_id(record["image"], record.get("frame")),
                "category_id": self._category_ids[one["label"]],
                "bbox": [left, top, round(right - left, 2), round(bottom - top, 2)],
                "score": one["confidence"],
                "file_name": record["image"],
                "label": one["label"],
                **{key: record[key] for key in ("frame", "time") if key in record},
            }
            lines.append(("," if self._started else " ") + json.dumps(line) + "\n")
            self._started = True
        return "".join(lines)

    def entries(self, lines: Iterator[str]) -> Iterator[Entry]:
        for line in lines:
            if line != self.footer:
                one = json.loads(line[1:])
                yield Entry(
                    one["file_name"], one.get("frame"), [tuple(map(float, (one["score"], *one["bbox"][:2])))]
                )

    def continue_after(self, entry: Entry) -> None:
        self._started = True
        self._image_id(entry.image, entry.frame)

    def _image_id(self, image: str, frame: int | None) -> int | str:
        return self._image_ids.setdefault((location(image), frame), len(self._image_ids) + 1)


def format_name(output: PathLike | None, name: str | None) -> str:
    """One of jsonl, csv and coco: as named, or else by the suffix of `output`."""
    if name is None and output is not None:
        if Path(output).suffix.lower() not in SUFFIXES:
            raise OptionError(f"{output}: the name must end in .jsonl, .csv or .json, or give --format")
        return SUFFIXES[Path(output).suffix.lower()]
    if name not in (None, *SUFFIXES.values()):
        raise OptionError(f"unknown format {name!r}: choose jsonl, csv or coco")
    return name or "jsonl"
