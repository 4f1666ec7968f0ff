import csv
import functools
import json
import ntpath
import os
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image, ImageOps
from pycocotools.coco import COCO
from pycocotools.mask import decode

import pliant
from pliant.batch import sources
from pliant.cli.common import class_list
from pliant.cli.searching import thresholds
from pliant.io.writing import exclusive
from pliant.numerics.boxes import iou

NAMES = ["photos/a.jpg", "photos/b.JPG", "photos/blank.png", "photos/more/a.jpg"]


def records(text):
    return [json.loads(line) for line in text.splitlines()]


def test_every_format_holds_what_the_api_finds(run, model, photos):
    detector = pliant.load(model)
    expected = [detector.detect(name) for name in NAMES]
    boxes = np.vstack([found.boxes for found in expected])
    assert len(boxes) >= 3
    for name in ("r.jsonl", "r.csv", "r.json"):
        assert run("detect", model, "photos", "-o", name).code == 0

    lines = records(Path("r.jsonl").read_text())
    assert [line["image"] for line in lines] == NAMES and lines[2]["detections"] == []
    assert np.allclose([one["box"] for line in lines for one in line["detections"]], boxes, atol=0.01)
    assert run("detect", model, "photos", "--json", "--jobs", 1).out == Path("r.jsonl").read_text()

    rows = list(csv.DictReader(Path("r.csv").read_text().splitlines()))
    assert np.allclose([[float(row[k]) for k in ("x1", "y1", "x2", "y2")] for row in rows], boxes, atol=0.01)
    assert run("detect", model, "photos", "--format", "csv").out.encode() == Path("r.csv").read_bytes()

    coco = np.array([one["bbox"] for one in json.loads(Path("r.json").read_text())])
    assert np.allclose(np.hstack([coco[:, :2], coco[:, :2] + coco[:, 2:]]), boxes, atol=0.02)
    assert [len(one.detections) for one in pliant.detect_files(detector, photos)] == list(map(len, expected))
    assert "photos/blank.png: nothing found" in run("detect", model, "photos").out


def test_coco_results_keep_the_ids_of_the_annotations(run, model, photos):
    annotations = {
        "info": {},
        "images": [{"id": 70 - n, "file_name": name[7:]} for n, name in enumerate(NAMES)],
        "categories": [{"id": 3, "name": "eel"}, {"id": 9, "name": "fish"}],
        "annotations": [{"id": 1, "image_id": 70, "category_id": 9, "bbox": [1, 1, 50, 50]}],
    }
    (photos / "labels.json").write_text(json.dumps(annotations))
    assert run("detect", model, "photos", "-o", "r.json").code == 0
    results = COCO(photos / "labels.json").loadRes("r.json").anns.values()
    assert {(one["image_id"], one["category_id"]) for one in results} == {(70, 9), (69, 9), (67, 9)}

    refused = run("detect", model, "photos", "-o", "photos/labels.json")
    assert refused.code == 2 and json.loads((photos / "labels.json").read_text()) == annotations


def test_a_bad_file_does_not_stop_the_batch(run, model, photos):
    (photos / "a0.jpg").write_bytes((photos / "a.jpg").read_bytes()[:2000])
    ran = run("detect", model, "photos", "gone.jpg", "--json")
    assert ran.code == 1 and [line["image"] for line in records(ran.out)] == NAMES
    assert "photos/a0.jpg" in ran.err and "gone.jpg: no such file" in ran.err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["gone.jpg"], "gone.jpg: no such file"),
        (["photos", "--classes", "eel"], "no class 'eel'"),
        (["photos", "--min-size", 90, "--max-size", 80], "80"),
        (["photos", "--max-size", 2], "at least"),
        (["photos", "--draw", "photos", "--overwrite"], "would replace it"),
        (["photos", "--labels", "x", "--label-format", "coco"], "voc or yolo"),
    ],
)
def test_bad_input_gives_one_message_and_loses_nothing(run, model, photos, arguments, cause):
    run("detect", model, "photos/a.jpg", "-o", "r.jsonl")
    before = Path("r.jsonl").read_bytes(), (photos / "a.jpg").read_bytes()
    ran = run("detect", model, *arguments, "-o", "r.jsonl")
    assert ran.code == 2 and cause in ran.err and len(ran.err.splitlines()) == 1
    assert (Path("r.jsonl").read_bytes(), (photos / "a.jpg").read_bytes()) == before


