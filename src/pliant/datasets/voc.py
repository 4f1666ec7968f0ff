"""PASCAL VOC XML, one file for each image: official, labelImg, CVAT and Roboflow."""

from pathlib import Path
from xml.etree.ElementTree import Element

from pliant.datasets.proposals import is_marked_voc
from pliant.datasets.records import Corners, Reading, Record, flag, from_corners, stated_size

_CORNERS = ("xmin", "ymin", "xmax", "ymax")


def read_voc(file: Path, root: Element, reading: Reading) -> None:
    size = root.find("size")
    record = Record(file, root.findtext("filename", "").strip(), sidecar=True)
    record.proposed = is_marked_voc(root)
    if size is not None:
        record.size = stated_size(size.findtext("width"), size.findtext("height"))
    # Direct children only: a person's `part` boxes have a name and a bndbox too.
    for index, item in enumerate(root.findall("object") or root.findall("objects/object"), 1):
        with record.entry(f"object {index}"):
            pose = item.findtext("pose", "").strip()
            record.add(
                _box(item),
                item.findtext("name"),
                ignore=flag(item.findtext("difficult")) or flag(item.findtext("ignore")),
                truncated=flag(item.findtext("truncated")),
                pose="" if pose.lower() == "unspecified" else pose,
            )
    reading.records.append(record)


def _box(item: Element) -> Corners:
    box = item.find("bndbox")
    if box is None:
        raise ValueError("it has no <bndbox>")
    x1, y1, x2, y2 = from_corners(box.findtext(tag) for tag in _CORNERS)
    if x1 >= x2 or y1 >= y2:  # A stray click is an empty box, not an object of one pixel.
        return x1, y1, x2, y2
    return x1 - 1, y1 - 1, x2, y2  # VOC counts from 1 and includes both ends.
