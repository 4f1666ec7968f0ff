"""Edits in place, judged by what `load_dataset` then reads and by what else the files still hold."""

import json
from dataclasses import replace

import numpy as np
import pytest
import yaml
from PIL import Image

import pliant
from pliant.labelling.files.base import Box
from pliant.labelling.photo import ConflictError

VOC = """<annotation verified="yes">
\t<filename>a.jpg</filename><source><database>Mine</database></source><!-- checked -->
\t<size><width>200</width><height>100</height></size>
\t<object><name>cat</name><pose>Left</pose>
\t\t<bndbox><xmin>11.5</xmin><ymin>21</ymin><xmax>50</xmax><ymax>60</ymax></bndbox>
\t\t<part><name>ear</name><bndbox><xmin>12</xmin><ymin>22</ymin><xmax>19</xmax><ymax>29</ymax></bndbox></part>
\t</object>
\t<object><name>unfinished</name></object>
\t<object><name>dog</name><bndbox><xmin>101</xmin><ymin>11</ymin><xmax>150</xmax><ymax>90</ymax></bndbox></object>
</annotation>"""
COCO = {
    "info": {"year": 2020},
    "images": [{"id": 7, "file_name": "a.jpg", "width": 200, "height": 100, "license": 3}],
    "annotations": [
        {"id": 4, "image_id": 7, "category_id": 5, "bbox": [10.5, 20, 39.5, 40], "area": 600}
        | {"segmentation": [[12, 22, 48, 22, 30, 58]], "keypoints": [20, 30, 2], "attributes": {"age": 3}},
        {"id": 5, "image_id": 7, "category_id": 5},
        {"id": 9, "image_id": 7, "category_id": 2, "bbox": [100, 10, 50, 80]},
    ],
    "categories": [{"id": 2, "name": "dog"}, {"id": 5, "name": "cat", "keypoints": ["nose"]}],
}
YOLO = "0 0.15125 0.4 0.1975 0.4 # the first\n0 nonsense\n1 0.5 0.1 0.75 0.1 0.6 0.9\n"
SETS = {
    "voc": {"a.jpg": None, "b.jpg": None, "a.xml": VOC},
    "coco": {"a.jpg": None, "b.jpg": None, "labels.json": json.dumps(COCO)},
    "yolo": {"a.jpg": None, "b.jpg": None, "a.txt": YOLO, "classes.txt": "cat\r\ndog\r\n"},
}
KEPT = {
    "voc": ("a.xml", ['verified="yes"', "Mine", "<!-- checked -->", "Left", "ear", "unfinished", "11.5"]),
    "coco": (
        "labels.json",
        ["2020", '"license": 3', "[[12, 22, 48, 22, 30, 58]]", "[20, 30, 2]", '"age": 3', "600"],
    ),
    "yolo": ("a.txt", ["# the first", "0 nonsense"]),
}
formats = pytest.mark.parametrize("format", SETS)


def loaded(folder):
    return {
        sample.path.name: sorted(zip(sample.labels.tolist(), sample.boxes.round(1).tolist(), strict=True))
        for sample in pliant.load_dataset(folder)
    }


def as_loaded(boxes):
    return sorted((box.label, list(box.corners)) for box in boxes)


@formats
def test_an_edit_keeps_all_else(tmp_path, put, desk, format):
    put(SETS[format])
    desk = desk()
    cat, dog = desk.read("a.jpg").boxes
    assert as_loaded([cat, dog]) == [("cat", [10.5, 20, 50, 60]), ("dog", [100, 10, 150, 90])]
    photo = (tmp_path / "a.jpg").read_bytes()
    boxes = [
        replace(cat, corners=(10.5, 20, 70, 66)),
        replace(dog, label="cat"),
        Box((0, 0, 9, 9), "a <b> & é"),
    ]
    desk.write("a.jpg", boxes)
    assert loaded(tmp_path) == {"a.jpg": as_loaded(boxes)}
    file, pieces = KEPT[format]
    assert [piece for piece in pieces if piece not in (tmp_path / file).read_text("utf-8")] == []
    assert (tmp_path / "a.jpg").read_bytes() == photo


@formats
def test_undoing_a_deletion_brings_back_the_whole_entry(tmp_path, put, desk, format):
    put(SETS[format])
    desk = desk()
    boxes = desk.read("a.jpg").boxes
    desk.write("a.jpg", [])
    desk.write("b.jpg", [Box((at, 0, at + 9, 9), "dog") for at in range(0, 100, 10)])
    desk.write("a.jpg", boxes)
    file, pieces = KEPT[format]
    assert [piece for piece in pieces if piece not in (tmp_path / file).read_text()] == []
    if format == "coco":
        ids = [item["id"] for item in json.loads((tmp_path / file).read_text())["annotations"]]
        assert len(set(ids)) == len(ids) == 13


