"""Where a folder could be read in two ways: the format's own rule, or a refusal that names both."""

import numpy as np
import pytest

from pliant import Dataset, PliantError, Sample, load_dataset
from pliant.datasets.formats import yolo
from pliant.errors import DatasetError

BOX = [10, 20, 50, 60]
ROW = "0 0.3 0.5 0.4 0.5\n"
HEADER = "file,label,x1,y1,x2,y2\n"


def coco(boxes, size=(100, 80), **extra):
    images = [
        {"id": n, "file_name": name, "width": size[0], "height": size[1]} for n, name in enumerate(boxes)
    ]
    items = [{"image_id": n, "category_id": 1, "bbox": box} | extra for n, box in enumerate(boxes.values())]
    return {"images": images, "annotations": items, "categories": [{"id": 1, "name": "cat"}]}


def boxes_of(data):
    return {sample.path.name: sample.boxes.round(6).tolist() for sample in data}


def causes(data):
    return "\n".join(map(str, data.problems))


def yolo_set(folder, *stems):
    for stem in stems:
        folder.images(f"images/{stem}.jpg")
        folder.text(f"labels/{stem}.txt", ROW)


def test_a_blank_line_in_the_class_list_keeps_its_number(folder):
    folder.images("a.jpg")
    folder.text("a.txt", ROW + "2" + ROW[1:])
    folder.text("classes.txt", "cat\r\n\r\ndog\r\nbird\r\n")
    assert load_dataset(folder.root)[0].labels.tolist() == ["cat", "dog"]


def test_each_folder_goes_by_its_own_class_list_read_once(folder, monkeypatch):
    for n in range(20):
        folder.images(f"{n}/a.jpg")
        folder.text(f"{n}/a.txt", ROW)
        folder.text(f"{n}/classes.txt", f"class {n}")
    files, read_text = [], yolo.read_text
    monkeypatch.setattr(yolo, "read_text", lambda file: files.append(file) or read_text(file))
    assert all(sample.labels[0] == f"class {sample.path.parent.name}" for sample in load_dataset(folder.root))
    assert len(files) == 40


@pytest.mark.parametrize("info", [{}, {"contributor": "Label Studio"}])
def test_one_file_saw_all_its_turned_photos_one_way(folder, info):
    folder.images("a.jpg", "b.jpg", orientation=6)
    boxes = {"a.jpg": [10, 20, 40, 40]} | ({} if info else {"b.jpg": [10, 60, 40, 35]})
    assert boxes_of(load_dataset(folder.text("x.json", coco(boxes) | {"info": info})))["a.jpg"] == [BOX]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("x-export.csv", '"image","xmin","ymin","xmax","ymax","label"\n"a.jpg",10,20,50,60,"cat"'),
        ("x.csv", HEADER + "a.jpg,cat,10,20,50,60\nb.jpg,cat,60,10,95,30"),
    ],
)
def test_boxes_on_the_stored_pixels_are_turned(folder, name, content):
    folder.images("a.jpg", "b.jpg", orientation=6)
    assert boxes_of(load_dataset(folder.text(name, content)))["a.jpg"] == [[20, 10, 60, 50]]


def test_cvats_coco_has_the_angle_beside_the_box(folder):
    folder.images("a.jpg")
    file = folder.text("x.json", coco({"a.jpg": [20, 30, 60, 20]}, attributes={"rotation": 90.0}))
    assert boxes_of(load_dataset(file)) == {"a.jpg": [[40, 10, 60, 70]]}


@pytest.mark.parametrize(
    "files",
    [
        {"data.yaml": "train: keep.txt\nnames: [cat]", "keep.txt": "./images/train/a.jpg"},
        {"data.yaml": "train: [images/train/a.jpg]\nnames: [cat]"},
        {"train.txt": "images/train/a.jpg"},
    ],
)
def test_a_list_is_the_whole_split(folder, files):
    yolo_set(folder, "train/a", "train/b", "train_rejected/c")
    for name, content in files.items():
        folder.text(name, content)
    assert folder.names(load_dataset(folder.root).for_training()) == ["images/train/a.jpg"]


