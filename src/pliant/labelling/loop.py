"""The loop: what to train, what to propose, and what comes next. It knows nothing of the web.

Three threads each keep one worker busy: the quick model learns every change in seconds, the full model
follows at its own pace, and the searcher looks ahead at photos that wait.
"""

import pickle
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pliant.datasets.sample import Sample
from pliant.errors import DatasetError, ImageError, PliantError
from pliant.labelling.choosing import Scoreboard, Search, lesson
from pliant.labelling.doubts import Doubt
from pliant.labelling.files.base import Box
from pliant.labelling.folder import PhotoFolder
from pliant.labelling.found import Found
from pliant.labelling.photo import Identity, Photo, as_sample, identity
from pliant.labelling.worker import Worker, WorkerError
from pliant.numerics import boxes

if TYPE_CHECKING:
    from pliant.detection.detector import Detector

FITTED_PHOTOS = 8
LOOK_AHEAD, SHORTLIST = 100, 6
_NICENESS = {"Searcher": 4, "QuickTrainer": 6, "FullTrainer": 19}


class Proposals(NamedTuple):
    """What one `model` found, the `threshold` that has lately saved most work, and the photo's `lesson`."""

    model: str
    found: Found
    threshold: float
    lesson: float


@dataclass
class Training:
    """How far one model is. `revision` is the folder's when its latest finished training began."""

    photos: int = 0
    revision: int = -1
    without: Photo | None = None
    running: bool = False
    stage: str = ""
    error: str = ""
    taught: list[Identity] = field(default_factory=list)


