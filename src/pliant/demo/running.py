"""Train on generated scenes, evaluate on fresh ones, and save what there is to see."""

from pathlib import Path

import pliant
from pliant.batch import detect_batch
from pliant.demo.scenes import write_scenes
from pliant.errors import StorageError
from pliant.evaluation import Evaluation, evaluate
from pliant.execution.progress import Progress
from pliant.io.images import save_picture
from pliant.io.writing import PathLike, atomic
from pliant.report.evaluation_page import write_report
from pliant.report.model_page import template_sheet, write_model_page

TRAINING_SCENES, TEST_SCENES, DRAWN_SCENES = 60, 40, 12
CONTENTS = {
    "detections": "test scenes with what was found in them",
    "photo.jpg": "a real photo, with the best person that the ready-made voc2007-hog detector finds",
    "templates.png": "the learned templates and their deformations",
    "model.html": "the same, animated",
    "report.html": "curves and mistakes",
    "fish.pliant": "the model",
    "scenes": "the labelled training and test scenes",
}
_MARKER = ".pliant-demo"


def run_demo(
    folder: PathLike = "pliant-demo",
    *,
    seed: int = 0,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> Evaluation:
    """Write `CONTENTS` into `folder`, replacing those of an earlier demo but nobody else's files."""
    root = Path(folder)
    if not (root / _MARKER).exists():
        if taken := [name for name in CONTENTS if (root / name).exists()]:
            raise StorageError(f"{root / taken[0]}: exists and is not from a demo; choose another folder")
        with atomic(root / _MARKER) as draft:
            draft.touch()
    # An earlier release's demo left its pictures without the mark that lets them be replaced.
    for picture in (root / "photo.jpg", root / "templates.png"):
        picture.unlink(missing_ok=True)
    training = write_scenes(root / "scenes" / "train", TRAINING_SCENES, 2 * seed)
    test = write_scenes(root / "scenes" / "test", TEST_SCENES, 2 * seed + 1)

    detector = pliant.train(training, features="colour", seed=seed, jobs=jobs, progress=progress)
    detector.save(root / "fish.pliant")
    result = evaluate(detector, test, jobs=jobs, progress=progress)

    drawn = [sample.path for sample in test[:DRAWN_SCENES] if sample.path]
    detect_batch(detector, drawn, draw=root / "detections", jobs=jobs)
    _search_a_real_photo(root / "photo.jpg", jobs)
    save_picture(template_sheet(detector), root / "templates.png")
    write_model_page(detector, root / "model.html", title="The demo's model")
    write_report(result, root / "report.html", title="The demo's model on fresh scenes", jobs=jobs)
    return result


def _search_a_real_photo(output: Path, jobs: int | None) -> None:
    from matplotlib import get_data_path

    photo = Path(get_data_path(), "sample_data", "grace_hopper.jpg")
    # The best candidate whatever its confidence, which the drawing shows.
    found = pliant.load("voc2007-hog").detect(photo, classes=["person"], min_confidence=0, jobs=jobs)[:1]
    save_picture(pliant.draw(photo, found), output)