@pytest.mark.parametrize(
    ("places", "splits"),
    [
        ("train train_rejected test", {"train": 1, "test": 1, "other": 1}),
        ("test_tubes dev_boards", {}),
        ("blood_test urine_test", {}),
        ("fish_train fish_test", {"train": 1, "test": 1}),
        ("TrainImages test-set", {"train": 1, "test": 1}),
    ],
)
def test_a_split_comes_only_from_a_splits_name(folder, places, splits):
    folder.labelled(*(f"{place}/a" for place in places.split()))
    data = load_dataset(folder.root)
    assert {name: len(data.members(name)) for name in data.splits} == splits


@pytest.mark.parametrize("end", ["1", "7", "0.9 1", "0.9 12"])
def test_track_ids_are_no_coordinates(folder, end):
    folder.images("a.jpg")
    folder.text("a.txt", f"{ROW[:-1]} {end}")
    assert boxes_of(load_dataset(folder.root)) == {"a.jpg": [BOX]}


def test_key_points_without_a_yaml_are_no_polygons(folder):
    folder.images("a.jpg", "b.jpg")
    folder.text("a.txt", f"{ROW[:-1]} 0.2 0.5 2 0.4 0.6 2")
    folder.text("b.txt", f"{ROW[:-1]} 0.0 0.0 0 0.0 0.0 0")
    assert boxes_of(load_dataset(folder.root)) == {"a.jpg": [BOX], "b.jpg": [BOX]}


@pytest.mark.parametrize("config", ["path: .\ntrain: train.txt\nnames: {0: cat}", None])
def test_listed_images_without_a_label_file_are_background(folder, config):
    yolo_set(folder, "train/a")
    folder.images("images/train/b.jpg", "images/train/c.jpg")
    folder.text("train.txt", "data/images/train/a.jpg\ndata/images/train/b.jpg\n")
    if config:
        folder.text("data.yaml", config)
    assert boxes_of(load_dataset(folder.root).for_training()) == {"a.jpg": [BOX], "b.jpg": []}


def test_listed_images_are_no_background_while_labelling_is_under_way(folder):
    yolo_set(folder, "a")
    folder.images("images/b.jpg")
    folder.text("train.txt", "images/a.jpg\nimages/b.jpg\n")
    folder.text("labels/pliant-proposals.sha256", "")
    assert boxes_of(load_dataset(folder.root).for_training()) == {"a.jpg": [BOX]}


@pytest.mark.parametrize("subsets", [("Train", "Test"), ("day1", "day2")])
def test_cvat_frames_start_again_in_each_subset(folder, subsets):
    folder.images(*(f"images/{subset}/frame_000000.png" for subset in subsets))
    box = '<box frame="0" outside="0" xtl="10" ytl="20" xbr="50" ybr="60"/>'
    tracks = "".join(f'<track label="{subset}" subset="{subset}">{box}</track>' for subset in subsets)
    folder.text("annotations.xml", f"<annotations>{tracks}</annotations>")
    data = load_dataset(folder.root)
    for subset in subsets:
        (sample,) = data.split(subset)
        assert (sample.path.parent.name, sample.labels.tolist()) == (subset, [subset])


@pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
def test_imglab_escapes_nothing(folder, encoding):
    folder.images("Zoë's cat & dog.jpg")
    box = "<box top='20' left='10' width='40' height='40'><label>Möwe <3 &amp; co</label></box>"
    text = (
        "<?xml version='1.0' encoding='ISO-8859-1'?>\n<dataset><name>R&D</name><images>"
        f"<image file='Zoë's cat & dog.jpg'>{box}</image></images></dataset>"
    )
    folder.path("x.xml").write_bytes(text.encode(encoding))
    assert load_dataset(folder.root).classes == ["Möwe <3 & co"]