@formats
def test_random_edits_read_back_in_every_state(tmp_path, put, desk, rng, format):
    put(SETS[format])
    before, desk = loaded(tmp_path), desk()
    boxes = []
    for state in rng.choice(["reviewed", "proposed", "unlabelled"], 25):
        x, y = rng.integers(0, 80, 2).tolist()
        new = Box((x, y, x + int(rng.integers(2, 100)), y + 20), str(rng.choice(["cat", "7", "no"])))
        boxes = [box for box in boxes if rng.random() < 0.7] + [new]
        boxes = [replace(box, pending=state == "proposed" and at > 0) for at, box in enumerate(boxes)]
        desk.write("b.jpg", boxes, state)
        labels = desk.read("b.jpg")
        assert labels.state == state
        expected = [] if state == "unlabelled" else [replace(box, entry="") for box in boxes]
        assert [replace(box, entry="") for box in labels.boxes] == expected
        assert loaded(tmp_path) == before | ({"b.jpg": as_loaded(boxes)} if state == "reviewed" else {})
        assert len(pliant.load_dataset(tmp_path).proposed_images) == (state == "proposed")
        boxes = labels.boxes


@formats
def test_accepting_a_proposal_unchanged_makes_it_reviewed(tmp_path, put, desk, format):
    put(SETS[format])
    desk().write("b.jpg", [Box((5, 5, 50, 50), "cat", pending=True)], "proposed")
    again = desk()
    assert again.photo("b.jpg").state == "proposed"
    again.write("b.jpg", again.read("b.jpg").boxes)
    assert loaded(tmp_path)["b.jpg"] == [("cat", [5, 5, 50, 50])]


@formats
@pytest.mark.parametrize("name", ["dog", "lion"])
def test_renaming_and_merging_keep_states(tmp_path, put, desk, format, name):
    put(SETS[format])
    first = desk()
    first.write("b.jpg", [Box((5, 5, 50, 50), "cat", pending=True)], "proposed")
    stale = first.read("a.jpg")
    first.folder.rename_class("cat", name)
    assert sorted(label for label, _ in loaded(tmp_path)["a.jpg"]) == sorted([name, "dog"])
    again = desk()
    assert set(again.folder.classes) == {name, "dog"}
    assert (again.read("b.jpg").state, again.read("b.jpg").boxes[0].label) == ("proposed", name)
    with pytest.raises(ConflictError):
        first.folder.save(first.photo("a.jpg"), stale.boxes, "reviewed", stale.version, "another tab")


@pytest.mark.parametrize("format", ["voc", "coco"])
def test_ignoring(tmp_path, put, desk, format):
    put(SETS[format])
    desk = desk()
    for ignore in (True, False):
        cat, dog = desk.read("a.jpg").boxes
        desk.write("a.jpg", [replace(cat, ignore=ignore), dog])
        assert pliant.load_dataset(tmp_path)[0].ignore.tolist() == [ignore, False]


def test_yolo_refuses_to_lose_an_ignored_mark(put, desk):
    put(SETS["yolo"])
    with pytest.raises(pliant.PliantError, match="no room"):
        desk().write("b.jpg", [Box((5, 5, 50, 50), "cat", ignore=True)])


def test_a_yolo_polygon_follows_its_box(tmp_path, put, desk):
    put(SETS["yolo"])
    desk = desk()
    desk.write("a.jpg", [replace(desk.read("a.jpg").boxes[1], corners=(0, 0, 100, 40))])
    assert np.loadtxt((tmp_path / "a.txt").read_text().splitlines()[:1]).tolist() == [
        1,
        0,
        0,
        0.5,
        0,
        0.2,
        0.4,
    ]


@pytest.mark.parametrize("names", ["[cat, dog]", "\n- cat\n- dog", "\n  0: cat\n  1: dog"])
def test_a_yolo_set_gains_a_class_and_keeps_its_points(tmp_path, put, desk, names):
    config = f"# mine\ntrain: images/train\nnc: 2\nnames: {names}\n# points\nkpt_shape: [1, 3]\n"
    row = "1 0.5 0.5 0.2 0.2 0.45 0.55 2\n"
    put(
        {
            "images/train/a.jpg": None,
            "images/train/b.jpg": None,
            "labels/train/a.txt": row,
            "data.yaml": config,
        }
    )
    desk = desk()
    desk.write(
        "images/train/a.jpg", [replace(desk.read("images/train/a.jpg").boxes[0], corners=(0, 0, 120, 60))]
    )
    desk.write("images/train/b.jpg", [Box((0, 0, 20, 20), "no: yes")])
    text = (tmp_path / "data.yaml").read_text()
    assert "# mine" in text and "# points" in text and yaml.safe_load(text)["nc"] == 3
    first, second = pliant.load_dataset(tmp_path)
    assert np.allclose(first.points, [[[90, 55]]]) and first.labels.tolist() == ["dog"]
    assert np.isnan(second.points).all() and second.labels.tolist() == ["no: yes"]
    assert (tmp_path / "labels/train/b.txt").exists()


