"""PASCAL VOC XML, one file for each image: official, labelImg, CVAT and Roboflow."""

from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

from pliant.datasets.landmarks import numbered, visible_points
from pliant.datasets.proposals import is_marked_voc
from pliant.datasets.records import Corners, Reading, Record, from_corners, stated_size, turned

FORMAT = "voc"


def read(file: Path, root: Element, reading: Reading) -> Iterator[Record]:
    record = Record(file, root.findtext("filename", "").strip(), sidecar=True, proposed=is_marked_voc(root))
    if (size := root.find("size")) is not None:
        record.size = stated_size(size.findtext("width"), size.findtext("height"))
    # Direct children only: a person's `part` boxes have a name and a bndbox too.
    objects = [
        {child.tag: child for child in item}
        for item in root.findall("object") or root.findall("objects/object")
    ]
    record.scored = bool(objects) and all("score" in item or "confidence" in item for item in objects)
    for index, item in enumerate(objects, 1):
        with record.entry(f"object {index}"):
            _add(record, item, reading)
    yield record


def _add(record: Record, item: dict[str, Element], reading: Reading) -> None:
    texts = {tag: (child.text or "").strip() for tag, child in item.items()}
    pose = "" if texts.get("pose", "").lower() == "unspecified" else texts.get("pose", "")
    corners, outline, points = box(item["bndbox"]), [], None
    for attribute in item.get("attributes", ()):  # CVAT's.
        if attribute.findtext("name") == "rotation":
            corners = turned(corners, attribute.findtext("value"))
    if polygon := [value.text for value in item.get("polygon", ()) if value.tag[1:].isdigit()]:
        outline = [polygon]
    if values := texts.get("keypoints", "").split():
        points = visible_points(values, names := numbered(len(values) // 3))
        reading.point_names.update(dict.fromkeys(names))
    record.add(corners, texts.get("name"), texts.items(), pose=pose, outline=outline, points=points)


def box(bndbox: Element) -> Corners:
    x1, y1, x2, y2 = from_corners(map(bndbox.findtext, ("xmin", "ymin", "xmax", "ymax")))
    if x1 >= x2 or y1 >= y2:  # A stray click is an empty box, not an object of one pixel.
        return x1, y1, x2, y2
    return x1 - 1, y1 - 1, x2, y2  # VOC counts from 1 and includes both ends.
