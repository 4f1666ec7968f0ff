"""Load a folder of VOC XML."""

import os
from pathlib import Path
from xml.etree import ElementTree

from pliant.datasets.dataset import Dataset
from pliant.datasets.sample import Sample
from pliant.datasets.splits import split_in
from pliant.errors import DatasetError
from pliant.images import find_images


def load_dataset(
    path: str | os.PathLike[str],
    split: str | None = None,
    *,
    backgrounds: str | os.PathLike[str] | None = None,
) -> Dataset:
    root = Path(path)
    images = {image.stem: image for image in find_images(root)}
    samples: dict[str, Sample] = {}
    splits: dict[str, list[Sample]] = {}
    for file in sorted(root.rglob("*.xml")):
        if file.stem not in images:
            continue
        rows = []
        for item in ElementTree.parse(file).findall("object"):
            x1, y1, x2, y2 = (
                float(item.findtext(f"bndbox/{k}", "")) for k in ("xmin", "ymin", "xmax", "ymax")
            )
            flags = item.findtext("difficult") == "1", False, item.findtext("truncated") == "1"
            if x2 > x1 and y2 > y1:
                box = max(x1 - 1, 0), max(y1 - 1, 0), x2, y2
                rows.append((box, item.findtext("name"), *flags, item.findtext("pose", "")))
        samples[file.stem] = Sample(images[file.stem], *zip(*rows, strict=True))
        if name := split_in(file.parent.name):
            splits.setdefault(name, []).append(samples[file.stem])
    for file in sorted(root.glob("ImageSets/Main/*.txt")):
        if "_" not in file.stem:
            splits[file.stem] = [samples[stem] for stem in file.read_text().split()]
    if not samples:
        raise DatasetError(f"{root}: no annotations found")
    data = Dataset(samples.values(), splits=splits, source=root)
    return data.split(split) if split else data
