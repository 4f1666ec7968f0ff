"""Numbers as spreadsheets write them: 1,100.5 or 1.100,5 or 1 100,5."""

import re
import unicodedata
from collections.abc import Iterable

# No image is 100,000 pixels wide, so 123.456 is never a whole number.
_EITHER = re.compile(r"-?[1-9]\d?[.,]\d{3}")
_DECIMAL = re.compile(r"[-+\d.,' ]*([.,])\d+")
_GROUPED = re.compile(r"(?<=\d)[.,' ](?=\d{3}(?!\d))")


def decimal_mark(cells: Iterable[str], separator: str) -> str:
    """The mark that the numeric cells of one table use. Raises ValueError if they leave it open."""
    doubtful = None
    for cell in cells:
        if _EITHER.fullmatch(cell):
            doubtful = cell
        elif decimal := _DECIMAL.fullmatch(_plain(cell)):
            return decimal[1]
    # Where commas mark decimals, spreadsheets don't separate with them.
    if doubtful and separator != ",":
        raise ValueError(f"the mark in {doubtful!r} could be for thousands or decimals; write plain numbers")
    return "."


def with_decimal_point(cell: str, mark: str) -> str:
    """The cell as `float` reads it."""
    if cell.isdigit():
        return cell
    whole, found, fraction = _plain(cell).partition(mark)
    return _GROUPED.sub("", whole) + ("." if found else "") + fraction


def _plain(cell: str) -> str:
    return unicodedata.normalize("NFKC", cell).replace("−", "-")