@pytest.mark.parametrize(
    "files",
    [
        {"labels.csv": HEADER + "a.jpg,cat,10,20,50,60", "old.csv": HEADER + "a.jpg,dog,10,20,50,60"},
        {"labels.csv": HEADER + "a.jpg,cat,10,20,50,60", "old.json": coco({"a.jpg": [10, 20, 20, 20]})},
        {"labels.csv": HEADER + "a.jpg,,,,,", "a.txt": ROW},
        {"one/a.txt": ROW, "two/a.txt": ROW + ROW.replace("0.3", "0.7")},
        {"data.yaml": "train: .\nnames: [cat]", "data - Copy.yaml": "train: .\nnames: [dog]", "a.txt": ROW},
        {"data.yaml": "train: .\nnames: [cat]", "b.yaml": "val: .\nnames: [cat]", "a.txt": ROW},
        {"classes.txt": "cat", "obj.names": "dog", "a.txt": ROW},
    ],
)
def test_files_that_disagree_are_refused_naming_both(folder, files):
    folder.images("a.jpg")
    first, second, *_ = [folder.text(name, content) for name, content in files.items()]
    with pytest.raises(DatasetError, match="disagree") as refusal:
        load_dataset(folder.root)
    assert str(first) in str(refusal.value) and str(second) in str(refusal.value)
    assert len(load_dataset(first if first.name != "a.txt" else first.parent)) == 1


def test_copies_that_agree_load_and_the_format_can_be_chosen(folder):
    folder.labelled("a")
    folder.text("a.txt", ROW)
    folder.text("x.json", coco({"a.jpg": [11, 21, 39, 39]}))
    data = load_dataset(folder.root)
    assert (data.format, boxes_of(data), data.problems) == ("VOC XML", {"a.jpg": [BOX]}, [])
    assert load_dataset(folder.root, format="yolo").classes == ["0"]
    with pytest.raises(DatasetError, match="no annotations in CSV"):
        load_dataset(folder.root, format="csv")


def test_the_folder_of_the_images_can_be_given(folder):
    folder.images("far/away/new/a.jpg", "far/away/old/a.jpg", "labels/a.jpg")
    for file in (
        folder.text("labels/x.csv", HEADER + "a.jpg,cat,10,20,50,60"),
        folder.text("y/a.txt", ROW).parent,
    ):
        data = load_dataset(file, images=folder.root / "far/away/new")
        assert folder.names(data) == ["far/away/new/a.jpg"]


@pytest.mark.parametrize(
    "files",
    [
        {"runs/detect/predict/labels/b.txt": ROW, "runs/detect/predict/labels/a.txt": "0 .5 .5 .1 .1"},
        {"predictions/b.txt": ROW, "predictions/a.txt": "0 .5 .5 .1 .1"},
        {"images/b.txt": ROW[:-1] + " 0.8"},
        {"found.json": coco({"a.jpg": [1, 1, 9, 9], "b.jpg": [1, 1, 9, 9]}, score=0.7)},
    ],
)
def test_a_trainers_predictions_are_not_labels(folder, files):
    yolo_set(folder, "a")
    folder.images("images/b.jpg")
    for name, content in files.items():
        folder.text(name, content)
    assert boxes_of(load_dataset(folder.root)) == {"a.jpg": [BOX]}


@pytest.mark.parametrize(
    "files",
    [
        {"x.csv": HEADER + "day1/b.jpg,cat,10,20,50,60\nday2/a.jpg,cat,10,20,50,60"},
        {"x.json": coco({"C:\\me\\day1\\b.jpg": [10, 20, 40, 40], "C:\\me\\day2\\a.jpg": [10, 20, 40, 40]})},
        {"xml/day1/b.xml": None, "xml/day2/a.xml": None},
        {"day1/b.txt": ROW, "day2/a.txt": ROW},
        {"labels/day1/b.txt": ROW, "labels/day2/a.txt": ROW},
    ],
)
def test_a_missing_images_boxes_do_not_land_on_a_namesake(folder, files):
    folder.images("day1/a.jpg", "day1/b.jpg")
    for name, content in files.items():
        folder.text(name, content) if content else folder.voc(name)
    data = load_dataset(folder.root)
    assert boxes_of(data) == {"b.jpg": [BOX]}
    assert "missing" in causes(data) or "not used" in causes(data)


