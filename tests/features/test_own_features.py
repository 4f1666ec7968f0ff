"""Features of a user's own class, in model and index files."""

import sys

import numpy as np
import pytest

import pliant
from pliant.errors import StorageError
from pliant.features import save_features
from pliant.features.hog import Hog


class Channel(Hog):
    """HOG of one colour. It keeps the name "hog", which must not decide what is loaded."""

    def __init__(self, colour=0):
        super().__init__()
        self.colour = colour

    def prepare(self, pixels, keep=True):
        return super().prepare(pixels[..., [self.colour] * 3], keep)


class SavedChannel(Channel):
    def state(self):
        return {"colour": self.colour}

    @classmethod
    def restore(cls, state):
        return cls(state["colour"])


def test_a_model_loads_once_its_class_is_defined(few_scenes, tmp_path, monkeypatch):
    detector = pliant.train(few_scenes[:4], method="roots", features=SavedChannel(2))
    detector.save(tmp_path / "own.pliant")
    loaded = pliant.load(tmp_path / "own.pliant")
    assert type(loaded.features) is SavedChannel and loaded.features.colour == 2
    before, after = (model.detect(few_scenes[5].path, min_confidence=0) for model in (detector, loaded))
    np.testing.assert_array_equal(before.scores, after.scores)
    monkeypatch.delitem(sys.modules, __name__)
    with pytest.raises(StorageError, match="SavedChannel: import or define it"):
        pliant.load(tmp_path / "own.pliant")
    assert __name__ not in sys.modules


def test_an_index_loads(few_scenes, tmp_path):
    pliant.build_index(few_scenes[:2], features=SavedChannel(1)).save(tmp_path / "own.index")
    assert pliant.load_index(tmp_path / "own.index").distance.features.colour == 1


def test_features_that_would_not_come_back_are_not_saved():
    class Local(Hog):
        pass

    for features in (Local(), Channel(2)):
        with pytest.raises(StorageError, match=r"cannot save the features .*restore\(state\)"):
            save_features(features)