@pytest.mark.parametrize("name", ["r.jsonl", "r.csv", "r.json"])
def test_resuming_from_any_cut_gives_the_same_file(model, photos, tmp_path, name, rng):
    detector, output = pliant.load(model), tmp_path / name
    pliant.detect_batch(detector, photos, output)
    whole = output.read_bytes()
    for cut in [0, 1, whole.index(b"\n") + 1, *rng.integers(len(whole), size=5), len(whole)]:
        output.write_bytes(whole[:cut])
        summary = pliant.detect_batch(detector, photos, output, resume=True)
        assert output.read_bytes() == whole
        assert summary.images + summary.resumed == 4
    assert summary.resumed == 4


def test_an_interrupted_run_resumes_but_not_with_other_options(run, model, photos):
    def interrupt(result):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        pliant.detect_batch(pliant.load(model), "photos", "r.jsonl", on_result=interrupt)
    ran = run("detect", model, "photos", "-o", "r.jsonl", "--resume", "--levels-per-octave", 2)
    assert ran.code == 2 and "another model, options" in ran.err
    assert "1 done before" in run("detect", model, "photos", "-o", "r.jsonl", "--resume").err
    assert [line["image"] for line in records(Path("r.jsonl").read_text())] == NAMES


@pytest.mark.parametrize(
    "changed", [{"min_confidence": 0.2599}, {"exact": True}, {"size_range": (None, 900)}, {"every": 2}, {}]
)
def test_resuming_refuses_any_other_option_or_model(model, photos, tmp_path, changed):
    detector, output = pliant.load(model), tmp_path / "r.jsonl"
    pliant.detect_batch(detector, photos, output, min_confidence=0.26, exact=False)
    assert (
        pliant.detect_batch(pliant.load(model), photos, output, resume=True, min_confidence=0.26).resumed == 4
    )
    other = detector if changed else replace(detector, training_digests=frozenset())
    with pytest.raises(pliant.PliantError, match=f"changed: {next(iter(changed), 'model')}"):
        pliant.detect_batch(other, photos, output, resume=True, **{"min_confidence": 0.26} | changed)


