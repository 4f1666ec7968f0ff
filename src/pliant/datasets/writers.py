"""Label files for one image, as labelling tools and `load_dataset` read them."""

import re
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from pliant.arrays import Array
from pliant.boxes import centres, sides
from pliant.errors import DatasetError
from pliant.storage import PathLike, atomic

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff]")


def write_voc(
    path: PathLike, image: PathLike, size: tuple[int, int], boxes: Array, labels: Sequence[str]
) -> None:
    """Write VOC XML for `image`, whose upright (width, height) is `size`. Corners become whole pixels."""

    def add(parent: ElementTree.Element, **children: object) -> None:
        for tag, value in children.items():
            ElementTree.SubElement(parent, tag).text = _NOT_IN_XML.sub("\ufffd", str(value))

    root = ElementTree.Element("annotation")
    add(root, folder=Path(image).absolute().parent.name, filename=Path(image).name)
    add(ElementTree.SubElement(root, "size"), width=size[0], height=size[1], depth=3)
    for (left, top, right, bottom), label in zip(np.rint(boxes).astype(int).tolist(), labels, strict=True):
        item = ElementTree.SubElement(root, "object")
        add(item, name=label, pose="Unspecified", truncated=0, difficult=0)
        # VOC counts from 1 and includes both ends.
        add(ElementTree.SubElement(item, "bndbox"), xmin=left + 1, ymin=top + 1, xmax=right, ymax=bottom)
    ElementTree.indent(root)
    with atomic(path) as draft:
        ElementTree.ElementTree(root).write(draft, "utf-8")


def write_yolo(path: PathLike, size: tuple[int, int], boxes: Array, class_ids: Sequence[int]) -> None:
    """Write one `class cx cy w h` line for each box, in fractions of the (width, height) `size`."""
    rows = np.hstack([centres(boxes) / size, sides(boxes) / size])
    lines = (
        f"{class_id} {x:.6f} {y:.6f} {width:.6f} {height:.6f}\n"
        for class_id, (x, y, width, height) in zip(class_ids, rows, strict=True)
    )
    with atomic(path) as draft:
        draft.write_text("".join(lines))


def extend_class_list(path: PathLike, classes: Sequence[str]) -> dict[str, int]:
    """YOLO's ids for `classes`. Those in the `classes.txt` at `path` keep theirs; the others are appended."""
    file = Path(path)
    try:
        lines = file.read_text("utf-8-sig").splitlines() if file.exists() else []
    except (OSError, UnicodeError) as error:
        raise DatasetError(f"{path}: cannot read the class names: {error}") from error
    names = [line.strip() for line in lines if line.strip()]
    one_line = {label: " ".join(label.splitlines()).strip() for label in classes}
    if missing := [name for name in one_line.values() if name not in names]:
        names += missing
        with atomic(path) as draft:
            draft.write_text("".join(f"{name}\n" for name in names), "utf-8")
    return {label: names.index(name) for label, name in one_line.items()}
