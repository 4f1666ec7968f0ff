"""Results as text that can be streamed, and read back as far as recognising it needs."""

import csv
import io
import json
import math
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pliant.batch.coco_ids import CocoIds
from pliant.batch.searching import Result
from pliant.batch.sources import location
from pliant.detection.detections import Detections
from pliant.errors import OptionError
from pliant.io.tables import csv_text

SUFFIXES = {".jsonl": "jsonl", ".ndjson": "jsonl", ".csv": "csv", ".json": "coco"}


def as_record(result: Result) -> dict[str, Any]:
    """A result that has detections, as JSON values."""
    found = result.detections
    assert found is not None
    detections = list(map(_rounded, found.to_records()))
    if found.mask_grids is not None:
        for detection, mask in zip(detections, found.rles(), strict=True):
            detection["mask"] = mask
    when = {} if result.frame is None else {"frame": result.frame, "time": round(result.time or 0, 4)}
    return {
        "image": result.name,
        **when,
        "width": int(found.image_size[0]),
        "height": int(found.image_size[1]),
        "detections": detections,
    }


def _rounded(row: dict[str, Any]) -> dict[str, Any]:
    box = [round(row.pop(key), 2) for key in ("x1", "y1", "x2", "y2")]
    row["confidence"] = float(f"{row['confidence']:.7g}")
    row["score"], row["angle"] = round(row["score"], 6), round(row["angle"], 2)
    if "points" in row:
        row["points"] = [
            [round(x, 2), round(y, 2)] if math.isfinite(x + y) else None for x, y in row["points"]
        ]
    return {"label": row["label"], "box": box, **row}


class Format:
    """A header, whole lines for each result, and a footer. Every file starts with `opening`."""

    name: str
    opening: str
    footer = ""

    @property
    def settings(self) -> object:
        """What the text depends on, besides the results."""
        return self.name

    def header(self, found: Detections) -> str:
        return ""

    def text(self, record: dict[str, Any]) -> str:
        raise NotImplementedError

    def images(self, lines: Iterator[str]) -> Iterator[str]:
        """The images that a file lists. Other text raises ValueError, TypeError or LookupError."""
        raise NotImplementedError

    def kept(self, text: str) -> str:
        """Take note of an earlier result's text, and return it as a resumed file must hold it."""
        return text


class JsonLines(Format):
    name, opening = "JSON Lines", '{"image": '

    def text(self, record: dict[str, Any]) -> str:
        return json.dumps(record) + "\n"

    def images(self, lines: Iterator[str]) -> Iterator[str]:
        for record in map(json.loads, lines):
            if not all("deformation" in detection for detection in record["detections"]):
                raise ValueError
            yield record["image"]


class Csv(Format):
    name = "CSV"
    opening = "image,label,x1,y1,x2,y2,confidence,score,component,mirrored,deformation,angle,frame,time"

    def header(self, found: Detections) -> str:
        tracks, masks = found.track_ids is not None, found.mask_grids is not None
        return self.opening + ",track_id" * tracks + ",mask_area" * masks + "\r\n"

    def text(self, record: dict[str, Any]) -> str:
        lines = io.StringIO()
        for detection in record["detections"]:
            label, box, *rest = list(detection.values())[:8]
            when = record.get("frame"), record.get("time")
            more = (detection[key] for key in ("track_id", "mask_area") if key in detection)
            csv.writer(lines).writerow(
                [csv_text(record["image"], "./"), csv_text(label), *box, *rest, *when, *more]
            )
        return lines.getvalue()

    def images(self, lines: Iterator[str]) -> Iterator[str]:
        rows = csv.DictReader(lines)
        if set((rows.fieldnames or [])[self.opening.count(",") + 1 :]) - {"track_id", "mask_area"}:
            raise ValueError  # somebody has added columns
        return (row["image"] for row in rows)


class Coco(Format):
    """A JSON array with a detection on each line. Without `ids`, images and classes are numbered from 1."""

    name, opening, footer = "COCO results", "[\n", "]\n"

    def __init__(self, classes: Sequence[str], ids: CocoIds | None) -> None:
        self._started, self._last_id = False, 0
        self._category_ids = ids.categories if ids else {label: n for n, label in enumerate(classes, 1)}
        self._image_ids = ids.images if ids else None

    @property
    def settings(self) -> object:
        return self.name, self._category_ids, bool(self._image_ids)

    def header(self, found: Detections) -> str:
        return self.opening

    def text(self, record: dict[str, Any]) -> str:
        self._last_id += bool(record["detections"])
        image_id = self._image_ids[location(record["image"])] if self._image_ids else self._last_id
        lines = []
        for detection in record["detections"]:
            left, top, right, bottom = detection["box"]
            line: dict[str, Any] = {
                "image_id": image_id,
                "category_id": self._category_ids[detection["label"]],
                "bbox": [left, top, round(right - left, 2), round(bottom - top, 2)],
                "score": detection["confidence"],
                "file_name": record["image"],
                "label": detection["label"],
                **{key: record[key] for key in ("frame", "time") if key in record},
            }
            if "track_id" in detection:
                line["track_id"] = detection["track_id"]
            if "mask" in detection:
                line["segmentation"] = detection["mask"]
            if "points" in detection:
                line["keypoints"] = [v for xy in detection["points"] for v in ([*xy, 2] if xy else [0, 0, 0])]
            lines.append(self._separator() + json.dumps(line) + "\n")
        return "".join(lines)

    def images(self, lines: Iterator[str]) -> Iterator[str]:
        for line in lines:
            if line not in (self.opening, self.footer):
                detection = json.loads(line[1:])
                if not {"score", "bbox", "label"} <= set(detection):
                    raise ValueError
                yield detection["file_name"]

    def kept(self, text: str) -> str:
        if text and not self._image_ids:
            self._last_id = max(self._last_id, json.loads(text[1 : text.index("\n")])["image_id"])
        return text and self._separator() + text[1:]

    def _separator(self) -> str:
        separator, self._started = "," if self._started else " ", True
        return separator


def format_name(output: object, name: str | None) -> str:
    """One of jsonl, csv and coco: as named, or else by the suffix of an `output` file."""
    if name is None and isinstance(output, str | os.PathLike):
        if Path(output).suffix.lower() not in SUFFIXES:
            raise OptionError(f"{output}: the name must end in .jsonl, .csv or .json, or give --format")
        return SUFFIXES[Path(output).suffix.lower()]
    if name not in (None, *SUFFIXES.values()):
        raise OptionError(f"unknown format {name!r}: choose jsonl, csv or coco")
    return name or "jsonl"
