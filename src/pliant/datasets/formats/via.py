"""VGG Image Annotator (VIA) 1, 2 and 3: saved projects, and exported JSON and CSV."""

import csv
import io
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pliant.datasets.formats.columns import label_column, plain
from pliant.datasets.records import (
    FLAGS,
    Reading,
    Record,
    from_ellipse,
    from_extent,
    from_points,
    has_keys,
    number,
)

FORMAT = "via"
_HEADER = re.compile(r"(?i)(region.?shape.?attributes|CSV_HEADER = metadata_id)\W*?([,;\t]|\r?\n)")
# VIA 3 writes a shape as its number, followed by these values or by its points.
_SHAPES = {
    2: "rect x y width height",
    3: "circle cx cy r",
    4: "ellipse cx cy rx ry",
    6: "polyline",
    7: "polygon",
    8: "extremes",
}
Regions = dict[str, list[Any]]  # By image, as VIA 2 writes them.


def recognises(document: Any) -> bool:
    return has_keys(document, "file", "view", "metadata") or bool(_entries(document))


def is_table(text: str) -> bool:
    return bool(_HEADER.search(text[:100_000]))


def read(file: Path, document: Any, reading: Reading) -> Iterator[Record]:
    images: Regions = {}
    if isinstance(document, str):
        images = _from_table(document)
    elif has_keys(document, "file", "view", "metadata"):
        files = {
            key: str(item.get("src") if item.get("loc") in (2, 3) else item["fname"])
            for key, item in document["file"].items()
        }
        images = {name: [] for name in files.values()}
        for item in document["metadata"].values():
            name = files[str(document["view"][str(item["vid"])]["fid_list"][0])]
            images[name] += _from_version_3(item["xy"], item["av"], document["attribute"])
    for entry in _entries(document):
        own = entry["regions"].values() if isinstance(entry["regions"], dict) else entry["regions"]
        images.setdefault(str(entry["filename"]), []).extend(filter(None, own))
    # Users name the attributes themselves, so the one that holds the class has to be found.
    names = list(
        {name: None for regions in images.values() for region in regions for name in _attributes(region)}
    )
    key = label_column(file, names, [name for name in names if plain(name) not in FLAGS], reading)
    for name, regions in images.items():
        record = Record(file, name)
        for index, region in enumerate(regions, 1):
            with record.entry(f"region {index}"):
                _add(record, region["shape_attributes"], _attributes(region), key)
        yield record


def _entries(document: Any) -> list[dict[str, Any]]:
    document = document["_via_img_metadata"] if has_keys(document, "_via_img_metadata") else document
    document = list(document.values()) if isinstance(document, dict) else document
    entries = document if isinstance(document, list) else []
    return [entry for entry in entries if has_keys(entry, "filename", "regions")]


def _from_table(text: str) -> Regions:
    above = _HEADER.split(text, maxsplit=1)[0]
    lines = io.StringIO(text[above.rfind("\n") + 1 :], newline="").readlines()
    stated = re.search(r"# ATTRIBUTES? = (\{.*\})", above)
    header, *rows = csv.reader(lines, delimiter=max(",;\t", key=lines[0].count), skipinitialspace=True)
    images: Regions = {}
    for cells in filter(lambda cells: any(cells[1:]), rows):
        row = dict(zip(map(plain, header), map(str.strip, cells), strict=False))
        if "filelist" in row:
            shape, values = json.loads(row["spatialcoordinates"]), json.loads(row["metadata"])
            regions = _from_version_3(shape, values, json.loads(stated[1]) if stated else {})
            images.setdefault(json.loads(row["filelist"])[0], []).extend(regions)
        elif row.get("regionshapeattributes") and cells != header:
            shape = json.loads(row["regionshapeattributes"])
            region = {
                "shape_attributes": shape,
                "region_attributes": json.loads(row["regionattributes"] or "{}"),
            }
            images.setdefault(row["filename"], []).extend([region] if shape else [])
    return images


def _from_version_3(
    xy: list[Any], values: dict[str, str], attributes: dict[str, Any]
) -> list[dict[str, Any]]:
    if not xy:  # It describes the whole image.
        return []
    kind, *keys = _SHAPES.get(xy[0], f"shape{xy[0]}").split()
    shape = {
        "name": kind,
        "all_points_x": xy[1::2],
        "all_points_y": xy[2::2],
        **dict(zip(keys, xy[1:], strict=False)),
    }
    named = {}
    for key, value in values.items():
        about = attributes.get(key, key)
        about = about if isinstance(about, dict) else {"aname": about}
        named[about["aname"]] = (about.get("options") or {}).get(value, value)
    return [{"shape_attributes": shape, "region_attributes": named}]


def _attributes(region: dict[str, Any]) -> dict[str, Any]:
    """Those that are set. A checkbox attribute, which maps options to true, becomes the ticked options."""
    return {
        name: " ".join(option for option in value if value[option]) if isinstance(value, dict) else value
        for name, value in (region.get("region_attributes") or {}).items()
        if value or value == 0
    }


def _add(record: Record, shape: dict[str, Any], attributes: dict[str, Any], key: str | None) -> None:
    kind, outline = shape["name"].strip().lower(), []
    if kind == "rect":
        box = from_extent(shape[name] for name in ("x", "y", "width", "height"))
    elif kind in ("polygon", "polyline", "extremes"):  # Polygons left unclosed are polylines.
        values = [
            value for pair in zip(shape["all_points_x"], shape["all_points_y"], strict=True) for value in pair
        ]
        box, outline = from_points(values), [] if kind == "extremes" else [values]
    elif kind in ("circle", "ellipse"):
        radii = (shape["r"],) * 2 if kind == "circle" else (shape["rx"], shape["ry"])
        box = from_ellipse((shape["cx"], shape["cy"], *radii), number(shape.get("theta", 0)))
    else:
        raise ValueError(f"a {kind} encloses no area")
    flags = [(plain(name), value) for name, value in attributes.items()]
    record.add(box, attributes.get(key or ""), flags, outline=outline)
