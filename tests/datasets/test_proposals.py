import shutil

import numpy as np
import pytest

from pliant import load_dataset
from pliant.batch.labels import LabelFolder
from pliant.batch.sources import find_sources
from pliant.cli.accept import accept
from pliant.datasets.health import check_dataset
from pliant.datasets.inventory import Inventory
from pliant.detection.detections import Detections
from pliant.errors import DatasetError

BOX = [10, 20, 50, 60]
ROW = "0 0.3 0.5 0.4 0.5\n"
FORMATS = pytest.mark.parametrize(("format", "suffix"), [("voc", ".xml"), ("yolo", ".txt")])


def propose(photos, format="voc", *, to=None, box=BOX, misses=(), overwrite=False, **shapes):
    sources = find_sources(photos)
    files = LabelFolder(to or photos, format, ["fish"], sources, overwrite=overwrite)
    for source in sources:
        found = Detections(np.array([box], float), np.array(["fish"]), *np.ones((6, 1)), (100, 80), **shapes)
        files.add(source, found[:0] if source.path.stem in misses else found)
    return files.written, files.kept


@FORMATS
def test_proposals_train_only_once_accepted(folder, format, suffix, caplog):
    folder.labelled("a")
    folder.images("b.jpg", "more/c.jpg")
    assert propose(folder.root, format) == (2, 1)
    data = load_dataset(folder.root).for_training()
    assert (folder.names(data), data.unannotated) == (["a.jpg"], 0)
    assert "wait for review, and are not used: 2" in caplog.text
    assert len(check_dataset(folder.root).proposed) == 2
    accept([folder.root / "b.jpg"])
    assert folder.names(load_dataset(folder.root)) == ["a.jpg", "b.jpg"]
    accept([folder.root])
    assert [sample.boxes.round(3).tolist() for sample in load_dataset(folder.root)] == [[BOX]] * 3


@FORMATS
def test_a_copy_is_still_proposed_and_a_saved_file_reviewed(folder, format, suffix):
    folder.images("a.jpg")
    propose(folder.root, format)
    file = folder.root / f"a{suffix}"
    file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    with pytest.raises(DatasetError, match="pliant accept"):
        load_dataset(shutil.copytree(folder.root, folder.root.with_name("copy")))
    # As labelImg saves it, with no box changed.
    folder.voc("a.xml", label="fish") if format == "voc" else file.write_text(
        "0 0.300000 0.500000 0.400000 0.500000\n"
    )
    assert load_dataset(folder.root).classes == ["fish"]


@FORMATS
def test_new_proposals_replace_old_ones_but_not_corrected_ones(folder, format, suffix):
    folder.images("a.jpg", "b.jpg", "c.jpg")
    propose(folder.root, format)
    assert propose(folder.root, format) == (0, 3)
    file = folder.root / f"a{suffix}"
    file.write_text(corrected := file.read_text().replace(">11<", ">12<").replace("0.3", "0.4"))
    assert propose(folder.root, format, box=[1, 1, 9, 9], misses="c") == (1, 1)
    assert file.read_text() == corrected and not (folder.root / f"c{suffix}").exists()
    assert {image.stem: own.proposed for image, own in Inventory(folder.root).labels.items()} == {
        "a": False,
        "b": True,
    }


@FORMATS
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("images/x.csv", "file,label,x1,y1,x2,y2\na.jpg,trout,1,1,9,9"),
        ("x.csv", "file,label,x1,y1,x2,y2\nimages/a.jpg,,,,,"),
        ("labels/a.txt", ROW),
        ("images/a.json", {"shapes": []}),
    ],
)
def test_labelled_photos_are_left_alone_in_any_format(folder, format, suffix, name, content):
    folder.images("images/a.jpg", "images/b.jpg")
    folder.text(name, content)
    folder.text("classes.txt", "trout")
    for overwrite in (False, True):
        propose(folder.root / "images", format, overwrite=overwrite)
        assert [(folder.root / f"images/{stem}{suffix}").exists() for stem in "ab"] == [False, True]


