import logging

import pytest
from PIL import ImageFile

from pliant import Dataset, Sample, load_dataset
from pliant.datasets import files
from pliant.errors import DatasetError

BOX = [10, 20, 50, 60]


def test_unannotated_images_are_counted_and_empty_annotations_are_background(folder):
    folder.labelled("a")
    folder.images("b.jpg", "c.jpg")
    folder.voc("b.xml", [])
    data = load_dataset(folder.root)
    assert [(sample.path.stem, len(sample.boxes)) for sample in data] == [("a", 1), ("b", 0)]
    assert data.unannotated == 1


def test_bad_files_are_skipped_and_named_once(folder, caplog):
    folder.labelled("good", "junk", "cut", "click", "wordy")
    folder.voc("gone.xml")
    folder.text("junk.jpg", "not pixels")
    folder.text("cut.xml", "<annotation><obj")
    folder.voc("click.xml", [(5, 5, 5, 5)])
    folder.voc("wordy.xml", [("ten", 5, 20, 20), (50, 60, 10, 20), (200, 5, 220, 20), (90, 70, 110, 90)])
    folder.text("pom.xml", "<project/>")
    data = load_dataset(folder.root).for_training()
    assert folder.names(data) == ["good.jpg", "wordy.jpg"]
    assert data[1].boxes.tolist() == [BOX, [89, 69, 100, 80]]
    assert {one.file.name for one in data.problems} == {
        "gone.xml",
        "junk.jpg",
        "cut.xml",
        "click.xml",
        "wordy.xml",
    }
    assert all(caplog.messages.count(str(problem)) == 1 for problem in data.problems)


def test_problems_are_logged_only_for_the_split_in_use(folder, caplog):
    folder.labelled("train/a", "test/b")
    folder.voc("test/gone.xml")
    data = load_dataset(folder.root)
    data.for_training()
    assert "gone" not in caplog.text
    data.for_evaluation()
    assert "gone" in caplog.text


@pytest.mark.parametrize(("first", "second"), [("train", "test"), ("monday", "friday")])
def test_a_missing_image_is_not_replaced_by_its_namesake(folder, first, second):
    folder.labelled(f"{first}/1", f"{second}/2")
    folder.voc(f"{second}/1.xml", label="dog")
    data = load_dataset(folder.root)
    assert data.classes == ["cat"]
    assert [problem.file for problem in data.problems] == [folder.root / second / "1.xml"]


def test_a_neighbouring_dataset_lends_neither_images_nor_labels(folder):
    folder.labelled("complete/1")
    folder.voc("only labels/1.xml")
    with pytest.raises(DatasetError, match="missing"):
        load_dataset(folder.root / "only labels")
    (folder.root / "only labels/1.xml").unlink()
    folder.images("unlabelled/1.jpg")
    with pytest.raises(DatasetError, match="no annotations"):
        load_dataset(folder.root / "unlabelled")


def test_images_are_matched_by_file_name_then_by_the_name_inside(folder):
    folder.images("pics/new.JPG", "pics/old.jpg", "pics/x.jpg", "pics/x.png", "pics/cafe\u0301.jpg")
    folder.voc("xml/new.xml", label="renamed", filename="old.jpg")
    folder.voc("xml/17.xml", label="inside", filename="caf\xe9.jpg")
    folder.voc("xml/x.xml", label="png", filename="x.png")
    for path in (folder.root, folder.root / "pics", folder.root / "xml"):
        found = {sample.labels[0]: sample.path.name for sample in load_dataset(path)}
        assert found == {"renamed": "new.JPG", "inside": "cafe\u0301.jpg", "png": "x.png"}


def test_same_names_in_many_folders(folder):
    for clip in range(12):
        folder.images(f"frames/{clip}/1.jpg")
        folder.voc(f"xml/{clip}/1.xml", label=str(clip))
    assert all(sample.labels[0] == sample.path.parent.name for sample in load_dataset(folder.root))
    with pytest.raises(DatasetError, match="could be"):
        load_dataset(folder.text("x.csv", "file,x1,y1,x2,y2\n1.jpg,1,1,9,9"))


@pytest.mark.parametrize(
    ("stated", "orientation", "box", "expected"),
    [
        ((0, 0), 1, (11, 21, 50, 60), BOX),
        ((200, 160), 1, (21, 41, 100, 120), BOX),  # The image was halved since.
        ((80, 100), 1, (11, 21, 95, 60), [10, 20, 95, 60]),  # Width and height were confused.
        ((80, 100), 6, (11, 21, 50, 60), BOX),
        ((100, 80), 6, (11, 21, 50, 60), [20, 10, 60, 50]),  # Labelled before EXIF rotation.
        ((100, 80), 6, (11, 21, 50, 95), [10, 20, 50, 95]),
        ((100, 80), 3, (11, 21, 50, 60), BOX),
        ((300, 80), 1, (11, 21, 50, 60), None),
    ],
)
def test_stated_sizes_and_exif(folder, stated, orientation, box, expected):
    folder.labelled("z")
    folder.images("a.jpg", orientation=orientation)
    folder.voc("a.xml", [box], size=stated)
    assert {one.path.stem: one.boxes[0].tolist() for one in load_dataset(folder.root)}.get("a") == expected


