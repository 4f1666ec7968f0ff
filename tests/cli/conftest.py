import shutil
from dataclasses import replace
from types import SimpleNamespace

import pytest

import pliant
from pliant.cli import main


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Run a command line in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def command(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as ending:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(code=ending.value.code, out=out, err=err)

    return command


@pytest.fixture
def model(demo_folder):
    return demo_folder / "fish.pliant"


@pytest.fixture
def relabelled(model, tmp_path):
    """Make a copy of the model whose class has another name."""

    def make(label):
        detector = pliant.load(model)
        replace(detector, models=(replace(detector.models[0], label=label),)).save(tmp_path / "other.pliant")
        return tmp_path / "other.pliant"

    return make


@pytest.fixture
def photos(demo_folder, tmp_path):
    """photos/a.jpg, b.JPG and more/a.jpg with fish, and blank.png without."""
    from PIL import Image

    folder = tmp_path / "photos"
    (folder / "more").mkdir(parents=True)
    for number, name in enumerate(["a.jpg", "b.JPG", "more/a.jpg"]):
        shutil.copy(demo_folder / "scenes" / "train" / f"scene-{number:03}.jpg", folder / name)
    Image.new("RGB", (200, 150), "grey").save(folder / "blank.png")
    return folder
