"""CVAT's own XML 1.1, for images and for video frames."""

import math
from pathlib import Path
from xml.etree.ElementTree import Element

from pliant.datasets.records import (
    Corners,
    Reading,
    Record,
    flag,
    from_centre,
    from_corners,
    from_ellipse,
    from_extent,
    from_points,
    number,
    stated_size,
)


def read_cvat(file: Path, root: Element, reading: Reading) -> None:
    for image in root.iterfind("image"):
        record = Record(
            file, image.get("name", ""), size=stated_size(image.get("width"), image.get("height"))
        )
        if (subset := image.get("subset", "default")) not in ("", "default"):
            record.splits.add(subset)
        for shape in image:
            if shape.tag != "tag":
                _add(record, shape, shape.get("label"))
        reading.records.append(record)

    frames: dict[int, Record] = {}
    for track in root.iterfind("track"):
        for shape in track:
            if not flag(shape.get("outside")):
                frame = int(shape.attrib["frame"])
                _add(frames.setdefault(frame, Record(file, f"frame_{frame:06d}")), shape, track.get("label"))
    reading.records.extend(frames.values())


def _add(record: Record, shape: Element, label: str | None) -> None:
    with record.entry(f"a {shape.tag}"):
        flags = {item.get("name", "").lower() for item in shape.findall("attribute") if flag(item.text)}
        record.add(
            _box(shape),
            label,
            ignore=bool(flags & {"difficult", "ignore"}),
            crowd=bool(flags & {"iscrowd", "is_crowd", "crowd"}),
            truncated="truncated" in flags,
        )


def _box(shape: Element) -> Corners:
    angle = math.radians(number(shape.get("rotation", 0)))
    if shape.tag == "box":
        x1, y1, x2, y2 = box = from_corners(shape.get(name) for name in ("xtl", "ytl", "xbr", "ybr"))
        return from_centre(((x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1), angle) if angle else box
    if shape.tag == "polygon":
        values = shape.attrib["points"].replace(";", ",").split(",")
        return from_points(values[::2], values[1::2])
    if shape.tag == "ellipse":
        return from_ellipse((shape.get(name) for name in ("cx", "cy", "rx", "ry")), angle)
    if shape.tag == "mask":
        return from_extent(shape.get(name) for name in ("left", "top", "width", "height"))
    raise ValueError("it encloses no area")
