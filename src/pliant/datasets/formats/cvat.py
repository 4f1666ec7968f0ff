"""CVAT's own XML 1.1, for images and for video frames."""

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element

from pliant.datasets import records
from pliant.datasets.landmarks import attach
from pliant.datasets.masks import Raster, from_runs
from pliant.datasets.records import Reading, Record, flag, number, stated_size
from pliant.io.images import MAX_PIXELS

FORMAT = "cvat"


def read(file: Path, root: Element, reading: Reading) -> Iterator[Record]:
    for image in root.iterfind("image"):
        size = stated_size(image.get("width"), image.get("height"))
        shapes = [(shape, shape) for shape in image if shape.tag != "tag"]
        yield _filled(
            Record(file, image.get("name", ""), size=size), image.get("subset", ""), shapes, reading
        )
    frames = defaultdict(list)  # Frame numbers start again in each subset.
    for track in root.iterfind("track"):
        for shape in track:
            if not flag(shape.get("outside")):
                frames[track.get("subset", ""), int(shape.attrib["frame"])].append((shape, track))
    for (subset, frame), shapes in frames.items():
        yield _filled(Record(file, f"frame_{frame:06d}"), subset, shapes, reading)


def _filled(record: Record, subset: str, shapes: list[tuple[Element, Element]], reading: Reading) -> Record:
    """`shapes` come with the element that holds their label: themselves, or their track."""
    record.subset, record.splits = subset, {subset} - {"", "default"}
    for shape, owner in sorted(shapes, key=lambda pair: pair[0].tag in ("points", "skeleton")):
        label, group = owner.get("label", ""), owner.get("group_id", "0")
        with record.entry(f"a {shape.tag}"):
            if shape.tag == "skeleton":
                reading.point_names.update(
                    dict.fromkeys(part.attrib["label"] for part in shape.iter("points"))
                )
                shown = (part for part in shape.iter("points") if not flag(part.get("outside")))
                if points := {part.attrib["label"]: _points(part)[0] for part in shown}:
                    attach(record, points, group, label)
            elif shape.tag == "points":
                places = _points(shape)
                names = [f"{label} {index}" for index in range(len(places))] if places[1:] else [label]
                attach(record, dict(zip(names, places, strict=True)), group)
            else:
                _add(record, shape, label, None if group == "0" else group)
    return record


def _add(record: Record, shape: Element, label: str, group: str | None) -> None:
    outline: list[object] = []
    if shape.tag == "box":
        box = records.from_corners(map(shape.get, ("xtl", "ytl", "xbr", "ybr")))
        box = records.turned(box, shape.get("rotation"))
    elif shape.tag == "polygon":
        values = [value for point in _points(shape) for value in point]
        box, outline = records.from_points(values), [values]
    elif shape.tag == "ellipse":
        angle = math.radians(number(shape.get("rotation", 0)))
        box = records.from_ellipse(map(shape.get, ("cx", "cy", "rx", "ry")), angle)
    elif shape.tag == "mask":
        box = records.from_extent(map(shape.get, ("left", "top", "width", "height")))
        size = round(box[3] - box[1]), round(box[2] - box[0])
        if (runs := shape.get("rle")) and size[0] * size[1] <= MAX_PIXELS:
            outline = [Raster(partial(from_runs, list(map(int, runs.split(","))), size, "C"), box)]
    else:
        raise ValueError("it encloses no area")
    attributes = [(item.get("name", ""), item.text) for item in shape.iterfind("attribute")]
    record.add(box, label, attributes, outline=outline, group=group)


def _points(shape: Element) -> list[tuple[float, float]]:
    return [
        (number(x), number(y)) for x, y in (pair.split(",") for pair in shape.attrib["points"].split(";"))
    ]
