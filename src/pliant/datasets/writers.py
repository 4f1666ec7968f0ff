"""Label files for one image, as labelling tools and `load_dataset` read them."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from pliant.datasets.landmarks import with_visibility
from pliant.datasets.masks import trace
from pliant.datasets.proposals import PROPOSAL_DECIMALS, mark_voc, mark_yolo
from pliant.io.writing import PathLike, atomic
from pliant.numerics.arrays import Array
from pliant.numerics.boxes import centres, sides

NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff]")


def write_voc(
    path: PathLike,
    image: PathLike,
    size: tuple[int, int],
    boxes: Array,
    labels: Sequence[str],
    *,
    masks: Iterable[Array] | None = None,
    points: Array | None = None,
    proposed: bool = False,
) -> None:
    """Write VOC XML for `image`, whose upright (width, height) is `size`. Corners become whole pixels."""

    def add(parent: ElementTree.Element, **children: object) -> None:
        for tag, value in children.items():
            ElementTree.SubElement(parent, tag).text = NOT_IN_XML.sub("\ufffd", str(value))

    root = ElementTree.Element("annotation")
    add(root, folder=Path(image).absolute().parent.name, filename=Path(image).name)
    add(ElementTree.SubElement(root, "size"), width=size[0], height=size[1], depth=3)
    polygons = [] if masks is None else list(map(trace, masks))
    for index, (left, top, right, bottom) in enumerate(np.rint(boxes).astype(int).tolist()):
        item = ElementTree.SubElement(root, "object")
        add(item, name=labels[index], pose="Unspecified", truncated=0, difficult=0)
        # VOC counts from 1 and includes both ends.
        add(ElementTree.SubElement(item, "bndbox"), xmin=left + 1, ymin=top + 1, xmax=right, ymax=bottom)
        if polygons and len(polygons[index]):
            values = {f"{'xy'[at % 2]}{at // 2 + 1}": f"{x:g}" for at, x in enumerate(polygons[index].flat)}
            add(ElementTree.SubElement(item, "polygon"), **values)
        if points is not None:
            add(item, keypoints=" ".join(f"{value:g}" for value in with_visibility(points[index]).flat))
    if proposed:
        mark_voc(root)
    ElementTree.indent(root)
    with atomic(path) as draft:
        ElementTree.ElementTree(root).write(draft, "utf-8")


def write_yolo(
    path: PathLike,
    size: tuple[int, int],
    boxes: Array,
    class_ids: Sequence[int],
    *,
    masks: Iterable[Array] | None = None,
    points: Array | None = None,
    point_values: int = 3,
    proposed: bool = False,
) -> None:
    """Write a line for each object in fractions of `size`: its box with its points, or else its outline."""
    rows = list(np.hstack([centres(boxes) / size, sides(boxes) / size]))
    if points is not None:
        shown = with_visibility((points / size).clip(0, 1))[..., :point_values]
        rows = [np.append(row, own) for row, own in zip(rows, shown, strict=True)]
    elif masks is not None:
        outlines = ((trace(mask) / size).ravel() for mask in masks)
        rows = [outline if len(outline) else row for row, outline in zip(rows, outlines, strict=True)]
    decimals = PROPOSAL_DECIMALS if proposed else 6
    text = "".join(
        f"{class_id} {' '.join(f'{value:.{decimals}f}' for value in row)}\n"
        for class_id, row in zip(class_ids, rows, strict=True)
    )
    if proposed:
        mark_yolo(Path(path), text)
    with atomic(path) as draft:
        draft.write_bytes(text.encode())


def extend_class_list(path: Path, names: dict[int, str]) -> None:
    """Add to YOLO's `classes.txt` the lines that it lacks. A name's line is its id."""
    content = path.read_bytes() if path.exists() else b""
    end = b"\r\n" if b"\r\n" in content else b"\n"
    lines = [names.get(at, str(at)) for at in range(len(content.splitlines()), max(names) + 1)]
    content += end if content and not content.endswith((b"\n", b"\r")) else b""
    with atomic(path) as draft:
        draft.write_bytes(content + b"".join(line.encode() + end for line in lines))