@FORMATS
def test_a_miss_never_becomes_background(folder, format, suffix):
    folder.images(*(f"{n}.jpg" for n in range(12)))
    folder.text("classes.txt", "fish")
    for n in range(10):
        folder.text(f"{n}.txt", ROW)
    propose(folder.root, format, misses=["11"])
    assert len(load_dataset(folder.root)) == 10
    accept([folder.root])
    assert (len(load_dataset(folder.root)), load_dataset(folder.root).unannotated) == (11, 1)


@pytest.mark.parametrize(("person", "model"), [("boxes", "pics"), ("pics", "proposals")])
def test_proposals_in_another_folder_displace_nothing(folder, person, model):
    folder.images("pics/a.jpg", "pics/b.jpg")
    folder.text(f"{person}/a.txt", ROW)
    folder.text("classes.txt", "trout")
    assert propose(folder.root / "pics", "yolo", to=folder.root / model) == (1, 1)
    assert load_dataset(folder.root).classes == ["trout"]
    accept([folder.root])
    assert load_dataset(folder.root).classes == ["fish", "trout"]


@FORMATS
def test_proposals_far_from_their_photos_are_accepted(folder, format, suffix):
    folder.images("pics/a.jpg")
    propose(folder.root / "pics", format, to=(labels := folder.root / "far/far/away"))
    accept([labels])
    assert load_dataset(labels, images=folder.root / "pics").classes == ["fish"]


def test_another_dataset_below_one_photo_does_not_stop_its_proposal(folder):
    folder.images("a.jpg", "b.jpg", "theirs/images/c.jpg")
    folder.voc("xml/b.xml")
    folder.text("theirs/labels/c.txt", ROW)
    for name in ("cat", "dog"):
        folder.text(f"theirs/{name}.yaml", f"names: [{name}]")
    assert propose([folder.root / "a.jpg", folder.root / "b.jpg"], to=folder.root / "new") == (1, 1)


def test_proposals_elsewhere_hold_back_no_new_ones(folder):
    folder.images("pics/a.jpg")
    for format in ("voc", "yolo"):
        assert propose(folder.root / "pics", format, to=folder.root / format) == (1, 0)


def test_a_persons_labels_outrank_a_proposal(folder):
    folder.images("a.jpg")
    propose(folder.root)
    folder.text("x.csv", "file,label,x1,y1,x2,y2\na.jpg,trout,1,1,9,9")
    assert load_dataset(folder.root).classes == ["trout"]


def test_ids_follow_each_folders_class_list_which_only_grows(folder):
    folder.images("one/a.jpg", "two/a.jpg")
    folder.text("one/classes.txt", "crab\nfish\n")
    folder.text("two/classes.txt", "cat\r\n\r\ndog")
    propose(folder.root, "yolo")
    assert [folder.path(f"{place}/a.txt").read_text()[0] for place in ("one", "two")] == ["1", "3"]
    assert folder.path("two/classes.txt").read_bytes() == b"cat\r\n\r\ndog\r\nfish\r\n"
    accept([folder.root])
    assert load_dataset(folder.root).classes == ["fish"]


@FORMATS
def test_masks_and_points_are_proposed_too(folder, format, suffix):
    folder.images("masks here/a.jpg", "points here/a.jpg")
    points = np.array([[[15.5, 30], [np.nan, np.nan]]])
    propose(folder.root / "masks here", format, mask_grids=np.ones((1, 4, 4)))
    propose(folder.root / "points here", format, points=points)
    accept([folder.root / "masks here", folder.root / "points here"])
    expected = np.zeros((1, 80, 100), bool)
    expected[0, 20:60, 10:50] = True
    assert (load_dataset(folder.root / "masks here")[0].masks != expected).sum() <= 4  # The corners.
    np.testing.assert_allclose(load_dataset(folder.root / "points here")[0].points, points, atol=1e-3)
