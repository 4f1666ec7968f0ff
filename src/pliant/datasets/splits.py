"""Names of splits: their synonyms, and finding them in the names of files and folders."""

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


def standard_name(name: str) -> str:
    """train, val, test or trainval for any of their synonyms; any other name in lower case."""
    return split_in(name) or name.strip().lower()


@lru_cache(maxsize=1024)
def split_in(name: str) -> str | None:
    """The standard split that a name such as `train_labels`, `val2017` or `myTestSet` speaks of."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
    found = {_STANDARD.get(word.lower()) for word in words} - {None}
    if "test" in found and "train" not in found:
        return "test"
    if found == {"train", "val"}:
        return "trainval"
    return found.pop() if len(found) == 1 else None


def is_split_word(name: str) -> bool:
    """Whether a name is a split and nothing else, such as `valid` or `train2017`."""
    return name.rstrip("0123456789").lower() in _STANDARD


def is_test_split(name: str) -> bool:
    return standard_name(name) == "test"


def folder_split(folders: Sequence[str]) -> str | None:
    """The split of the innermost folder that names one. `valid` and `train2017` keep their spelling."""
    named = [name for name in folders if split_in(name)]
    if not named:
        return None
    # In test/train/ the inner folder is a class.
    name = named[0] if split_in(named[-1]) == "train" and is_split_word(named[0]) else named[-1]
    return name if is_split_word(name) else split_in(name)


def training_splits(names: Sequence[str]) -> list[str]:
    """The train split, or else all that are not test."""
    return [name for name in names if standard_name(name) == "train"] or [
        name for name in names if not is_test_split(name)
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
