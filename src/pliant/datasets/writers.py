"""Label files for one image, as labelling tools and `load_dataset` read them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from pliant.datasets.files import BadFile, read_lines
from pliant.datasets.proposals import PROPOSAL_DECIMALS, mark_voc, mark_yolo
from pliant.datasets.yolo import is_name_file, read_config
from pliant.io.storage import PathLike, atomic
from pliant.numerics.arrays import Array
from pliant.numerics.boxes import centres, sides

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff]")


def write_voc(
    path: PathLike,
    image: PathLike,
    size: tuple[int, int],
    boxes: Array,
    labels: Sequence[str],
    *,
    proposed: bool = False,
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
    if proposed:
        mark_voc(root)
    ElementTree.indent(root)
    with atomic(path) as draft:
        ElementTree.ElementTree(root).write(draft, "utf-8")


def write_yolo(
    path: PathLike, size: tuple[int, int], boxes: Array, class_ids: Sequence[int], *, proposed: bool = False
) -> None:
    """Write one `class cx cy w h` line for each box, in fractions of the (width, height) `size`."""
    rows = np.hstack([centres(boxes) / size, sides(boxes) / size])
    decimals = PROPOSAL_DECIMALS if proposed else 6
    text = "".join(
        f"{class_id} {' '.join(f'{value:.{decimals}f}' for value in row)}\n"
        for class_id, row in zip(class_ids, rows, strict=True)
    )
    if proposed:
        mark_yolo(Path(path), text)
    with atomic(path) as draft:
        draft.write_text(text)


def yolo_names(folder: PathLike) -> dict[int, str]:
    """The classes that YOLO label files in `folder` go by: from a list or a YAML file in it or just above."""
    folder = Path(folder).absolute()
    # Usual layouts are set/train, set/train/labels and set/labels/train.
    depth = 2 if "labels" in (name.lower() for name in folder.parts[-2:]) else 1
    for place in (folder, *folder.parents[:depth]):
        for file in sorted(place.glob("*.y*ml")):
            with suppress(BadFile, ValueError):
                names = read_config(file).get("names") or []
                pairs = names.items() if isinstance(names, dict) else enumerate(names)
                if numbered := {int(number): str(name) for number, name in pairs}:
                    return numbered
        for file in sorted(filter(is_name_file, place.glob("*"))):
            with suppress(BadFile):
                return dict(enumerate(read_lines(file)))
    return {}


def write_class_list(path: PathLike, names: dict[int, str]) -> None:
    """Write YOLO's `classes.txt`, in which a name's line is its id."""
    lines = (" ".join(names.get(number, str(number)).splitlines()) for number in range(max(names) + 1))
    with atomic(path) as draft:
        draft.write_text("".join(f"{line}\n" for line in lines), "utf-8")
