"""Names of splits: their synonyms, and finding them in the names of files and folders."""

import re
from collections.abc import Sequence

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


def split_in(name: str) -> str | None:
    """The standard split that a name such as `train_labels`, `val2017` or `myTestSet` speaks of."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
    found = {_STANDARD.get(word.lower()) for word in words} - {None}
    if "test" in found and "train" not in found:
        return "test"
    if found == {"train", "val"}:
        return "trainval"
    return found.pop() if len(found) == 1 else None


def is_test_split(name: str) -> bool:
    return standard_name(name) == "test"


def resolve_split(request: str, names: Sequence[str], source: str) -> list[str]:
    """Which of `names` a request such as "valid" or "train+val" means."""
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
