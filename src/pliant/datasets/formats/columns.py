"""What the names that people give to columns and attributes mean."""

import re
from collections.abc import Sequence
from pathlib import Path

from pliant.datasets.files import BadFile
from pliant.datasets.records import Reading

# Best first, as `plain` spells them.
IMAGE_COLUMNS = (
    *("imagepath", "imgpath", "filepath", "filename", "imagefilename", "imagefile", "imagename"),
    *("imagenames", "imgname", "file", "fname", "image", "img", "path", "photo", "picture", "imageid"),
    *("imgid", "frame"),
)
LABEL_COLUMNS = (
    *("classname", "labelname", "categoryname", "label", "class", "category", "labels", "classes"),
    *("objectclass", "objectname", "species", "annotationtag", "tag", "object", "name", "type"),
)
LABEL_NUMBER_COLUMNS = ("classid", "categoryid", "labelid", "cls")
_REMARKS = re.compile(r"(note|comment|remark)s?|description|source|url|date")


def plain(name: str) -> str:
    """`X_min (px)` and `bbox.xmin` both become `xmin`."""
    letters = re.sub(r"\(.*?\)|\[.*?\]|[\W_]", "", name.lower())
    return re.sub(r"^(bbox|bndbox|box)(?=.)", "", letters)


def label_column(file: Path, names: Sequence[str], candidates: Sequence[str], reading: Reading) -> str | None:
    """Which of `names` holds the class: one with a usual name, or else the only one of `candidates`."""
    spelled = {plain(name): name for name in names}
    for usual in LABEL_COLUMNS:
        if usual in spelled:
            return spelled[usual]
    candidates = [name for name in candidates if not _REMARKS.fullmatch(plain(name))]
    if len(candidates) == 1:
        reading.notes.append((file, f"taking the classes from {candidates[0]!r}"))
        return candidates[0]
    for usual in LABEL_NUMBER_COLUMNS:
        if usual in spelled:
            return spelled[usual]
    if candidates:
        options = " or ".join(map(repr, candidates))
        raise BadFile(file, f"the class could be in {options}; rename the right one to 'label'")
    return None