@pytest.mark.parametrize("inner", ["cam", "images"])
@pytest.mark.parametrize("kind", ["csv", "voc", "yaml", "list"])
def test_nor_on_a_namesake_that_differs_higher_up(folder, inner, kind):
    folder.images(f"beach/{inner}/a.jpg", f"beach/{inner}/b.jpg")
    names = [f"forest/{inner}/a.jpg", f"beach/{inner}/b.jpg"]
    if kind == "csv":
        folder.text("x.csv", HEADER + "".join(f"{name},cat,10,20,50,60\n" for name in names))
    elif kind == "voc":
        folder.voc("forest/xml/a.xml")
        folder.voc("beach/xml/b.xml")
    else:
        folder.text("train.txt", "\n".join(names))
        folder.text("x.yaml", "names: [cat]\ntrain: train.txt" if kind == "yaml" else "")
        for stem in "ab":
            folder.text(f"beach/{inner}/{stem}.txt", ROW)
    data = load_dataset(folder.root).for_training()
    assert boxes_of(data) == {"b.jpg": [BOX]}
    assert "missing" in causes(data)


def test_labels_beside_other_photos_stay_in_their_folder(folder):
    folder.labelled("beach/b")
    folder.images("beach/a.jpg", "forest/c.jpg")
    folder.voc("forest/a.xml")
    assert boxes_of(load_dataset(folder.root)) == {"b.jpg": [BOX]}


def test_another_machines_folders_may_have_any_name(folder):
    folder.images("train/a.jpg", "test/b.jpg")
    rows = (f"C:/Users/test/{name},cat,10,20,50,60\n" for name in ("train/a.jpg", "test/b.jpg"))
    assert len(load_dataset(folder.text("x.csv", HEADER + "".join(rows)))) == 2


def test_cvats_voc_has_the_angle_among_the_attributes(folder):
    folder.images("a.jpg")
    file = folder.voc("a.xml", [(21, 31, 80, 50)])
    angle = "<attributes><attribute><name>rotation</name><value>90.0</value></attribute></attributes>"
    file.write_text(file.read_text().replace("</object>", f"{angle}</object>"))
    assert boxes_of(load_dataset(folder.root)) == {"a.jpg": [[40, 10, 60, 70]]}


@pytest.mark.parametrize(("angle", "named"), [("0.0", False), ("30", True)])
def test_a_tables_angle_is_named(folder, angle, named):
    folder.images("a.jpg")
    data = load_dataset(folder.text("x.csv", f"file,cx,cy,w,h,Angle\na.jpg,30,40,40,40,{angle}"))
    assert ("'Angle' is not applied" in causes(data)) == named


def test_votts_table_is_known_under_another_name(folder):
    folder.images("a.jpg", orientation=3)
    folder.text("x.csv", '"image","xmin","ymin","xmax","ymax","label"\n"a.jpg",50,20,90,60,"cat"')
    assert boxes_of(load_dataset(folder.root)) == {"a.jpg": [BOX]}


@pytest.mark.parametrize(
    ("row", "box", "has_points"),
    [
        ("0.7 0.5 0.2 0.25 0.65 0.45 0 0 0.75 0.6", [60, 30, 80, 50], True),
        ("0.7 0.5 0.2 0.25 0.65 0.45 0.98 0.75 0.6 0.4", [60, 30, 80, 50], True),
        ("0.5 0.5 0.6 0.5 0.6 0.6 0.5 0.6", [50, 40, 60, 48], False),
        ("0.1 0.25 0.5 0.25 0.5 0.75 0.1 0.75", BOX, False),
    ],
)
def test_key_points_without_visibilities_are_told_from_polygons(folder, row, box, has_points):
    folder.images("a.jpg")
    folder.text("a.txt", f"0 {row}")
    data = load_dataset(folder.root)
    assert (boxes_of(data), data[0].points is not None) == ({"a.jpg": [box]}, has_points)


