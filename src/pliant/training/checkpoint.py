"""The result of one stage of training for each class, kept in a file for another run to go on from."""

import hashlib
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import pliant
from pliant.detection.class_model import ClassModel
from pliant.detection.locating import CANDIDATE
from pliant.errors import StorageError
from pliant.features import Features
from pliant.io.storage import load_archive, save_archive
from pliant.io.writing import PathLike, check_writable
from pliant.training.calibration import HeldOut
from pliant.training.photos import Photo

log = logging.getLogger("pliant")
Trained = list[tuple[ClassModel, HeldOut]]


def stage_key(photos: Sequence[Photo], *settings: object) -> str:
    """A digest of everything that a stage's result depends on."""
    digest = hashlib.sha256(repr((pliant.__version__, settings)).encode())
    for photo in photos:
        digest.update(repr((photo.digest, photo.labels.tolist())).encode())
        digest.update(photo.boxes.tobytes() + photo.ignore.tobytes() + photo.crowd.tobytes())
    return digest.hexdigest()


class Checkpoint:
    """Results by stage key and class. With no `path`, they are only held in memory."""

    def __init__(self, path: PathLike | None, features: Features) -> None:
        self.path, self.features = path, features
        self._stages: dict[str, dict[str, Any]] = {}
        if path is not None:
            check_writable(path)
            try:
                self._stages = load_archive(path, "checkpoint", 1, dict) if Path(path).exists() else {}
            except StorageError as error:
                raise StorageError(f"{error}; delete it to start afresh") from error

    def missing(self, key: str, models: Sequence[ClassModel]) -> list[ClassModel]:
        due = [model for model in models if model.label not in self._stages.get(key, ())]
        if len(due) < len(models):
            log.info("Resuming from %s", self.path)
        return due

    def get(self, key: str, label: str) -> tuple[ClassModel, HeldOut]:
        state, numbers, ends, found = self._stages[key][label]
        return ClassModel.restore(state, self.features), dict(
            zip(numbers, np.split(found, ends), strict=False)
        )

    def put(self, key: str, results: Trained) -> None:
        for model, held_out in results:
            found = np.concatenate([np.empty(0, CANDIDATE), *held_out.values()])
            ends = np.cumsum([len(some) for some in held_out.values()], dtype=int)
            self._stages.setdefault(key, {})[model.label] = [model.state(), list(held_out), ends, found]
        if self.path is not None:
            save_archive(self.path, "checkpoint", 1, self._stages)

    def remove(self) -> None:
        if self.path is not None:
            Path(self.path).unlink(missing_ok=True)