class Loop:
    """Use it as a context manager. `model` is a detector to start from, and `features` a name."""

    def __init__(
        self, folder: PhotoFolder, model: "Detector | None" = None, features: str | None = None
    ) -> None:
        self.folder, self._features = folder, features
        self._given_classes = model.classes if model else []
        self.quick, self.full = Training(), Training()
        self.notice = ""
        self.estimates: list[tuple[int, dict[str, float]]] = []
        self.doubts: list[Doubt] = []
        self.proposed: dict[Photo, Proposals] = {}
        self.generation = 0
        self._searches: dict[Photo, tuple[int, Search]] = {}
        self._scoreboard, self._looks = Scoreboard(), np.empty((0, 0))
        self._workers: dict[str, Worker] = {}
        self._models = {"given": pickle.dumps(model)} if model else {}
        self._renames: list[tuple[str, str]] = []
        self._state = b""
        self._in_hand: Photo | None = None
        self._asked = 0
        self._saved_as: Path | None = None
        self.started, self._closed, self._lock = threading.Event(), threading.Event(), threading.RLock()

    def __enter__(self) -> "Loop":
        threading.Thread(target=self._start, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._closed.set()
            for worker in self._workers.values():
                worker.close()

    @property
    def has_model(self) -> bool:
        return "full" in self._models

    def hold(self, photo: Photo | None) -> None:
        """A photo in the person's hand may be half labelled. It trains once it is finished, or left."""
        self._in_hand = photo

    def edited(self, photo: Photo, labels: Sequence[Box], finished: bool) -> None:
        with self._lock:
            self._in_hand = None if finished else photo
            if photo.state == "reviewed" and photo in self._searches:
                self._scoreboard.add(self._searches[photo][1], as_sample(photo.path, labels))

    def opened(self, photo: Photo) -> None:
        if self._in_hand is not photo:
            self._in_hand = None

    def renamed(self, old: str, new: str) -> None:
        """The models call the class by its old name until they have trained again."""
        with self._lock:
            self._renames.append((old, new))
            for photo, (generation, search) in self._searches.items():
                self._keep(photo, generation, search.renamed(old, new))
            self.estimates = [
                (
                    photos,
                    {
                        new if name == old else name: ap
                        for name, ap in aps.items()
                        if name != old or new not in aps
                    },
                )
                for photos, aps in self.estimates
            ]
            self.doubts = []

    def propose(self, photo: Photo) -> Proposals | None:
        """None until there is a model. What the model before the latest found is good enough, and instant."""
        if not self.generation:
            return None
        if self._searches.get(photo, (-9,))[0] < self.generation - 2:
            with self._first_in_line():
                self._search(photo)
        with self._lock:
            return self._keep(photo, *self._searches[photo])

    def similar(self, photo: Photo, drawn: Sequence[Box], present: Sequence[Box]) -> Found:
        """The objects like the `drawn` ones that have no box yet."""
        if not self.started.wait(60):
            raise PliantError(self.notice or "the model is not ready yet")
        with self._first_in_line():
            found: Found = self._call("Searcher", "similar", as_sample(photo.path, drawn))
        taken = as_sample(photo.path, [*drawn, *present]).boxes
        free = np.maximum(boxes.coverage(found.boxes, taken), boxes.coverage(taken, found.boxes).T) < 0.6
        return found.where(np.flatnonzero(free.all(axis=1)))

    def upcoming(self, count: int) -> list[Photo]:
        """The waiting photos that should teach the most, then others in the folder's order."""
        with self._lock:
            ranked = sorted(self.proposed, key=lambda photo: (photo.held_out, -self.proposed[photo].lesson))
        photos: dict[Photo, None] = {}
        for photo in filter(_waits, (*ranked, *self.folder.photos.values())):
            photos[photo] = None
            if len(photos) == count:
                break
        return [photo for photo in photos if photo.id in self.folder.photos]

    def save_model(self) -> Path:
        """Write the latest full model. A file that this loop did not write is never replaced."""
        if not self.has_model:
            raise DatasetError("there is no model yet: review a photo that has an object")
        names = (self.folder.root / f"model{f'-{at}' if at > 1 else ''}.pliant" for at in count(1))
        path = self._saved_as or next(name for name in names if not name.exists())
        with self._first_in_line():
            self._call("Searcher", "save", path)
        self._saved_as = path
        return path

    def _start(self) -> None:
        self.folder.ready.wait()
        self.folder.offer_classes(self._given_classes)
        while not self.started.is_set() and not self._closed.is_set():
            with suppress(WorkerError):
                try:
                    if self._readable():
                        self._features, self._state, self.notice = self._call("Searcher", "describe")
                        self.generation += len(self._models)
                        self.started.set()
                        continue
                except PliantError as error:
                    self.notice = f"No model can be trained, but you can go on labelling.\n{error}"
                    self._drop("Searcher")
                    self._closed.wait(10)
            self._closed.wait(0.3)
        for step in (self._train_quick, self._train_full, self._look_ahead):
            threading.Thread(target=self._repeat, args=(step,), daemon=True).start()

    def _repeat(self, step: Callable[[], bool]) -> None:
        while not self._closed.is_set():
            try:
                if not step():
                    self._closed.wait(0.1)
            except PliantError as error:
                self.notice = str(error)
                self._closed.wait(5)

    def _train_quick(self) -> bool:
        if "QuickTrainer" not in self._workers:
            self._call("QuickTrainer", "warm_up", [photo.path for photo in self._readable()[:1]])

        def train(samples: list[Sample]) -> bool:
            model, self._looks, done = self._call("QuickTrainer", "train", samples)
            self._publish("quick", model)
            self.doubts = self._call("QuickTrainer", "doubts") if done else self.doubts
            return bool(done)

        return self._train(self.quick, train)

    def _train_full(self) -> bool:
        def report(stage: str, done: int, total: int) -> None:
            self.full.stage = stage

        def train(samples: list[Sample]) -> bool:
            if any((~sample.ignore).any() for sample in samples):
                model, estimates = self._call("FullTrainer", "train", samples, progress=report)
                self._publish("full", model)
                earlier = [pair for pair in self.estimates if pair[0] < len(samples)]
                self.estimates = [*earlier, (len(samples), estimates)] if estimates else earlier
            return True

        # The first proposals come first.
        return self.quick.photos > 0 and self._train(self.full, train)

    def _train(self, training: Training, train: Callable[[list[Sample]], bool]) -> bool:
        revision, in_hand = self.folder.revision, self._in_hand
        if (revision, in_hand) == (training.revision, training.without):
            return False
        samples = [sample for sample in self.folder.samples() if not in_hand or sample.path != in_hand.path]
        taught = list(map(identity, samples))
        if set(taught) != set(training.taught):
            training.running, training.error = True, ""
            try:
                if not train(samples):
                    return True
                training.photos = len(samples)
            except PliantError as error:
                training.error = str(error)
            finally:
                training.running, training.stage = False, ""
        training.revision, training.without, training.taught = revision, in_hand, taught
        return True

    def _publish(self, model: str, content: bytes) -> None:
        with self._first_in_line():
            self._call("Searcher", "use", model, content)
        self._models[model] = content
        self.generation += 1

    def _look_ahead(self) -> bool:
        """Search again the photos that come next, then new ones from all over the folder."""
        if self._asked or not self.generation:
            return False
        stale = (
            photo
            for photo in self.upcoming(SHORTLIST)
            if self._searches.get(photo, (0,))[0] < self.generation
        )
        photo = next(stale, None)
        if photo is None and not self.quick.running and sum(map(_waits, list(self._searches))) < LOOK_AHEAD:
            # Ids are digests, so their order is a shuffle.
            new = (photo for photo in self._readable() if _waits(photo) and photo not in self._searches)
            photo = min(new, key=lambda photo: photo.id, default=None)
        if photo is None:
            time.sleep(0.2)
            return False
        with suppress(ImageError):
            self._search(photo)
        return True

    def _search(self, photo: Photo) -> None:
        generation = self.generation
        try:
            photo.check_inside()
            search: Search = self._call("Searcher", "search", photo.path)
        except ImageError as error:
            self.folder.note_fault(photo, error)
            raise
        for old, new in self._renames:
            if old not in self.folder.classes:
                search = search.renamed(old, new)
        with self._lock:
            self._keep(photo, generation, search)

    def _keep(self, photo: Photo, generation: int, search: Search) -> Proposals:
        model, found, threshold = self._scoreboard.choose(search)
        # A class that was undone or never confirmed must not come back.
        found = found.where(np.isin(found.labels, self.folder.classes))
        counts = Counter(dict.fromkeys(self.folder.classes, 0))
        counts.update(label for _, _, labels, _ in self.quick.taught for label in labels)
        worth = lesson(found, search.look, self._looks.reshape(-1, len(search.look)), counts)
        self._searches[photo], self.proposed[photo] = (
            (generation, search),
            Proposals(model, found, threshold, worth),
        )
        return self.proposed[photo]

    def _readable(self) -> list[Photo]:
        return [photo for photo in self.folder.photos.values() if not photo.fault]

    @contextmanager
    def _first_in_line(self) -> Iterator[None]:
        with self._lock:
            self._asked += 1
        try:
            yield
        finally:
            with self._lock:
                self._asked -= 1

    def _call(self, name: str, method: str, *arguments: Any, **options: Any) -> Any:
        """A worker that has died is made again, with the latest models."""
        with self._lock:
            if self._closed.is_set():
                raise WorkerError("the loop has ended")
            if name not in self._workers:
                self._workers[name] = Worker(name, _NICENESS[name], *self._arguments(name))
            worker = self._workers[name]
        try:
            return worker.call(method, *arguments, **options)
        except WorkerError:
            self._drop(name)
            raise

    def _arguments(self, name: str) -> tuple[Any, ...]:
        if name == "Searcher":
            photos = self._readable()
            spread = [photo.path for photo in photos[:: len(photos) // FITTED_PHOTOS + 1]]
            return self._features, spread, self._state, self._models
        return (self._state,) if name == "QuickTrainer" else (self._features, self._models)

    def _drop(self, name: str) -> None:
        with self._lock:
            if name in self._workers:
                self._workers.pop(name).close()


def _waits(photo: Photo) -> bool:
    return photo.state != "reviewed" and not photo.fault