def test_a_renamed_folder_is_found_but_another_days_is_not(folder):
    folder.images("day1/a.jpg")
    assert len(load_dataset(folder.text("x.csv", HEADER + "frames/a.jpg,cat,10,20,50,60"))) == 1
    with pytest.raises(DatasetError, match="missing"):
        load_dataset(folder.text("x.csv", HEADER + "day2/a.jpg,cat,10,20,50,60"))


@pytest.mark.parametrize("kind", ["coco", "csv"])
@pytest.mark.parametrize(
    ("written", "present", "found"),
    [
        ("forest/a", "beach/a", ""),
        ("forest/cam/a", "beach/cam/a", ""),
        ("C:/me/forest/a C:/me/forest/c", "beach/a beach/b", ""),
        ("images/a images/b", "beach/a", ""),
        ("forest/a forest/b forest/c forest/d", "beach/a beach/b beach/x beach/y", ""),
        ("forest/a forest/b reef/c", "beach/a beach/b reef/c", "reef/c"),
        ("images/a images/b", "images/a old/b", "images/a"),
        ("C:/images/a C:/images/b", "images/a images/rejected/b", "images/a"),
        # Renamed, partly copied, divided since, and joined from two machines.
        ("forest/a forest/b forest/c", "wood/a wood/b wood/x wood/y", "wood/a wood/b"),
        ("all/a all/b all/c all/d all/e", "some/a some/b", "some/a some/b"),
        ("images/a images/b", "test/a train/b", "test/a train/b"),
        ("images/a D:/bob/b", "images/a images/b", "images/a images/b"),
    ],
)
def test_another_folder_stands_in_only_if_it_shows_a_renaming(folder, kind, written, present, found):
    folder.images(*(f"{stem}.jpg" for stem in present.split()))
    names = [f"{stem}.jpg" for stem in written.split()]
    if kind == "coco":
        folder.text("x.json", coco(dict.fromkeys(names, (10, 20, 40, 40))))
    else:
        folder.text("x.csv", HEADER + "".join(f"{name},cat,10,20,50,60\n" for name in names))
    if found:
        assert folder.names(load_dataset(folder.root)) == [f"{stem}.jpg" for stem in found.split()]
    else:
        with pytest.raises(DatasetError, match="give it as --images"):
            load_dataset(folder.root)
        assert load_dataset(folder.root, images=folder.path(present.split()[0]).parent)


@pytest.mark.parametrize(
    ("names", "count", "cause"),
    [
        ("a.jpg A.JPG", 2, ""),
        ("a.jpg ./a.jpg", 2, ""),
        ("a.jpg a.png", 1, "has its own annotation"),
        ("C:/x/a.jpg C:/y/a.jpg", 0, "could also be"),
    ],
)
def test_two_names_for_one_photo(folder, names, count, cause):
    folder.images("a.jpg", "b.jpg")
    rows = [f"{name},cat,{at},20,50,60\n" for at, name in enumerate([*names.split(), "b.jpg"])]
    data = load_dataset(folder.text("x.csv", HEADER + "".join(rows)))
    assert len(boxes_of(data).get("a.jpg", [])) == count and cause in causes(data)


def test_a_stale_name_inside_a_file_does_not_take_another_files_photo(folder):
    folder.labelled("a")
    folder.voc("gone.xml", label="dog", filename="a.jpg")
    data = load_dataset(folder.root)
    assert data.classes == ["cat"] and "has its own annotation" in causes(data)


def test_two_photos_of_one_name_are_both_named(folder):
    folder.images("a.jpg", "a.png", "b.jpg")
    folder.text("a.txt", ROW)
    folder.text("b.txt", ROW)
    data = load_dataset(folder.root)
    assert folder.names(data) == ["b.jpg"] and "a.jpg or" in causes(data) and "a.png" in causes(data)


