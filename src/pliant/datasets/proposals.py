"""The state of a label file: proposed by a model, or reviewed by a person.

A proposal is marked with the digest of what was proposed, so a file that was changed since is reviewed. VOC
and COCO hold the mark, which labelling tools drop when they save. YOLO has no room for one: the digests are
listed beside the files, and the numbers have a seventh decimal, which no tool writes back.
"""

import hashlib
import json
from collections.abc import Container, Iterable
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from pliant.datasets.files import read_bytes, read_json, read_lines, read_text
from pliant.io.writing import atomic

PROPOSAL_LIST = "pliant-proposals.sha256"
PROPOSAL_DECIMALS = 7
_TAG = "proposed"


def text_digest(text: str) -> str:
    """The digest of the words alone: copying a file to Windows is no review."""
    return hashlib.sha256(" ".join(text.split()).encode()).hexdigest()


def mark_voc(root: ElementTree.Element) -> None:
    ElementTree.SubElement(root, _TAG, by="pliant", sha256=_objects_digest(root))


def is_marked_voc(root: ElementTree.Element) -> bool:
    mark = root.find(_TAG)
    return mark is not None and mark.get("sha256") == _objects_digest(root)


def coco_digest(annotations: Iterable[dict[str, Any]]) -> str:
    """What an image's `proposed` key holds while these, its annotations, are as proposed."""
    return text_digest(str([(item.get("category_id"), item.get("bbox")) for item in annotations]))


def mark_yolo(file: Path, text: str) -> None:
    """Call it before `text` is written, so that no crash leaves a proposal unmarked."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.with_name(PROPOSAL_LIST).open("a", encoding="utf-8") as digests:
        digests.write(f"{text_digest(text)}\n")


def listed_digests(folders: Iterable[Path]) -> set[str]:
    """Those listed in the folders or just above them, where files may have been moved from."""
    lists = {place / PROPOSAL_LIST for folder in folders for place in (folder, *folder.parents[:2])}
    return {digest for file in lists if file.is_file() for digest in read_lines(file)}


def accept_proposal(file: Path, names: Container[str] | None = None) -> None:
    """Make a proposed label file reviewed as it is; of a COCO file, the images with these `names`."""
    if file.suffix.lower() == ".xml":
        root = ElementTree.fromstring(read_bytes(file).lstrip())
        root[:] = [element for element in root if element.tag != _TAG]
        ElementTree.indent(root)
        content = ElementTree.tostring(root, "utf-8")
    elif file.suffix.lower() == ".json":
        document = read_json(file)
        for image in document["images"]:
            if names is None or image.get("file_name") in names:
                image.pop(_TAG, None)
        content = json.dumps(document).encode()
    else:
        rows = filter(None, map(str.split, read_text(file).splitlines()))
        lines = (" ".join([row[0], *(f"{float(value):.6f}" for value in row[1:])]) for row in rows)
        content = "".join(f"{line}\n" for line in lines).encode()
    with atomic(file) as draft:
        draft.write_bytes(content)


def _objects_digest(root: ElementTree.Element) -> str:
    return text_digest(" ".join(text for item in root.iterfind("object") for text in item.itertext()))
