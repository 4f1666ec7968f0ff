import json
from dataclasses import replace

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import pliant
from pliant.datasets.duplicates import content_digest
from pliant.errors import DatasetError, OptionError
from pliant.io.images import read_image

A, B, C = [0, 0, 10, 10], [20, 0, 30, 10], [40, 0, 50, 10]


class Scripted:
    """Stands in for a detector: each "image" is a JSON list of the label, box and confidence to report."""

    def thresholds(self, given):
        own = dict.fromkeys(self.classes, 0.5 if given is None or isinstance(given, dict) else given)
        return own | given if isinstance(given, dict) else own

    def __init__(self, classes=("cat", "dog"), trained_on=()):
        self.classes = list(classes)
        self.training_digests = frozenset(content_digest(sample.path) for sample in trained_on)

    def detect(self, path, *, min_confidence, jobs, classes):
        rows = sorted(json.loads(path.read_text()), key=lambda row: -row[2])
        labels, boxes, confidences = (np.array([row[column] for row in rows]) for column in range(3))
        zeros = np.zeros(len(rows))
        found = pliant.Detections(
            boxes.reshape(-1, 4), labels.astype(str), confidences, confidences, *[zeros] * 4, (99, 99)
        )
        return found[found.confidences >= min_confidence]


@pytest.fixture
def sample(tmp_path):
    def make(reported, *truth, **flags):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.jpg"
        path.write_text(json.dumps(reported))
        return pliant.Sample(path, *truth, **flags)

    return make


def test_figures_and_mistakes_of_a_worked_example(sample):
    reported = [["cat", A, 0.9], ["cat", C, 0.8], ["cat", A, 0.7], ["cat", B, 0.2]]
    data = pliant.Dataset([sample(reported, [A, B, C], ["cat", "cat", "dog"]), sample([])])
    result = pliant.evaluate(Scripted(["cat", "dog", "owl"]), data)
    assert result.ap["cat"] == pytest.approx(0.5 * 1 + 0.5 * 0.5)
    assert result.ap["dog"] == 0 and np.isnan(result.ap["owl"])
    assert result.mean_ap == pytest.approx(0.375)
    assert (result.precision, result.recall) == pytest.approx((1 / 3, 1 / 3))
    assert result.curves["cat"].recall.tolist() == [0.5, 0.5, 0.5, 1]
    assert [one.reason for one in result.false_positives] == ["labelled dog", "a second box on one object"]
    assert [(one.label, one.confidence) for one in result.misses] == [("dog", 0), ("cat", 0.2)]
    assert json.loads(json.dumps(result.as_dict(), allow_nan=False))["ap"]["owl"] is None

    lower = pliant.evaluate(Scripted(), data, min_confidence=0.1, classes=["cat"])
    assert (lower.mean_ap, lower.recall) == (result.ap["cat"], 1)


@pytest.mark.parametrize("protocol", ["voc07", "voc12", "coco"])
def test_difficult_objects_count_neither_way(sample, protocol):
    one = sample([["cat", B, 0.9], ["cat", A, 0.8]], [A, B, C], ["cat"] * 3, ignore=[False, True, True])
    assert pliant.evaluate(Scripted(), pliant.Dataset([one]), protocol).mean_ap == pytest.approx(1)


@pytest.mark.parametrize("protocol", ["voc07", "voc12", "coco"])
def test_no_detections_score_zero(sample, protocol):
    assert pliant.evaluate(Scripted(), pliant.Dataset([sample([], [A], ["cat"])]), protocol).mean_ap == 0


def test_coco_ap_equals_a_plain_run_of_pycocotools(sample, rng, capsys):
    samples, truths, detections = [], [], []
    for image in range(12):
        boxes = rng.uniform(10, 60, (5, 4))
        labels, crowd = rng.integers(2, size=5), rng.random(5) < 0.2
        guesses, scores = np.tile(boxes, (3, 1)) + rng.normal(0, 2, (15, 4)), rng.random(15)
        for box, label, crowded in zip(boxes.tolist(), labels.tolist(), crowd.tolist(), strict=True):
            extra = {"id": len(truths) + 1, "area": box[2] * box[3], "iscrowd": crowded}
            truths.append({"image_id": image, "category_id": label, "bbox": box, **extra})
        reported = []
        for (x, y, w, h), label, score in zip(guesses.tolist(), labels.tolist() * 3, scores, strict=True):
            detections.append({"image_id": image, "category_id": label, "bbox": [x, y, w, h], "score": score})
            reported.append([["cat", "dog"][label], [x, y, x + w, y + h], score])
        boxes[:, 2:] += boxes[:, :2]
        samples.append(sample(reported, boxes, np.array(["cat", "dog"])[labels], crowd=crowd))
    result = pliant.evaluate(Scripted(), pliant.Dataset(samples), "coco")
    assert capsys.readouterr().out == ""

    coco = COCO()
    images, categories = [{"id": image} for image in range(12)], [{"id": 0}, {"id": 1}]
    coco.dataset = {"info": {}, "images": images, "categories": categories, "annotations": truths}
    coco.createIndex()
    oracle = COCOeval(coco, coco.loadRes(detections), "bbox")
    oracle.evaluate(), oracle.accumulate(), oracle.summarize()
    ours = [np.mean([getattr(one, key) for one in result.classes.values()]) for key in ("ap", "ap50", "ap75")]
    assert 0.1 < ours[0] < 0.9 and ours == pytest.approx(oracle.stats[:3])


