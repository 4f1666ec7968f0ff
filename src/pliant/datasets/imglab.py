"""dlib's imglab XML."""

from pathlib import Path
from xml.etree.ElementTree import Element

from pliant.datasets.records import Reading, Record, flag, from_extent, stated_size


def read_imglab(file: Path, root: Element, reading: Reading) -> None:
    for image in root.iterfind("images/image"):
        size = stated_size(image.get("width"), image.get("height"))
        # imglab shows the pixels as they are stored, whatever the EXIF orientation.
        record = Record(file, image.get("file", ""), frame="stored", size=size)
        for index, box in enumerate(image.findall("box"), 1):
            with record.entry(f"box {index}"):
                record.add(
                    from_extent(box.get(name) for name in ("left", "top", "width", "height")),
                    box.findtext("label"),
                    ignore=flag(box.get("ignore")) or flag(box.get("difficult")),
                    truncated=flag(box.get("truncated")),
                )
        reading.records.append(record)
