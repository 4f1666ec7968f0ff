"""Accuracy and CPU time on sets of fifty photos, with no options.

    python benchmarks/suite.py DATA/suite [--sets steel,tables] [--split val] [--photos 10]

Each set has `train`, `val` and `test` folders with COCO labels. AP is pycocotools'. Times are CPU seconds on
one thread, with decoding. `best F1` is the mean over classes of the F1 at the best threshold for these very
photos, and `count` the mean error of a class's count in a photo.
"""

import argparse
import contextlib
import io
import json
import resource
import time
from pathlib import Path

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import pliant
from pliant.evaluation import voc

COLUMNS = "AP50", "AP", "estimate", "F1", "best F1", "count", "train s", "ms a photo"


def coco_ap(annotations, samples, found):
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO(annotations)
        ids = {category["name"]: category["id"] for category in truth.dataset["categories"]}
        rows = [
            {
                "image_id": sample.image_id,
                "category_id": ids[label],
                "score": score,
                "bbox": [*box[:2], *(box[2:] - box[:2])],
            }
            for sample, some in zip(samples, found, strict=True)
            for box, label, score in zip(some.boxes, some.labels, some.confidences, strict=True)
        ]
        run = COCOeval(truth, truth.loadRes(rows), "bbox")
        run.evaluate(), run.accumulate(), run.summarize()
    return 100 * run.stats[1], 100 * run.stats[0]


def at_threshold(label, threshold, samples, found):
    """The F1 at the default threshold, the best F1, and the counting error."""
    confidences, hits, counts = [], [], []
    for sample, some in zip(samples, found, strict=True):
        some, own = some[some.labels == label], sample.labels == label
        hits.extend(voc.match(some.boxes, sample.boxes[own], sample.ignore[own], sample.crowd[own]) == 1)
        confidences.extend(some.confidences)
        counts.append((own.sum(), np.sum(some.confidences >= threshold)))
    objects, shown = np.sum(counts, axis=0)
    ranked = np.cumsum(np.array(hits, bool)[np.argsort(np.negative(confidences))])
    f1 = np.append(0, 2 * ranked / (np.arange(1, len(ranked) + 1) + objects))
    return f1[shown], f1.max(), np.abs(np.diff(counts)).mean()


def measure(folder, split, photos, keep=None, **options):
    order = [
        image["file_name"] for image in json.loads((folder / "train/annotations.json").read_text())["images"]
    ]
    samples = [
        sample for sample in pliant.load_dataset(folder / "train") if sample.path.name in order[:photos]
    ]
    started = time.process_time()
    detector = pliant.train(samples, jobs=1, **options)
    training = time.process_time() - started
    if keep:
        detector.save(keep / f"{folder.name}.pliant")
    samples = list(pliant.load_dataset(folder / split))
    started = time.process_time()
    found = [detector.detect(sample.path, min_confidence=0, jobs=1) for sample in samples]
    each = (time.process_time() - started) / len(samples)
    estimate = np.mean([model.estimate.ap for model in detector.models if model.estimate] or np.nan)
    labelled = {label for sample in samples for label in sample.labels}
    shown = [
        at_threshold(*pair, samples, found) for pair in detector.thresholds().items() if pair[0] in labelled
    ]
    accuracy = coco_ap(folder / split / "annotations.json", samples, found)
    return *accuracy, 100 * estimate, *np.mean(shown, axis=0) * [100, 100, 1], training, 1000 * each


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("suite", type=Path)
    parser.add_argument("--sets", default="steel,seafloor,aerial,thermal,aquarium,tables")
    parser.add_argument("--split", default="test")
    parser.add_argument("--photos", type=int, default=50)
    parser.add_argument("--method")
    parser.add_argument("--keep", type=Path, help="a folder for the models")
    options = parser.parse_args()
    print(f"{'':10}", *(f"{column:>10}" for column in COLUMNS))
    rows = []
    for name in options.sets.split(","):
        rows.append(
            measure(options.suite / name, options.split, options.photos, options.keep, method=options.method)
        )
        print(f"{name:10}", *(f"{value:10.1f}" for value in rows[-1]), flush=True)
    print(f"{'mean':10}", *(f"{value:10.1f}" for value in np.mean(rows, axis=0)))
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")


if __name__ == "__main__":
    main()
