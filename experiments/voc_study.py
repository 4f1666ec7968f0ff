"""Training and testing on a VOC folder, with every result kept so that a second run resumes."""

import json
import sys
import time
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

import pliant
from pliant.detection.class_model import Boxing, Suppression
from pliant.detection.models import METHODS

# The paper's setting: HOG, n = 3, m = 10, every class mirrored, and nothing smaller than a template.
SETTING = {
    "features": "hog",
    "method": "dictionary",
    "components": 3,
    "flows": 10,
    "mirror": True,
    "enlarge": False,
}
CACHE_MB = 4000  # so that many classes share each pass over the images


def report(stage: str, done: int, total: int) -> None:
    if not done:
        print(time.strftime("%H:%M:%S"), stage, file=sys.stderr, flush=True)


def plain(detector: pliant.Detector) -> pliant.Detector:
    """As the paper detects: no box regression, no voting, and each class on its own."""
    models = (
        replace(
            model,
            boxing=Boxing(),
            suppression=Suppression(model.suppression.overlap),
            calibration=replace(model.calibration, rivals=()),
        )
        for model in detector.models
    )
    return replace(detector, models=tuple(models))


class Study:
    """VOC2007 trainval → test by 11-point AP; a folder with no test split, such as VOC2012, train → val."""

    def __init__(
        self, folder: Path, work: Path, jobs: int | None, validate: bool = False, setting: dict = SETTING
    ) -> None:
        self.folder, self.work, self.jobs, self.setting = folder, work, jobs, setting
        has_test = (folder / "ImageSets" / "Main" / "test.txt").exists()
        self.splits = ("trainval", "test") if has_test and not validate else ("train", "val")
        self.protocol = "voc07" if has_test else "voc12"
        work.mkdir(parents=True, exist_ok=True)

    @cached_property
    def training(self) -> pliant.Dataset:
        return pliant.load_dataset(self.folder, self.splits[0])

    @cached_property
    def test(self) -> pliant.Dataset:
        return pliant.load_dataset(self.folder, self.splits[1])

    def with_examples(self, label: str, count: int, seed: int) -> pliant.Dataset:
        """Every image without the class, and random ones with it until they hold `count` of its boxes."""
        kept = []
        for index in np.random.default_rng(seed).permutation(len(self.training)):
            sample = self.training[index]
            own = int(np.sum((sample.labels == label) & ~sample.ignore))
            if own <= count:
                kept.append(sample)
                count -= own
        return pliant.Dataset(kept)

    def model(self, name: str, classes=None, examples: int | None = None, **options) -> pliant.Detector:
        path = self._file(name, ".pliant")
        if not path.exists():
            data = self.with_examples(classes[0], examples, options["seed"]) if examples else self.training
            if callable(options.get("basis")):
                options["basis"] = options["basis"]()
            options = self.setting | self._shared() | {"cache_mb": CACHE_MB} | options
            if "flows" not in METHODS[options.get("method", "dictionary")].options:
                options.pop("flows", None)
            pliant.train(data, classes, checkpoint=self._file(name, ".checkpoint"), output=path, **options)
        return pliant.load(path)

    def basis(self, name: str, classes) -> Path:
        path = self._file(name, ".basis")
        if not path.exists():
            setting = {key: value for key, value in self.setting.items() if key not in ("flows", "method")}
            pliant.learn_basis(self.training, classes, **setting, **self._shared()).save(path)
        return path

    def scores(self, name: str, detector, data=None, **options) -> dict[str, float]:
        """AP in percent by class. `detector` and `data` are called only if the result is not kept yet."""
        path = self._file(name, ".json")
        if not path.exists():
            result = pliant.evaluate(
                detector(),
                data() if data else self.test,
                self.protocol,
                jobs=self.jobs,
                progress=report,
                **options,
            )
            curves = {f"{label} {part}": values for label, curve in result.curves.items() for part, values in
                      zip(("precision", "recall"), curve, strict=False)}  # fmt: skip
            np.savez_compressed(self._file(name, ".npz"), **{key: v[:20_000] for key, v in curves.items()})
            path.write_text(json.dumps({label: 100 * ap for label, ap in result.ap.items()}))
        return json.loads(path.read_text())

    def column(self, name: str, classes=None, **options) -> dict[str, float]:
        return self.scores(name, lambda: self.model(name, classes, **options))

    def side_by_side(self, name: str, label: str, runs: dict[str, dict]) -> dict[str, float]:
        """The AP of several models of one class, by the names of their `runs`, from one shared pass."""

        def together() -> pliant.Detector:
            trained = {run: self.model(f"{name}-{run}", [label], **options) for run, options in runs.items()}
            models = tuple(replace(one.models[0], label=run) for run, one in trained.items())
            return replace(next(iter(trained.values())), models=models)

        def copied(sample: pliant.Sample) -> pliant.Sample:
            own = np.flatnonzero(sample.labels == label)
            copies = np.tile(own, len(runs))
            labels = np.repeat(list(runs), len(own))
            return pliant.Sample(sample.path, sample.boxes[copies], labels, sample.ignore[copies])

        return self.scores(f"{name}-of-{len(runs)}", together, lambda: pliant.Dataset(map(copied, self.test)))

    def curve(self, name: str, label: str) -> tuple[np.ndarray, np.ndarray]:
        with np.load(self._file(name, ".npz")) as curves:
            return curves[f"{label} recall"], curves[f"{label} precision"]

    def _shared(self) -> dict:
        return {"roots_file": self._file("roots", ".stage"), "jobs": self.jobs, "progress": report}

    def _file(self, name: str, suffix: str) -> Path:
        return self.work / f"{self.folder.resolve().name}-{self.splits[0]}-{name}{suffix}"