def test_imglab_boxes_are_on_the_stored_pixels(folder):
    folder.images("a.jpg", orientation=3)
    box = "<box left='10' top='0' width='40' height='40' ignore='1'/>"
    (sample,) = load_dataset(
        folder.text("x.xml", f"<dataset><images><image file='a.jpg'>{box}</image></images></dataset>")
    )
    assert (sample.boxes.tolist(), sample.ignore.tolist()) == ([[50, 40, 90, 80]], [True])


def test_voc_lists(folder):
    for stem in "abcd":
        folder.images(f"JPEGImages/{stem}.jpg", f"SegmentationClass/{stem}.png")
        folder.voc(f"Annotations/{stem}.xml")
    lists = {"train": "a", "val": "b", "trainval": "a\r\nb\r\n", "test": "c\ngone", "train_test": "c -1"}
    for name, content in lists.items():
        folder.text(f"ImageSets/Main/{name}.txt", content)
    folder.text("ImageSets/Layout/train.txt", "c 1")
    for path in (folder.root, folder.root / "Annotations", folder.root / "JPEGImages"):
        data = load_dataset(path)
        stems = {name: "".join(sample.path.stem for sample in data.split(name)) for name in data.splits}
        assert stems == {"other": "d", "test": "c", "train": "a", "trainval": "ab", "val": "b"}
        assert (len(data), data.unannotated) == (4, 0)
        assert [problem.cause.split()[0] for problem in data.problems] == ["gone", "d.jpg:"]
    assert len(load_dataset(folder.root, "Training+validation")) == 2
    with pytest.raises(DatasetError, match="no split 'tset': its splits are other, test"):
        load_dataset(folder.root, "tset")


@pytest.mark.parametrize(
    ("places", "trained", "evaluated"),
    [
        ("train valid test", "train", "test"),
        ("Training val2017", "Training", "val2017"),
        ("more testing valid", "more valid", "testing"),
        ("bus train", "bus train", "bus train"),
        ("contest latest", "contest latest", "contest latest"),
    ],
)
def test_default_splits(folder, places, trained, evaluated):
    folder.labelled(*(f"{place}/a" for place in places.split()))
    data = load_dataset(folder.root)
    assert folder.names(data.for_training()) == [f"{place}/a.jpg" for place in trained.split()]
    assert folder.names(data[:].for_evaluation()) == [f"{place}/a.jpg" for place in evaluated.split()]


def test_a_test_split_is_trained_on_only_when_named(folder):
    folder.labelled("test/a")
    with pytest.raises(DatasetError, match="only a test split"):
        load_dataset(folder.root).for_training()
    for data in (load_dataset(folder.root, "test"), load_dataset(folder.root / "test", "test")):
        assert data.for_training() is data.for_evaluation() is data


def test_an_image_in_train_and_test_is_not_trained_on(folder, caplog):
    caplog.set_level(logging.INFO)
    folder.labelled("a", "b")
    folder.text("val.txt", "a\nb")
    folder.text("test.txt", "b.jpg")
    assert folder.names(load_dataset(folder.root).for_training()) == ["a.jpg"]
    assert "no train split: training on val" in caplog.text


def test_backgrounds_join_the_split_in_use(folder):
    folder.labelled("train/a", "test/b")
    folder.images("sky/c.jpg")
    data = load_dataset(folder.root, backgrounds=folder.root / "sky")
    assert folder.names(data.for_training()) == ["sky/c.jpg", "train/a.jpg"]
    assert (len(data.for_evaluation()), data.unannotated) == (1, 0)
    assert len(load_dataset(folder.root, "test", backgrounds=folder.root / "sky")) == 2


def test_a_copy_in_another_format_only_lends_its_splits(folder):
    folder.labelled("a", "b")
    header = "file,label,x1,y1,x2,y2\n"
    folder.text("test.csv", header + "a.jpg,cat,11,21,50,60\nb.jpg,cat,11,21,50,60")
    assert load_dataset(folder.root).splits == []
    folder.text("test.csv", header + "b.jpg,cat,11,21,50,60")
    data = load_dataset(folder.root)
    assert (data.classes, folder.names(data.for_training())) == (["cat"], ["a.jpg"])


