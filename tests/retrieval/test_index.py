import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import pliant
from pliant.cli import main


def ranking(matches):
    return [(match.position, match.distance) for match in matches]


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def command(line):
        with pytest.raises(SystemExit) as ending:
            main(line.split())
        return ending.value.code, *capsys.readouterr()

    return command


def test_search_agrees_with_the_matrix(animals):
    index, row = pliant.build_index(animals), pliant.distance_matrix(animals)[5]
    matches = index.search(animals[5], k=99)
    assert [match.position for match in matches] == row.argsort().tolist()
    assert np.allclose([match.distance for match in matches], np.sort(row), atol=1e-5)
    assert ranking(index.search(animals[5], k=3, shortlist=6)) == ranking(matches[:3])


def test_a_saved_index_searches_alike_and_follows_its_images(animals, folder, tmp_path):
    index = pliant.build_index(folder, features="colour")
    index.save(tmp_path / "gallery.index")
    (tmp_path / "moved").mkdir()
    moved = shutil.move(tmp_path / "gallery.index", tmp_path / "moved")
    assert pliant.load_index(moved).paths == index.paths
    shutil.move(folder, tmp_path / "moved")
    loaded = pliant.load_index(moved)
    assert loaded.paths[3] == tmp_path / "moved" / "photos" / "03.png"
    assert ranking(loaded.search(animals[2])) == ranking(index.search(animals[2]))


def test_version_1_still_opens(animals):
    """The file holds the first two animals."""
    index = pliant.load_index(Path(__file__).with_name("version-1.index"))
    for number in range(2):
        same, other = index.search(animals[number])
        assert (same.path.name, same.label, same.box.tolist()) == (
            f"0{number}.png",
            "animal",
            [0, 0, 120, 120],
        )
        assert same.distance < 0.02
        assert other.distance == pytest.approx(1.18, abs=0.03)


def test_damaged_indexes_are_refused(animals, tmp_path):
    index, file = pliant.build_index(animals[:2]), tmp_path / "gallery.index"
    replace(index, descriptors={**index.descriptors, "pliant": index.descriptors["rigid"]}).save(file)
    with pytest.raises(pliant.PliantError, match="do not fit"):
        pliant.load_index(file)
    file.write_bytes(file.read_bytes()[:5000])
    with pytest.raises(pliant.PliantError, match="damaged"):
        pliant.load_index(file)


def test_a_data_set_gives_its_boxes(animals, folder):
    boxes = [(0, 0, 120, 120), (5, 5, 60, 60), (9, 9, 99, 99)]
    data = pliant.Dataset([pliant.Sample(folder / "00.png", boxes, ["cat", "dog", "cat"], [0, 0, 1])])
    assert pliant.build_index(data).labels == ("cat", "dog")
    assert pliant.build_index(data, classes=["dog"]).boxes.tolist() == [[5, 5, 60, 60]]
    assert pliant.build_index(data, whole_images=True).boxes.tolist() == [[0, 0, 120, 120]]
    assert pliant.build_index(data).search(animals[0], boxes[1], k=1)[0].label == "dog"
    with pytest.raises(pliant.PliantError, match="no class 'cow'"):
        pliant.build_index(data, classes=["cow"])


def test_the_commands(run, folder):
    (folder / "broken.jpg").write_text("no")
    (folder / "notes.txt").write_text("Taken in May.")
    code, out, err = run("index photos -o gallery.index --json")
    assert (code, json.loads(out)["crops"]) == (0, 12)
    assert "broken.jpg" in err

    code, out, _ = run("search gallery.index photos/04.png --json")
    names = [Path(match["path"]).stem for match in json.loads(out)]
    assert (code, len(names), names[0]) == (0, 9, "04")
    assert all(int(name) % 2 == 0 for name in names[:6])

    (folder / "02.png").unlink()
    code, out, err = run("search gallery.index photos/04.png -o sheet.jpg")
    assert (code, len(out.splitlines())) == (0, 10)
    assert "02.png: no such file" in err
    assert Image.open("sheet.jpg").width > 1000

    Path("empty").mkdir()
    for line, cause in [
        ("index empty -o x.index", "gallery is empty"),
        ("index nowhere -o x.index", "no such"),
        ("index photos -o photos/01.png", "name of an image"),
        ("search photos/01.png photos/04.png", "not a pliant index"),
        ("search gallery.index photos/broken.jpg", "broken.jpg: not an image"),
        ("search gallery.index photos/04.png --box 500,0,600,9", "outside"),
        ("search gallery.index photos/04.png -o photos/01.png", "overwritten"),
    ]:
        code, _, err = run(line)
        assert code == 2
        assert cause in err
    assert not Path("x.index").exists()


def test_an_annotated_folder_gives_its_boxes(run, folder):
    (folder / "boxes.csv").write_text("filename,class,xmin,ymin,xmax,ymax\n00.png,cat,10,10,110,100\n")
    assert "1 crops" in run("index photos -o boxes.index")[1]
    assert "12 crops" in run("index photos -o whole.index --whole-images")[1]
