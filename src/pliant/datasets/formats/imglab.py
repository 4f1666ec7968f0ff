"""dlib's imglab XML."""

import html
import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

from pliant.datasets.records import Reading, Record, from_extent, number, stated_size

FORMAT = "imglab"
_USERS_TEXT = re.compile(r"(?<=file=').*?(?='(?:\s+\w+=|\s*/?>))|(?<=<label>)[^\n]*?(?=</label>)")
_REMARKS = re.compile(r"<(name|comment)>.*?</\1>", re.DOTALL)


def escaped(content: bytes) -> bytes | str:
    """imglab declares ISO-8859-1, writes the bytes that it was given, and escapes nothing."""
    if not re.search(rb"(?i)ISO-8859-1.{0,200}?<dataset>", content[:400], re.DOTALL):
        return content
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        text = content.decode("latin-1")
    entity = re.compile(r"&amp;(?=(amp|lt|gt|quot|apos|#\d+|#x[0-9a-fA-F]+);)")  # Other writers do escape.
    return _USERS_TEXT.sub(lambda own: entity.sub("&", html.escape(own[0])), _REMARKS.sub("", text, count=2))


def read(file: Path, root: Element, reading: Reading) -> Iterator[Record]:
    for image in root.iterfind("images/image"):
        size = stated_size(image.get("width"), image.get("height"))
        # imglab shows the pixels as they are stored, whatever the EXIF orientation.
        record = Record(file, image.get("file", ""), frame="stored", size=size)
        for index, box in enumerate(image.findall("box"), 1):
            with record.entry(f"box {index}"):
                parts = {p.attrib["name"]: (number(p.get("x")), number(p.get("y"))) for p in box.iter("part")}
                corners = from_extent(map(box.get, ("left", "top", "width", "height")))
                record.add(corners, box.findtext("label"), box.items(), points=parts)
        yield record