@pytest.mark.parametrize("name", ["r.jsonl", "r.csv", "r.json"])
def test_a_replaced_photo_is_searched_again(run, model, photos, name):
    def rows(path):
        text = Path(path).read_text()
        if name != "r.json":
            return sorted(text.splitlines())
        found = json.loads(text)
        assert len({row["image_id"] for row in found}) == len({row["file_name"] for row in found})
        return sorted((row["file_name"], row["bbox"]) for row in found)

    first, second = (Image.open(photos / photo).copy() for photo in ("a.jpg", "b.JPG"))
    first.save(photos / "0.bmp")
    run("detect", model, "photos", "-o", name)
    before = (photos / "0.bmp").stat()
    second.save(photos / "0.bmp")
    os.utime(photos / "0.bmp", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (photos / "0.bmp").stat().st_size == before.st_size
    assert "4 done before" in run("detect", model, "photos", "-o", name, "--resume", "--counts", "c.csv").err
    run("detect", model, "photos", "-o", f"new-{name}", "--counts", "new-c.csv")
    assert rows(name) == rows(f"new-{name}")
    assert sorted(Path("c.csv").read_text().split()) == sorted(Path("new-c.csv").read_text().split())


@pytest.mark.parametrize("name", ["r.jsonl", "r.csv", "r.json"])
@pytest.mark.parametrize("inputs", [["photos"], NAMES[1:]])
def test_a_deleted_photo_leaves_the_resumed_results(run, model, photos, name, inputs):
    run("detect", model, "photos", "-o", name)
    assert NAMES[0] in Path(name).read_text()
    Path(NAMES[0]).unlink()
    ran = run("detect", model, *inputs, "-o", name, "--resume", "--counts", "c.csv")
    assert ran.code == 0 and "are gone: 1" in ran.err and "3 done before" in ran.err
    assert NAMES[0] not in Path(name).read_text() and NAMES[3] in Path(name).read_text()
    assert [line.split(",")[0] for line in Path("c.csv").read_text().split()[1:]] == NAMES[1:]
    assert name != "r.json" or json.loads(Path(name).read_text())


def test_resuming_with_fewer_inputs_keeps_the_results_of_the_others(run, model, photos):
    run("detect", model, "photos", "-o", "r.jsonl")
    assert run("detect", model, "photos/more", "-o", "r.jsonl", "--resume").code == 0
    assert [line["image"] for line in records(Path("r.jsonl").read_text())] == NAMES


def test_a_drawing_beside_its_photo_is_not_counted(run, model, photos):
    Path("scans").mkdir()
    Image.open(photos / "a.jpg").save("scans/a.tif")
    for _ in range(2):
        ran = run("detect", model, "scans", "--draw", "scans", "--json")
        assert [line["image"] for line in records(ran.out)] == ["scans/a.tif"]
    assert Path("scans/a.tif.jpg").exists()


def test_resuming_trusts_no_file_that_was_copied_or_edited(run, model, photos):
    run("detect", model, "photos", "-o", "r.jsonl")
    whole = Path("r.jsonl").read_text()
    Path("copy.jsonl").write_text(whole[:-30])
    assert run("detect", model, "photos/a.jpg", "-o", "copy.jsonl", "--resume").code == 2
    assert "searched again" in run("detect", model, "photos", "-o", "copy.jsonl", "--resume").err
    assert Path("copy.jsonl").read_text() == whole
    Path("r.jsonl").write_text(whole.replace("fish", "crab", 1))
    for options in (["--resume"], []):
        ran = run("detect", model, "photos", "-o", "r.jsonl", *options)
        assert ran.code == 2 and "edited" in ran.err and "crab" in Path("r.jsonl").read_text()
    assert run("detect", model, "photos", "-o", "r.jsonl", "--overwrite").code == 0


def test_a_second_run_on_one_output_is_refused(run, model, photos):
    others = []

    def run_another(result):
        others.append(run("detect", model, "photos", "-o", photos / ".." / "r.jsonl", "--overwrite"))

    pliant.detect_batch(pliant.load(model), "photos", "r.jsonl", on_result=run_another)
    assert all(ran.code == 2 and "being written" in ran.err for ran in others)
    assert [line["image"] for line in records(Path("r.jsonl").read_text())] == NAMES
    with exclusive("m.html"):
        assert "being written" in run("inspect", model, "-o", "m.html").err


def test_counts_have_a_row_for_every_image(run, relabelled, photos):
    model = relabelled("image")
    expected = [
        ["image", "image_count"],
        *([name, str(len(pliant.load(model).detect(name)))] for name in NAMES),
    ]
    for _ in range(2):
        assert run("detect", model, "photos", "--counts", "c.csv").code == 0
        assert list(csv.reader(Path("c.csv").read_text().splitlines())) == expected
    Path("c.csv").write_text("image,image_count\nphotos/a.jpg,7\n")
    assert run("detect", model, "photos", "--counts", "c.csv").code == 2 and "7" in Path("c.csv").read_text()


def test_ids_of_a_coco_file_without_annotations(run, model, photos):
    images = [{"id": 70 - n, "file_name": name[7:]} for n, name in enumerate(NAMES)]
    Path("info.json").write_text(json.dumps({"images": images, "categories": [{"id": 17, "name": "fish"}]}))
    found = json.loads(run("detect", model, "photos", "--format", "coco", "--ids", "info.json").out)
    assert {(row["image_id"], row["category_id"]) for row in found} == {(70, 17), (69, 17), (67, 17)}


def test_classes_and_thresholds_may_hold_commas(run, relabelled, photos):
    model = relabelled("fish, k=2")
    assert ": fish, k=2 " in run("detect", model, "photos/a.jpg", "--classes", "fish, k=2").out
    assert "nothing" in run("detect", model, "photos/a.jpg", "--min-confidence", "fish, k=2=1").out
    assert "no class 'eel'" in run("detect", model, "photos", "--min-confidence", "eel=0.5").err
    known = ["a", "b", "a, b", "c"]
    assert class_list(["c,a,b", "a"], known) == ["c", "a, b", "a"]
    assert thresholds(["c=0.6, a, b=.1"], known) == {"c": 0.6, "a, b": 0.1}
    assert thresholds(["0.3", "c=1"], known) == {"a": 0.3, "b": 0.3, "a, b": 0.3, "c": 1}
    for bad in ("2", "fish", "nan", "a=", "=1"):
        assert run("detect", model, "photos", "--min-confidence", bad).code == 2


def test_masks_and_points_reach_every_format(model, photos, tmp_path, monkeypatch):
    def with_shapes(self, image, **options):
        found = plain(self, image, **options)
        points = np.stack([found.boxes[:, :2], np.full((len(found), 2), np.nan)], axis=1)
        return replace(found, mask_grids=np.tile(np.eye(4), (len(found), 1, 1)), points=points)

    plain, detector = pliant.Detector.detect, pliant.load(model)
    monkeypatch.setattr(pliant.Detector, "detect", functools.wraps(plain)(with_shapes))
    for name in ("r.jsonl", "r.csv", "r.json"):
        pliant.detect_batch(detector, [photos / "blank.png", photos / "a.jpg"], tmp_path / name)
    found = detector.detect(photos / "a.jpg")
    line = records((tmp_path / "r.jsonl").read_text())[1]["detections"][0]
    coco = json.loads((tmp_path / "r.json").read_text())[0]
    row = next(csv.DictReader((tmp_path / "r.csv").read_text().splitlines()))
    assert line["mask"] == coco["segmentation"] and np.array_equal(decode(line["mask"]), found.masks[0])
    assert line["points"] == [line["box"][:2], None] and coco["keypoints"] == [*line["box"][:2], 2, 0, 0, 0]
    assert int(row["mask_area"]) == line["mask_area"] == found.masks[0].sum()


@pytest.mark.parametrize(
    "wrong",
    [
        {"inputs": 3},
        {"inputs": np.zeros((9, 9))},
        {"output": 3},
        {"draw": 3},
        {"every": "2"},
        {"conf": 0.5},
        {"progress": True},
        {"on_result": 3},
        {"labels": "new", "label_format": []},
    ],
)
def test_wrong_types_are_named(model, photos, wrong):
    with pytest.raises(pliant.PliantError):
        pliant.detect_batch(pliant.load(model), **{"inputs": photos} | wrong)


def test_inputs_on_two_windows_drives(monkeypatch):
    monkeypatch.setattr(sources, "os", SimpleNamespace(path=ntpath))
    files = [r"C:\a\x.jpg", r"D:\a\x.jpg"]
    assert sources.names_below([r"C:\a", r"D:\a"], files) == [r"C\a\x.jpg", r"D\a\x.jpg"]


@pytest.mark.parametrize(
    "command",
    [
        "inspect MODEL -o mine.png",
        "inspect MODEL -o mine.html",
        "align photos/a.jpg photos/b.JPG -o mine.png",
        "align photos/a.jpg photos/b.JPG --flow mine.flo",
        "index photos -o mine.index",
    ],
)
def test_commands_replace_only_their_own_files(run, model, photos, command):
    arguments = [model if word == "MODEL" else word for word in command.split()]
    assert [run(*arguments).code for _ in range(2)] == [0, 0]
    Path(arguments[-1]).write_bytes(mine := (photos / "blank.png").read_bytes())
    ran = run(*arguments)
    assert ran.code == 2 and "exists" in ran.err and Path(arguments[-1]).read_bytes() == mine


def test_drawings_mirror_the_inputs_and_replace_only_drawings(run, model, photos):
    for _ in range(2):
        assert run("detect", model, "photos", "--draw", "photos/out").code == 0
    drawn = sorted(path.relative_to(photos / "out").as_posix() for path in (photos / "out").rglob("*.*"))
    assert drawn == [name[7:] for name in NAMES]
    assert [len(sources.find_sources(folder)) for folder in (photos, photos / "out")] == [len(NAMES)] * 2
    left, top, _, bottom = pliant.load(model).detect(NAMES[0]).boxes[0]
    red, green, _ = Image.open(photos / "out" / "a.jpg").getpixel(
        (round(left) + 1, round((top + bottom) / 2))
    )
    assert green > red + 60

    before = (photos / "more" / "a.jpg").read_bytes()
    assert run("detect", model, "photos/a.jpg", "--draw", "photos/more").code == 2
    assert (photos / "more" / "a.jpg").read_bytes() == before


@pytest.mark.parametrize(("format", "suffix"), [("voc", ".xml"), ("yolo", ".txt")])
def test_labels_load_back_and_existing_ones_are_kept(run, model, photos, format, suffix):
    command = "detect", model, "photos", "--labels", "photos", "--label-format", format
    assert run(*command).code == 0
    assert not (photos / "blank").with_suffix(suffix).exists()
    assert run("accept", "photos").code == 0
    labelled = [sample for sample in pliant.load_dataset(photos) if len(sample.boxes)]
    assert len(labelled) == 3
    for sample in labelled:
        assert np.allclose(sample.boxes, pliant.load(model).detect(sample.path).boxes, atol=0.51)
        assert set(sample.labels) == {"fish"}

    corrected = (photos / "a").with_suffix(suffix)
    corrected.write_text("corrected")
    assert "3 labelled photos left alone" in run(*command).err and corrected.read_text() == "corrected"
    run(*command, "--overwrite")
    assert corrected.read_text() != "corrected"


def test_yolo_labels_keep_the_ids_of_an_existing_class_list(run, model, photos):
    (photos / "classes.txt").write_text("eel\nray")
    run("detect", model, "photos", "--labels", "photos", "--label-format", "yolo")
    assert (photos / "classes.txt").read_text().split() == ["eel", "ray", "fish"]
    assert (photos / "a.txt").read_text().startswith("2 ")


def test_yolo_labels_follow_the_yaml_of_their_dataset(run, model, photos):
    Path("data.yaml").write_text("names: {0: eel, 4: fish}")
    run("detect", model, "photos", "--labels", "labels/train", "--label-format", "yolo")
    assert Path("labels/train/a.txt").read_text().startswith("4 ")

    Path("data.yaml").unlink()
    ran = run("detect", model, "photos", "--labels", "labels/train", "--label-format", "yolo")
    assert ran.code == 2 and "no class names" in ran.err


def test_names_stay_text(run, relabelled, photos):
    model = relabelled("=1+[red]\x1b[2J")
    (photos / "a.jpg").rename("@a,b.jpg")
    row = list(csv.reader(run("detect", model, "@a,b.jpg", "--format", "csv").out.splitlines()))[1]
    assert row[:2] == ["./@a,b.jpg", "'=1+[red]\x1b[2J"]
    assert "=1+[red]\\x1b[2J" in run("detect", model, "@a,b.jpg", "--draw", "out").out


def test_deep_copies_give_the_detections_of_the_8_bit_photo(model, photos):
    grey = np.asarray(ImageOps.autocontrast(Image.open(photos / "a.jpg").convert("L")))
    detector = pliant.load(model)
    expected = detector.detect(grey, min_confidence=0)[:2]
    for deep in (
        (grey * 1.96 + 7400).astype("u2"),
        (grey * 4.0 - 500).astype("i4"),
        (grey / 17 + 20).astype("f4"),
    ):
        Image.fromarray(deep).save(photos / "deep.tif")
        found = detector.detect(photos / "deep.tif", min_confidence=0)[:2]
        assert iou(expected.boxes, found.boxes).max(axis=1).min() > 0.9
        assert found.scores == pytest.approx(expected.scores, abs=0.5)
