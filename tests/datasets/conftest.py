import json
import zlib

import numpy as np
import pytest
from PIL import Image


class Folder:
    """Writes small datasets. Each image is 100×80 and looks different from the others."""

    def __init__(self, root):
        self.root = root

    def path(self, name):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        return self.root / name

    def images(self, *names, size=(100, 80), orientation=1):
        exif = Image.Exif()
        exif[0x0112] = orientation
        for name in names:
            blobs = np.random.default_rng(zlib.crc32(name.encode())).integers(0, 256, (6, 6, 3), np.uint8)
            Image.fromarray(blobs).resize(size).save(self.path(name), exif=exif)

    def text(self, name, content):
        self.path(name).write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
        return self.root / name

    def voc(self, name, boxes=((11, 21, 50, 60),), label="cat", size=(100, 80), filename=""):
        objects = "".join(
            f"<object><name>{label}</name><bndbox><xmin>{x1}</xmin><ymin>{y1}</ymin><xmax>{x2}</xmax>"
            f"<ymax>{y2}</ymax></bndbox></object>"
            for x1, y1, x2, y2 in boxes
        )
        stated = f"<size><width>{size[0]}</width><height>{size[1]}</height></size>"
        return self.text(name, f"<annotation><filename>{filename}</filename>{stated}{objects}</annotation>")

    def labelled(self, *stems):
        for stem in stems:
            self.images(f"{stem}.jpg")
            self.voc(f"{stem}.xml")

    def names(self, data):
        return sorted(sample.path.relative_to(self.root).as_posix() for sample in data)


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path / "set")
