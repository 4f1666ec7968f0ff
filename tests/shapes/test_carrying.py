"""`pliant align --mask --points`."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import pliant
from pliant.batch.carrying import read_annotation, without_specks
from pliant.cli import main
from pliant.datasets.writers import write_voc


@pytest.fixture
def source(flags, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sample = flags[0]
    Image.fromarray(sample.image).save("a.png")
    Image.fromarray((sample.masks[0] + 2 * sample.masks[1]).astype(np.uint8)).save("mask.png")
    np.savetxt("points.csv", sample.points[1], delimiter=",")
    return sample


def run(line):
    with pytest.raises(SystemExit) as ending:
        main(line.split())
    return ending.value.code


def test_carried_labels_train_once_accepted_and_replace_nobodys(source):
    Path("more").mkdir()
    for name, shift in (("b", 5), ("c", -4), ("d", 0)):
        Image.fromarray(np.roll(source.image, shift, axis=1)).save(f"more/{name}.png")
    Path("more/e.png").write_text("no image")
    write_voc("more/d.xml", "more/d.png", (224, 128), source.boxes[:1], ["mine"])
    assert run("align a.png more --mask mask.png --points points.csv --features hog") == 0
    assert pliant.load_dataset("more").classes == ["mine"]
    assert run("accept more") == 0
    *carried, mine = pliant.load_dataset("more").for_training()
    assert mine.labels.tolist() == ["mine"]
    for sample, shift in zip(carried, (5, -4), strict=True):
        expected = np.roll(source.masks, shift, axis=2)
        assert (sample.masks & expected).sum() / (sample.masks | expected).sum() > 0.9
        assert np.isnan(sample.points[0]).all()
        np.testing.assert_allclose(sample.points[1], source.points[1] + [shift, 0], atol=1.5)


def test_a_source_among_the_targets_trains_with_its_own_labels(source):
    assert run("align a.png . --mask mask.png --points points.csv --features hog") == 0
    assert run("accept .") == 0
    (sample,) = pliant.load_dataset(".").for_training()
    assert (sample.masks == source.masks).mean() > 0.995
    np.testing.assert_allclose(sample.points[1], source.points[1], atol=0.1)


@pytest.mark.parametrize(
    "text",
    [
        "10.5,20\n,\n30,40\n",
        "10.5  20\n\nnan nan\n30 40",
        "My points\nName;Y;X\ntop;20;10,5\ntip;;\nfoot;40;30\n",
        "top,10.5,20\ntip,,\nfoot,30,40",
        "[[10.5, 20], [null, null],\n[30, 40]]",
    ],
)
def test_points_as_people_save_them(source, text):
    Path("points.txt").write_text(text)
    points = read_annotation(Path("a.png"), None, Path("points.txt")).points
    np.testing.assert_array_equal(points, [[[10.5, 20], [np.nan, np.nan], [30, 40]]])


def test_a_label_file_gives_classes_masks_and_points(source):
    write_voc(
        "a.xml", "a.png", (224, 128), source.boxes, ["x", "y"], masks=source.masks, points=source.points
    )
    sample = read_annotation(Path("a.png"), Path("a.xml"), Path("a.xml"))
    assert sample.labels.tolist() == ["x", "y"]
    assert (sample.masks == source.masks).mean() > 0.995
    np.testing.assert_allclose(sample.points, source.points, atol=0.01)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("a.png --points bad.csv", "a row of x, y"),
        ("a.png --points far.csv", "inside a.png"),
        ("a.png --points none.csv", "none.csv"),
        ("a.png --mask square.png", "is 9×9"),
        ("a.png mask.png -o out.png", "a single TARGET"),
        ("a.png --labels out", "needs --mask"),
    ],
)
def test_bad_input_names_its_cause(source, capsys, options, cause):
    Path("bad.csv").write_text("1,2,3")
    Path("far.csv").write_text("900,20")
    Image.new("L", (9, 9), 1).save("square.png")
    assert run(f"align a.png {options}") == 2
    assert cause in capsys.readouterr().err


def test_specks_go_unless_the_source_has_pieces_as_small():
    whole = np.zeros((40, 60), bool)
    whole[5:35, 20:50] = True
    specked = whole.copy()
    specked[1:3, 2:4] = True
    np.testing.assert_array_equal(without_specks(specked, whole), whole)
    np.testing.assert_array_equal(without_specks(specked, specked), specked)
    assert not without_specks(whole & False, whole).any()
