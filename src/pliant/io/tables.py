"""Users' text in tables, where it must stay text."""

from collections.abc import Iterable, Sequence
from html import escape

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def csv_text(text: str, guard: str = "'") -> str:
    """`text` for a CSV cell. `guard` goes before what a spreadsheet would run as a formula."""
    return guard * text.startswith(_FORMULA_STARTS) + text


def html_table(header: Sequence[str], rows: Iterable[Sequence[object]], caption: str) -> str:
    """A table for a notebook."""

    def line(tag: str, cells: Sequence[object]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(str(cell))}</{tag}>" for cell in cells) + "</tr>"

    body = "".join(line("td", row) for row in rows)
    return f"<table><thead>{line('th', header)}</thead><tbody>{body}</tbody></table><p>{escape(caption)}</p>"