def test_numbered_yolo_classes_keep_their_numbers(tmp_path, put, desk):
    put({"a.jpg": None, "b.jpg": None, "a.txt": "2 0.5 0.5 0.2 0.2\n"})
    desk().write("b.jpg", [Box((0, 0, 20, 20), "cat")])
    assert loaded(tmp_path) == {"a.jpg": [("2", [80, 40, 120, 60])], "b.jpg": [("cat", [0, 0, 20, 20])]}


def test_the_last_yolo_photos_do_not_become_background(tmp_path, put, desk):
    put({f"{at}.jpg": None for at in range(12)} | {f"{at}.txt": "0 0.5 0.5 0.2 0.2" for at in range(10)})
    desk().write("10.jpg", [Box((0, 0, 20, 20), "0")])
    assert "11.jpg" not in loaded(tmp_path)


@pytest.mark.parametrize(("stored", "orientation"), [((400, 200), 1), ((200, 100), 6), ((200, 100), 8)])
def test_labels_for_a_resized_or_turned_photo_stay_in_their_own_frame(
    tmp_path, put, desk, stored, orientation
):
    put({"a.xml": VOC})
    exif = Image.Exif()
    exif[274] = orientation
    Image.new("RGB", stored).save(tmp_path / "a.jpg", exif=exif)
    before, desk = loaded(tmp_path), desk()
    cat, dog = desk.read("a.jpg").boxes
    assert before == {"a.jpg": as_loaded([cat, dog])}
    boxes = [cat, replace(dog, corners=(20, 30, 60, 90))]
    desk.write("a.jpg", boxes)
    assert loaded(tmp_path) == {"a.jpg": as_loaded(boxes)}


@pytest.mark.parametrize("format", ["voc", "coco"])
def test_a_turned_box_keeps_its_angle_until_it_is_moved(tmp_path, put, desk, format):
    angle = "<attributes><attribute><name>rotation</name><value>90</value></attribute></attributes>"
    turned = COCO["annotations"][2] | {"attributes": {"rotation": 90}}
    voc, coco = VOC.replace("<name>dog</name>", f"<name>dog</name>{angle}"), COCO | {"annotations": [turned]}
    put({"a.jpg": None} | ({"a.xml": voc} if format == "voc" else {"labels.json": json.dumps(coco)}))
    desk = desk()
    dog = desk.read("a.jpg").boxes[-1]
    assert dog.corners == (85, 25, 165, 75)
    for box in (replace(dog, label="cat"), replace(dog, corners=(85, 25, 190, 75))):
        desk.write("a.jpg", [box])
        assert loaded(tmp_path) == {"a.jpg": as_loaded([box])}


def test_new_labels_go_where_the_others_are(tmp_path, put, desk):
    put({"JPEGImages/a.jpg": None, "JPEGImages/b.jpg": None, "Annotations/a.xml": VOC})
    desk().write("JPEGImages/b.jpg", [])
    assert (tmp_path / "Annotations/b.xml").exists() and loaded(tmp_path)["b.jpg"] == []


def test_photos_of_one_stem_get_a_file_each(tmp_path, put, desk):
    put({"a.jpg": None, "a.png": None})
    desk = desk()
    for name in ("a.jpg", "a.png"):
        desk.write(name, [Box((0, 0, 20, 20), name)])
    assert loaded(tmp_path) == {name: [(name, [0, 0, 20, 20])] for name in ("a.jpg", "a.png")}


@pytest.mark.parametrize(("format", "file"), [("voc", "b.xml"), ("yolo", "b.txt")])
def test_a_file_that_cannot_be_read_is_not_written_over(tmp_path, put, desk, format, file):
    put(SETS[format] | {file: "<annotation> a cat on a mat"})
    with pytest.raises(pliant.PliantError, match=file):
        desk().write("b.jpg", [])
    assert (tmp_path / file).read_text() == "<annotation> a cat on a mat"


@formats
def test_a_change_by_another_writer_is_a_conflict(put, desk, format):
    put(SETS[format])
    mine, theirs = desk(), desk()
    labels = mine.read("a.jpg")
    theirs.write("a.jpg", labels.boxes[:1])
    with pytest.raises(ConflictError):
        mine.folder.save(mine.photo("a.jpg"), [], "reviewed", labels.version, "me")
    mine.write("b.jpg", [])
    assert len(theirs.read("a.jpg").boxes) == 1


