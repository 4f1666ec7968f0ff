"""Classes, splits, conversion, downloads and video frames."""

import io
import json
import shutil
import zipfile

import numpy as np
import pytest
from PIL import Image

import pliant
from pliant.demo import make_scene
from pliant.io.video import video_writer
from pliant.labelling.converting import convert
from pliant.labelling.exporting import export_labels
from pliant.labelling.files.base import Box
from pliant.labelling.frames import frames_folder, save_distinct_frames

HEADER = "filename,class,xmin,ymin,xmax,ymax\n"


def contents(folder):
    data = pliant.load_dataset(folder)
    samples = {sample.path.name: (sample.labels.tolist(), sample.boxes.round(1).tolist()) for sample in data}
    return samples, {
        split: sorted(sample.path.name for sample in data.members(split)) for split in data.splits
    }


def test_classes_without_boxes_and_their_order_last(put, desk):
    put({"a.jpg": None})
    first = desk()
    assert [first.folder.add_class(name) for name in (" zebra  foal", "ant")] == ["zebra foal", "ant"]
    first.write("a.jpg", [Box((0, 0, 9, 9), "ant")])
    assert desk().folder.classes == ["zebra foal", "ant"]
    for name in ("", "x" * 101, "a\x00b"):
        with pytest.raises(pliant.PliantError, match="class name"):
            first.folder.add_class(name)


@pytest.mark.parametrize("split", ["train", "valid"])
def test_only_reviewed_photos_outside_the_test_split_train(put, desk, split):
    put(dict.fromkeys([f"{split}/a.jpg", f"{split}/b.jpg", f"{split}/c.jpg", "test/d.jpg"]))
    first = desk()
    for name, state in (
        (f"{split}/a.jpg", "reviewed"),
        (f"{split}/b.jpg", "proposed"),
        ("test/d.jpg", "reviewed"),
    ):
        first.write(name, [Box((0, 0, 9, 9), "ant")], state)
    for folder in (first.folder, desk().folder):
        assert [sample.path.name for sample in folder.samples()] == ["a.jpg"]


def test_another_format_is_converted_with_its_splits(tmp_path, put, desk):
    tables = {"train.csv": HEADER + "a.jpg,cat,1,2,30,40\n", "test.csv": HEADER + "b.jpg,dog,5,6,70,80\n"}
    put({"a.jpg": None, "b.jpg": None, "c.jpg": None} | tables)
    before, desk = contents(tmp_path), desk()
    with pytest.raises(pliant.PliantError, match="converted"):
        desk.write("c.jpg", [])
    aside = convert(tmp_path)
    assert {file.name: file.read_text() for file in aside.iterdir()} == tables
    assert contents(tmp_path) == before
    desk.folder.read_labels()
    desk.write("c.jpg", [])
    assert contents(tmp_path)[1] == {"train": ["a.jpg", "c.jpg"], "test": ["b.jpg"]}


@pytest.mark.parametrize("names", [("all.csv", "all.csv"), ("train.csv", "test.csv")])
def test_copies_are_set_aside_and_the_splits_that_they_gave_stay(tmp_path, put, desk, names):
    put({"a.jpg": None, "b.jpg": None})
    first, tables = desk(), {}
    for photo, table in zip(("a.jpg", "b.jpg"), names, strict=True):
        first.write(photo, [Box((0, 0, 30, 40), "cat")])
        tables[table] = tables.get(table, HEADER) + f"{photo},cat,1,1,30,40\n"
    put(tables)
    before = contents(tmp_path)
    assert {file.name for file in desk().folder.foreign} == set(names)
    convert(tmp_path)
    assert contents(tmp_path) == before and not desk().folder.foreign
    assert (tmp_path / "a.xml").exists()


def test_conversion_keeps_masks(tmp_path, put):
    shape = {"label": "cat", "shape_type": "polygon", "points": [[10, 10], [90, 10], [50, 80]]}
    put({"a.jpg": None, "a.json": json.dumps({"imagePath": "a.jpg", "shapes": [shape]})})
    masks = pliant.load_dataset(tmp_path)[0].masks
    convert(tmp_path)
    assert not (tmp_path / "a.json").exists() and masks.any()
    assert np.array_equal(pliant.load_dataset(tmp_path)[0].masks, masks)


@pytest.mark.parametrize("format", ["coco", "yolo", "voc"])
def test_a_download_reads_as_the_folder_does(tmp_path, tmp_path_factory, put, desk, format):
    put(dict.fromkeys(["a.jpg", "day 2/b.jpg", "c.jpg", "d.jpg"]))
    desk = desk()
    desk.write("a.jpg", [Box((0, 0, 30, 40), "zebra"), Box((50, 5, 90, 45), "ant")])
    desk.write("day 2/b.jpg", [])
    desk.write("c.jpg", [Box((0, 0, 30, 40), "ant")], "proposed")
    copy = tmp_path_factory.mktemp("copy")
    shutil.copytree(tmp_path, copy, ignore=shutil.ignore_patterns("*.xml", ".pliant"), dirs_exist_ok=True)
    name, content = export_labels(tmp_path, desk.folder.classes, format)
    if format == "coco":
        (copy / name).write_bytes(content)
    else:
        zipfile.ZipFile(io.BytesIO(content)).extractall(copy)
    assert contents(copy) == contents(tmp_path)


def test_a_video_gives_one_frame_a_scene(tmp_path, rng):
    scenes = [make_scene(rng)[0] for _ in range(3)]
    with video_writer(tmp_path / "walk.mp4", 4) as write:
        for at, scene in enumerate(np.repeat([0, 1, 0, 2], 4)):
            write(scenes[scene], at / 4)
    assert save_distinct_frames(tmp_path / "walk.mp4", lambda *_: None) == 3
    for file, scene in zip(sorted(frames_folder(tmp_path / "walk.mp4").iterdir()), scenes, strict=True):
        assert np.abs(np.asarray(Image.open(file), float) - scene).mean() < 8
