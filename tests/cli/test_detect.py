import csv
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO

import pliant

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
    assert summary.resumed == (4 if name == "r.jsonl" else 2)


def test_an_interrupted_run_resumes_but_not_with_other_options(run, model, photos):
    def interrupt(result):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        pliant.detect_batch(pliant.load(model), "photos", "r.jsonl", on_result=interrupt)
    ran = run("detect", model, "photos", "-o", "r.jsonl", "--resume", "--levels-per-octave", 2)
    assert ran.code == 2 and "another model, options" in ran.err
    assert "1 done before" in run("detect", model, "photos", "-o", "r.jsonl", "--resume").err
    assert [line["image"] for line in records(Path("r.jsonl").read_text())] == NAMES


@pytest.mark.parametrize("changed", ["min_confidence", "exact"])
def test_resuming_notices_a_threshold_or_a_score_that_differs_a_little(model, photos, tmp_path, changed):
    detector, output = pliant.load(model), tmp_path / "r.jsonl"
    pliant.detect_batch(detector, photos, output)
    weakest = min(one["confidence"] for line in records(output.read_text()) for one in line["detections"])
    value = True if changed == "exact" else weakest + 1e-6
    with pytest.raises(pliant.PliantError, match="another model, options"):
        pliant.detect_batch(detector, photos, output, resume=True, **{changed: value})


def test_drawings_mirror_the_inputs_and_replace_only_drawings(run, model, photos):
    for _ in range(2):
        assert run("detect", model, "photos", "--draw", "photos/out").code == 0
    drawn = sorted(path.relative_to(photos / "out").as_posix() for path in (photos / "out").rglob("*.*"))
    assert drawn == [name[7:] for name in NAMES]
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
    labelled = [sample for sample in pliant.load_dataset(photos) if len(sample.boxes)]
    assert len(labelled) == 3
    for sample in labelled:
        assert np.allclose(sample.boxes, pliant.load(model).detect(sample.path).boxes, atol=0.51)
        assert set(sample.labels) == {"fish"}

    corrected = (photos / "a").with_suffix(suffix)
    corrected.write_text("corrected")
    assert "3 existing label files kept" in run(*command).err and corrected.read_text() == "corrected"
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