def test_formats_that_cover_different_images_are_joined(folder):
    folder.labelled("a")
    folder.images("b.jpg")
    folder.text("more.csv", "file,label,x1,y1,x2,y2\nb.jpg,dog,1,1,9,9")
    assert load_dataset(folder.root).classes == ["cat", "dog"]


def test_loading_decodes_no_pixels(folder, monkeypatch):
    folder.labelled("a")
    monkeypatch.setattr(ImageFile.ImageFile, "load", lambda _: pytest.fail("decoded"))
    assert len(load_dataset(folder.root)) == 1


def test_limits_and_unusable_input(folder, monkeypatch):
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(10))
    folder.images("a.jpg")
    for name, content, cause in [
        (
            "bomb.xml",
            f'<!DOCTYPE a [<!ENTITY e0 "ha">{entities}]><annotation>&e10;</annotation>',
            "not valid XML",
        ),
        ("deep.json", "[" * 100_000, "not valid JSON"),
        ("odd.json", {"images": 3, "annotations": []}, "malformed COCO"),
        ("other.json", [1, 2], "not COCO"),
        ("sheet.xlsx", "", "not an annotation file"),
    ]:
        with pytest.raises(DatasetError, match=f"{name}: {cause}"):
            load_dataset(folder.text(name, content))
    with pytest.raises(DatasetError, match="no such file"):
        load_dataset(folder.root / "nothing")
    monkeypatch.setattr(files, "MAX_ANNOTATION_BYTES", 10)
    with pytest.raises(DatasetError, match="over the limit"):
        load_dataset(folder.voc("a.xml"))


def test_datasets_from_plain_lists():
    data = Dataset([Sample("a.jpg", [BOX], ["cat"]), Sample("b.jpg", [], []), Sample("c.jpg", [BOX])])
    assert (len(data[1:]), data.classes, data[0].ignore.tolist()) == (2, ["cat", "object"], [False])
    for boxes, labels in [([BOX], "cat"), ([BOX], []), (BOX, ["cat"]), ([[50, 50, 10, 10]], ["cat"])]:
        with pytest.raises(DatasetError, match=r"a\.jpg"):
            Sample("a.jpg", boxes, labels)


@pytest.mark.parametrize(
    ("name", "images", "trained", "evaluated", "boxes", "problems"),
    [
        ("voc2007-bicycle", 523, 323, 200, 1860, 0),
        ("raccoon", 200, 160, 40, 217, 0),
        ("raccoon/data/test_labels.csv", 40, 40, 40, 44, 0),
        ("bccd", 364, 205, 72, 4886, 2),
        ("bccd/test.csv", 364, 364, 364, 4886, 2),
        ("cards", 363, 296, 67, 670, 0),
        ("cards/train_labels.csv", 296, 296, 296, 527, 0),
        ("chess", 87, 58, 29, 762, 0),
        ("coco24", 25, 17, 8, 126, 0),
        ("coco24/config.yaml", 25, 17, 8, 126, 0),
        ("dlib-faces", 9, 4, 5, 43, 0),
        ("dlib-faces/testing.xml", 5, 5, 5, 25, 0),
    ],
)
def test_public_sets_load_as_they_are(shared_data, name, images, trained, evaluated, boxes, problems):
    data = load_dataset(shared_data / name)
    assert (len(data), len(data.for_training()), len(data.for_evaluation())) == (images, trained, evaluated)
    assert (sum(len(sample.boxes) for sample in data), len(data.problems)) == (boxes, problems)


def test_coco_agrees_with_pycocotools(shared_data):
    from pycocotools.coco import COCO

    file = shared_data / "chess/test/_annotations.coco.json"
    coco = COCO(file)
    for sample in load_dataset(file):
        expected = coco.imgToAnns[sample.image_id]
        assert sample.path.name == coco.imgs[sample.image_id]["file_name"]
        assert sample.labels.tolist() == [coco.cats[one["category_id"]]["name"] for one in expected]
        for (x1, y1, x2, y2), one in zip(sample.boxes, expected, strict=True):
            assert [x1, y1, x2 - x1, y2 - y1] == pytest.approx(one["bbox"], abs=1)


def test_a_split_whose_images_are_all_missing_is_reported(folder, caplog):
    folder.labelled("val/a")
    folder.voc("train/gone.xml")
    load_dataset(folder.root).for_training()
    assert "gone" in caplog.text


def test_a_mask_among_the_labels_is_not_the_image(folder):
    folder.images("pics/a.jpg", "labels/a.png")
    folder.voc("labels/a.xml", filename="a.jpg")
    assert folder.names(load_dataset(folder.root)) == ["pics/a.jpg"]
