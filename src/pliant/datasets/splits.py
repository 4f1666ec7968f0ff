"""Names of splits, and their synonyms."""

import re
from collections.abc import Sequence
from functools import lru_cache

from pliant.errors import DatasetError

_STANDARD = {
    **dict.fromkeys(("train", "training", "trainset"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "dev", "eval", "evaluation"), "val"),
    **dict.fromkeys(("test", "testing", "testset", "holdout"), "test"),
    "trainval": "trainval",
}
REST = "other"
# Words that say what a file or folder holds, and nothing about which part of the data it is.
_FILLER = re.compile(
    r"(label|annotation|annot|anno|image|img|photo|instance|keypoint|mask|set|dataset|split|list|file)s?"
    r"|b?box(es)?|data|coco|voc|yolo|xml|json|csv|gt|v"
)


@lru_cache(maxsize=4096)
def parse_name(name: str) -> tuple[str | None, tuple[str, ...]]:
    """The standard split that a name speaks of, and its other words: `fish_train2` is train and fish."""
    words = [word.lower() for word in re.findall(r"[A-Z]?[^\W\d_A-Z]+|[A-Z]+(?![a-z])", name)]
    found = {_STANDARD[word] for word in words if word in _STANDARD}
    rest = tuple(word for word in words if word not in _STANDARD and not _FILLER.fullmatch(word))
    joined = "+".join(sorted(found))
    return joined if len(found) == 1 else {"test+val": "test", "train+val": "trainval"}.get(joined), rest


def split_in(name: str) -> str | None:
    """The split of a name such as `train_labels` or `val2017`, but not `test_tubes`."""
    split, rest = parse_name(name)
    return None if rest else split


def standard_name(name: str) -> str:
    """train, val, test or trainval for any of their synonyms; any other name in lower case."""
    return split_in(name) or name.strip().lower()


def is_split_word(name: str) -> bool:
    """Whether a name is a split and nothing else, such as `valid` or `train2017`."""
    return name.rstrip("0123456789").lower() in _STANDARD


def training_splits(names: Sequence[str]) -> list[str]:
    """The train split, or else all that are not test."""
    return [name for name in names if standard_name(name) == "train"] or [
        name for name in names if standard_name(name) != "test"
    ]


def resolve_split(request: str, names: Sequence[str], source: str) -> list[str]:
    """Which of `names` a request such as "valid" or "train+val" means."""
    if request.strip().lower() == "all" and "all" not in names:
        return list(names)
    chosen: list[str] = []
    for part in re.split(r"\s*[+,]\s*", request.strip()):
        matches = [name for name in names if name.lower() == part.lower()]
        matches = matches or [name for name in names if standard_name(name) == standard_name(part)]
        if not matches and standard_name(part) == "trainval":
            matches = [name for name in names if standard_name(name) in ("train", "val")]
        if not matches:
            has = f"its splits are {', '.join(names)}" if names else "it is not divided into splits"
            raise DatasetError(f"{source} has no split {part!r}: {has}")
        chosen += matches
    return list(dict.fromkeys(chosen))