def test_clipped_boxes_and_unknown_splits_are_named_in_training(folder, caplog):
    folder.images("a.jpg", "b.jpg", "c.jpg")
    rows = "a.jpg,cat,80,60,180,160,train\nb.jpg,cat,1,1,9,9,trian\nc.jpg,cat,1,1,9,9,"
    data = load_dataset(folder.text("x.csv", HEADER.replace("\n", ",split\n") + rows)).for_training()
    assert boxes_of(data) == {"a.jpg": [[80, 60, 100, 80]]}
    for words in ("clipped to 4%", "b.jpg: in the unknown split 'trian'", "c.jpg: in no split"):
        assert words in caplog.text


def test_a_folder_in_no_split_is_a_problem(folder):
    folder.labelled("train/a", "trian/b", "test/c")
    assert (
        causes(load_dataset(folder.root)) == f"{folder.root / 'trian'}: b.jpg: in no split, so not trained on"
    )


def test_label_studio_tasks_that_nobody_finished_are_not_background(folder):
    folder.images("a.jpg", "b.jpg", "c.jpg", "d.jpg")
    result = [{"value": {"x": 10, "y": 25, "width": 40, "height": 50}}]
    answers = {"a": [{"result": []}], "b": [], "c": [{"result": [], "was_cancelled": True}]}
    answers["d"] = [{"result": []}, {"result": result}]
    tasks = [
        {"data": {"image": f"{stem}.jpg"}, "annotations": own, "predictions": [{"result": result}]}
        for stem, own in answers.items()
    ]
    data = load_dataset(folder.text("x.json", tasks))
    assert boxes_of(data) == {"a.jpg": []} and "2 annotations differ" in causes(data)


def test_a_list_of_coco_ids_loads_alone_but_labels_nothing(folder):
    folder.images("a.jpg", "b.jpg")
    info = {key: value for key, value in coco({"a.jpg": None}).items() if key != "annotations"}
    for path in (folder.text("image_info.json", info), folder.root):
        data = load_dataset(path)
        assert (data[0].image_id, data.category_ids) == (0, {"cat": 1})
    folder.voc("b.xml")
    assert folder.names(load_dataset(folder.root)) == ["b.jpg"]


def test_the_table_that_a_refusal_shows_can_be_read(folder):
    folder.images("a.jpg", "day2/b.jpg", "c.jpg", size=(200, 100))
    folder.text("gt.txt", "a.jpg 1,2,3,4,0")
    with pytest.raises(DatasetError, match=r"gt\.txt") as refusal:
        load_dataset(folder.root)
    table = "\n".join(str(refusal.value).splitlines()[-5:])
    assert [len(sample.boxes) for sample in load_dataset(folder.text("x.csv", table))] == [2, 1, 0]


@pytest.mark.parametrize(
    "call",
    [
        lambda root: load_dataset(None),
        lambda root: load_dataset(root, 3),
        lambda root: load_dataset(root, backgrounds=["x"]),
        lambda root: load_dataset(root, format=["voc"]),
        lambda root: load_dataset(root, images=3),
        lambda root: load_dataset(root).split(None),
        lambda root: load_dataset(root)["train"],
        lambda root: Dataset(root),
        lambda root: Dataset([root]),
        lambda root: Dataset([], splits=["train"]),
        lambda root: Dataset([], splits={"train": 3}),
        lambda root: Sample(3),
        lambda root: Sample(np.zeros(3)),
        lambda root: Sample(root, {"x": 1}),
        lambda root: Sample(root, [BOX], [None]),
        lambda root: Sample(root, [BOX], ignore=["no"]),
        lambda root: Sample(root, [BOX], points=[[1, 2]]),
        lambda root: Sample(np.zeros((80, 100)), [BOX], masks=np.zeros((1, 100, 80))),
    ],
)
def test_wrong_types_are_named(folder, call):
    folder.labelled("a")
    with pytest.raises(PliantError):
        call(folder.root)
