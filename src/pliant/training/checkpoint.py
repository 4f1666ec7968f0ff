"""Finished stages of a training, kept in one file so that an interrupted run can go on."""

import hashlib
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pliant.detection.class_model import ClassModel
from pliant.detection.scanning import CANDIDATE
from pliant.errors import StorageError
from pliant.features import Features
from pliant.storage import PathLike, check_writable, load_archive, save_archive
from pliant.training.calibration import HeldOut
from pliant.training.photos import Photo

log = logging.getLogger("pliant")


class Checkpoint:
    """Each class's model after each finished stage. With no `path`, nothing is written."""

    def __init__(
        self, path: PathLike | None, photos: Sequence[Photo], features: Features, settings: str
    ) -> None:
        self.path, self.features = path, features
        digest = hashlib.sha256(f"{features.name} {settings}".encode())
        for photo in photos if path else ():
            digest.update(
                repr(
                    (photo.digest, photo.boxes.tolist(), photo.labels.tolist(), photo.ignore.tolist())
                ).encode()
            )
        self._key = digest.hexdigest()
        self._stages: dict[str, dict[str, Any]] = {"roots": {}, "final": {}}
        if path is None:
            return
        check_writable(path)
        if Path(path).exists():
            try:
                key, stages = load_archive(
                    path, "checkpoint", 1, lambda content: (content["key"], content["stages"])
                )
            except StorageError as error:
                raise StorageError(f"{error}; delete it to start afresh") from error
            if key == self._key:
                self._stages = stages
            log.info(
                "Resuming from %s" if key == self._key else "%s is of other data or options: starting afresh",
                path,
            )

    def has(self, stage: str, label: str) -> bool:
        return label in self._stages[stage]

    def get(self, stage: str, label: str) -> tuple[ClassModel, HeldOut]:
        state, numbers, ends, found = self._stages[stage][label]
        return ClassModel.restore(state, self.features), dict(
            zip(numbers, np.split(found, ends), strict=False)
        )

    def put(self, stage: str, results: Sequence[tuple[ClassModel, HeldOut]]) -> None:
        for model, held_out in results:
            found = np.concatenate([np.empty(0, CANDIDATE), *held_out.values()])
            ends = np.cumsum([len(some) for some in held_out.values()], dtype=int)
            self._stages[stage][model.label] = [model.state(), list(held_out), ends, found]
        if self.path is not None:
            save_archive(self.path, "checkpoint", 1, {"key": self._key, "stages": self._stages})

    def remove(self) -> None:
        if self.path is not None:
            Path(self.path).unlink(missing_ok=True)