def test_training_images_are_never_called_held_out(sample, caplog):
    seen, unseen = sample([["cat", A, 0.9]], [A], ["cat"]), sample([["cat", B, 0.8]], [A], ["cat"])
    copy = sample([["cat", A, 0.9]], [A], ["cat"])
    result = pliant.evaluate(Scripted(trained_on=[seen]), pliant.Dataset([copy, unseen]))
    assert (result.held_out, result.seen_in_training, result.mean_ap, result.unseen_mean_ap) == (
        False,
        1,
        0.5,
        0,
    )
    assert "1 of 2 images were seen in training" in caplog.text


def test_the_test_split_is_the_default_and_unreadable_images_are_named(sample, caplog):
    train, test, gone = (sample([["cat", box, 0.9]], [A], ["cat"]) for box in (B, A, C))
    gone.path.unlink()
    data = pliant.Dataset([train, test, gone], splits={"train": [train], "test": [test, gone]})
    result = pliant.evaluate(Scripted(), data)
    assert (result.split, result.images, result.mean_ap) == ("test", 1, 1)
    assert str(gone.path) in result.skipped[0] and str(gone.path) in caplog.text


def test_requests_that_make_no_sense_are_refused(sample):
    data = pliant.Dataset([sample([], [A], ["Cat"])])
    with pytest.raises(DatasetError, match=r"no boxes of the model's classes \(cat, dog\); it has Cat"):
        pliant.evaluate(Scripted(), data)
    with pytest.raises(OptionError, match="voc12, voc07, coco"):
        pliant.evaluate(Scripted(), data, "voc")


def test_counting_errors_at_each_class_s_threshold(sample):
    reported = [["cat", A, 0.9], ["cat", B, 0.6], ["cat", C, 0.6], ["dog", C, 0.3]]
    data = [
        sample(reported, [A, B], ["cat", "cat"], ignore=[False, True]),
        sample([], [A, B, C], ["cat", "cat", "dog"]),
    ]
    result = pliant.evaluate(Scripted(), data)
    assert [score.count_error for score in result.classes.values()] == [(1 + 2) / 2, (0 + 1) / 2]
    result = pliant.evaluate(Scripted(), data, min_confidence={"cat": 0.7, "dog": 0.2})
    assert [score.count_error for score in result.classes.values()] == [(0 + 2) / 2, (1 + 1) / 2]
    assert result.table()[1][0][-2:] == ["1.00", "0.70"] and result.as_dict()["threshold"] is None
    assert "Mean AP 16.7" in repr(result) and "<th>count error</th>" in result._repr_html_()


def test_masks_and_points_of_a_worked_example(sample):
    class Shaped(Scripted):
        def detect(self, path, **options):
            found = super().detect(path, **options)
            points = np.stack([found.boxes[:, :2], found.boxes[:, 2:]], axis=1)
            return replace(found, mask_grids=np.ones((len(found), 2, 2)), points=points)

    masks = np.zeros((3, 99, 99), bool)
    masks[0, :10, :10], masks[1, :3, 20:30] = True, True  # IoU 1 and 0.3; the third has no mask
    masks[0, 8:10] = False  # 0.8
    points = [[[3, 4], [10, 10]], [[20, 1], [np.nan] * 2], [[np.nan] * 2] * 2]
    reported = [["cat", C, 0.95], ["cat", A, 0.9], ["cat", B, 0.8]]
    data = [sample(reported, [A, B, C], ["cat"] * 3, masks=lambda: masks, points=points), sample([])]
    result = pliant.evaluate(Shaped(), data)
    assert result.mask_ap == pytest.approx(51 / 101) and result.classes["cat"].mask_iou == pytest.approx(0.55)
    assert result.point_error == pytest.approx((0.25 + 0.1) / 2) and "mask AP" in result.table()[0]
    assert pliant.evaluate(Shaped(), data, "coco").mask_ap == pytest.approx(0.7 * 51 / 101)
    assert "mask AP" not in pliant.evaluate(Scripted(), data).table()[0]


def test_images_in_memory(demo_folder, tmp_path):
    detector, data = (
        pliant.load(demo_folder / "fish.pliant"),
        pliant.load_dataset(demo_folder / "scenes" / "test")[:4],
    )
    held = [pliant.Sample(read_image(sample.path), sample.boxes, sample.labels) for sample in data]
    result = pliant.evaluate(detector, held, min_confidence=1)
    assert result.mean_ap == pliant.evaluate(detector, data).mean_ap
    pliant.write_report(result, tmp_path / "report.html")
    assert "data:image/jpeg" in (tmp_path / "report.html").read_text()