@formats
def test_a_full_disk_leaves_the_old_labels(tmp_path, put, desk, monkeypatch, format):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    put(SETS[format])
    before, desk = loaded(tmp_path), desk()
    labels = desk.read("a.jpg")
    with monkeypatch.context() as patch, pytest.raises(pliant.PliantError, match="No space left"):
        patch.setattr("os.fsync", full)
        desk.write("a.jpg", [])
    assert desk.read("a.jpg") == labels and loaded(tmp_path) == before


CAT = "0 0.5 0.5 0.2 0.2\n"
LISTED = {
    "yolo": (
        {
            "labels/a.txt": CAT,
            "labels/t.txt": CAT,
            "data.yaml": "train: mine.txt\ntest: test.txt\nnames: [cat]",
        },
        {"mine.txt": "/content/set/images/a.jpg", "test.txt": "./images/t.jpg\n./images/u.jpg\n"},
        {"mine.txt": "/content/set/images/a.jpg\n/content/set/images/b.png\n"},
    ),
    "voc": (
        {"Annotations/a.xml": VOC, "Annotations/t.xml": VOC.replace("a.jpg", "t.jpg")},
        {f"ImageSets/Main/{name}.txt": "a\r\n" for name in ("train", "trainval")}
        | {"ImageSets/Main/test.txt": "t\r\nu\r\n", "ImageSets/Main/cat_train.txt": "a  1\r\n"},
        {f"ImageSets/Main/{name}.txt": "a\r\nb\r\n" for name in ("train", "trainval")},
    ),
}


@pytest.mark.parametrize("format", LISTED)
def test_a_reviewed_photo_joins_the_training_lists_unless_it_is_in_another(tmp_path, put, desk, format):
    def texts():
        return {name: (tmp_path / name).read_bytes().decode() for name in lists}

    labels, lists, extended = LISTED[format]
    put(dict.fromkeys(["images/a.jpg", "images/b.png", "images/t.jpg", "images/u.jpg"]) | labels | lists)
    desk, box = desk(), Box((0, 0, 20, 20), "cat")
    desk.write("images/b.png", [box], "proposed")
    assert texts() == lists and desk.read("images/u.jpg").state == "unlabelled"
    for name in ("images/b.png", "images/b.png", "images/u.jpg"):
        desk.write(name, [box])
    assert texts() == lists | extended
    for samples in (pliant.load_dataset(tmp_path).for_training(), desk.folder.samples()):
        assert sorted(sample.path.name for sample in samples) == ["a.jpg", "b.png"]
    desk.write("images/b.png", [], "unlabelled")
    assert [text.split() for text in texts().values()] == [text.split() for text in lists.values()]


def test_a_photo_in_a_new_folder_joins_the_list(tmp_path, put, desk):
    put(
        {"images/a.jpg": None, "images/day 2/a.jpg": None, "labels/a.txt": CAT, "train.txt": "images/a.jpg\n"}
    )
    put({"data.yaml": "train: train.txt\nnames: [cat]"})
    desk().write("images/day 2/a.jpg", [Box((0, 0, 20, 20), "cat")])
    assert len(pliant.load_dataset(tmp_path).for_training()) == 2


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("[cat, 'dog'] # pets", '["lion", \'dog\', "ant"] # pets'),
        ("{0: cat, 1: dog}", '{0: "lion", 1: dog, 2: "ant"}'),
        ("\r\n- cat # c\r\n- dog # d\r\n", '\r\n- "lion" # c\r\n- dog # d\r\n- "ant"\r\n'),
        ("\n    0: cat # c\n    1: dog", '\n    0: "lion" # c\n    1: dog\n    2: "ant"'),
    ],
)
def test_a_yaml_keeps_the_spelling_and_comments_of_its_names(tmp_path, put, desk, before, after):
    put({"a.jpg": None, "b.jpg": None, "a.txt": CAT, "data.yaml": f"names: {before}"})
    desk = desk()
    desk.folder.rename_class("cat", "lion")
    desk.write("b.jpg", [Box((0, 0, 20, 20), "ant")])
    assert (tmp_path / "data.yaml").read_bytes().decode() == f"names: {after}"


def test_coco_categories_without_boxes_are_offered(put, desk):
    more = [{"id": 0, "name": "pets"}, {"id": 8, "name": "ant", "supercategory": "pets"}]
    put({"a.jpg": None, "labels.json": json.dumps(COCO | {"categories": COCO["categories"] + more})})
    assert desk().folder.classes == ["dog", "cat", "ant"]
