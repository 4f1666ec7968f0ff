import numpy as np
import pytest
from PIL import Image

from pliant.labelling.folder import PhotoFolder


@pytest.fixture
def put(tmp_path):
    """Write files by name: text, or for None a 200×100 photo of noise."""

    def write(files):
        for name, text in files.items():
            path = tmp_path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if text is None:
                noise = np.random.default_rng(list(name.encode())).integers(0, 255, (100, 200, 3), np.uint8)
                Image.fromarray(noise).save(path)
            else:
                path.write_bytes(text.encode())

    return write


class Desk:
    """A folder, with its photos by name."""

    def __init__(self, root):
        self.folder = PhotoFolder(root)
        self.folder.read_labels()

    def photo(self, name):
        return next(photo for photo in self.folder.photos.values() if photo.name == name)

    def read(self, name):
        return self.folder.open(self.photo(name))[1]

    def write(self, name, boxes, state="reviewed"):
        return self.folder.save(self.photo(name), boxes, state, self.read(name).version, "test")


@pytest.fixture
def desk(tmp_path):
    return lambda: Desk(tmp_path)
