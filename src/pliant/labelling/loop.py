"""The loop: what to train, what to propose, and what comes next. It knows nothing of the web.

Three threads each keep one worker busy: the quick model learns every change in seconds, the full model
follows at its own pace, and the searcher looks ahead at photos that wait.
"""

import logging
import pickle
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pliant.datasets.sample import Sample
from pliant.errors import DatasetError, ImageError, PliantError
from pliant.labelling.choosing import Findings, Scoreboard, lesson
from pliant.labelling.doubts import Doubt
from pliant.labelling.files.base import Box
from pliant.labelling.folder import PhotoFolder
from pliant.labelling.found import Found, unclaimed
from pliant.labelling.photo import FolderPhoto, as_sample
from pliant.labelling.training import Training
from pliant.labelling.worker import Workers

if TYPE_CHECKING:
    from pliant.detection.detector import Detector

FITTED_PHOTOS, MAX_QUICK_PHOTOS = 8, 150
LOOK_AHEAD, SHORTLIST = 100, 6
IN_HAND_SECONDS = 6

log = logging.getLogger("pliant")


class Offer(NamedTuple):
    """What one `model` found, the `threshold` that has lately saved most work, and the photo's `lesson`."""

    model: str
    found: Found
    threshold: float
    lesson: float


class Loop:
    """Use it as a context manager. `model` is a detector to start from, and `features` a name."""

    def __init__(
        self, folder: PhotoFolder, model: "Detector | None" = None, features: str | None = None
    ) -> None:
        self.folder, self._features = folder, features
        self._given_classes = model.classes if model else []
        self.quick, self.full = Training(folder, MAX_QUICK_PHOTOS), Training(folder)
        self.notice = ""
        self.estimates: list[tuple[int, dict[str, float]]] = []
        self.doubts: list[Doubt] = []
        self.proposed: dict[FolderPhoto, Offer] = {}
        self.generation = 0
        self._searches: dict[FolderPhoto, tuple[int, Findings]] = {}
        self._scoreboard, self._looks = Scoreboard(), np.empty((0, 0))
        self._workers = Workers(self._arguments)
        self._models = {"given": pickle.dumps(model)} if model else {}
        self._renames: list[tuple[str, str]] = []
        self._state = b""
        self._in_hand: tuple[FolderPhoto | None, float] = None, 0
        self._asked = 0
        self._saved_as: Path | None = None
        self.started, self._closed, self._lock = threading.Event(), threading.Event(), threading.RLock()

    def __enter__(self) -> "Loop":
        threading.Thread(target=self._start, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._workers.close()

    @property
    def has_model(self) -> bool:
        return "full" in self._models

    def hold(self, photo: FolderPhoto | None) -> None:
        """A photo in the person's hand may be half labelled. It trains once it is finished, left or idle."""
        self._in_hand = photo, time.monotonic() + IN_HAND_SECONDS

    def opened(self, photo: FolderPhoto) -> None:
        if self._held() is not photo:
            self.hold(None)

    def finished(self, photo: FolderPhoto, labels: Sequence[Box]) -> None:
        self.hold(None)
        with self._lock:
            if photo in self._searches:
                self._scoreboard.add(self._searches[photo][1], as_sample(photo.path, labels))

    def renamed(self, old: str, new: str) -> None:
        """The models call the class by its old name until they have trained again."""
        with self._lock:
            self._renames.append((old, new))
            for photo, (generation, search) in self._searches.items():
                self._keep(photo, generation, search.renamed(old, new))
            for _, aps in self.estimates:
                if old in aps:
                    aps.setdefault(new, aps.pop(old))
            self.doubts = []

    def propose(self, photo: FolderPhoto) -> Offer | None:
        """None until there is a model. What a recent model found is good enough, and comes at once."""
        if not self.generation:
            return None
        known = self.proposed.get(photo)
        is_recent = known and self._searches[photo][0] >= self.generation - 2
        is_whole = known and self._searches[photo][1].found.keys() >= self._models.keys()
        if not (is_recent and is_whole):
            with self._first_in_line():
                self._search(photo)
        with self._lock:
            return self._keep(photo, *self._searches[photo])

    def similar(self, photo: FolderPhoto, drawn: Sequence[Box], present: Sequence[Box]) -> Found:
        """The objects like the `drawn` ones that have no box yet."""
        if not self.started.wait(60):
            raise PliantError(self.notice or "the model is not ready yet")
        with self._first_in_line():
            found: Found = self._workers.call("Searcher", "similar", as_sample(photo.path, drawn))
        return unclaimed(found, as_sample(photo.path, [*drawn, *present]).boxes)

    def upcoming(self, count: int) -> list[FolderPhoto]:
        """The waiting photos that should teach the most, then others in the folder's order."""
        with self._lock:
            ranked = sorted(self.proposed, key=lambda photo: (photo.held_out, -self.proposed[photo].lesson))
        photos: dict[FolderPhoto, None] = {}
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
            self._workers.call("Searcher", "save", path)
        self._saved_as = path
        return path

    def _start(self) -> None:
        self.folder.ready.wait()
        self.folder.offer_classes(self._given_classes)
        tried = None
        while not self.started.is_set():
            # After a failure, other photos or a new look at the folder may help.
            if (state := (self.folder.listing, len(self._readable()))) != tried and state[1]:
                tried = state
                try:
                    self._features, self._state, self.notice = self._workers.call("Searcher", "describe")
                    self.generation += len(self._models)
                    self.started.set()
                except PliantError as error:
                    self.notice = f"No model can be trained, but you can go on labelling.\n{error}"
                    self._workers.drop("Searcher")
                if self.notice and not self._closed.is_set():
                    log.warning("%s", self.notice.replace("\n", " "))
            elif self._closed.wait(0.2):
                return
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
            self._workers.call("QuickTrainer", "warm_up", [photo.path for photo in self._readable()[:1]])

        def train(samples: list[Sample]) -> bool:
            model, self._looks, done = self._workers.call("QuickTrainer", "train", samples)
            self._publish("quick", model)
            self.doubts = self._workers.call("QuickTrainer", "doubts") if done else self.doubts
            return bool(done)

        return self.quick.step(self._held(), train)

    def _train_full(self) -> bool:
        def train(samples: list[Sample]) -> bool:
            if any((~sample.ignore).any() for sample in samples):
                model, estimates = self._workers.call("FullTrainer", "train", samples, self.folder.classes)
                self._publish("full", model)
                earlier = [pair for pair in self.estimates if pair[0] < len(samples)]
                self.estimates = [*earlier, (len(samples), estimates)] if estimates else earlier
            return True

        # The first proposals come first.
        return (self.quick.photos > 0 or self.quick.current) and self.full.step(self._held(), train)

    def _held(self) -> FolderPhoto | None:
        photo, until = self._in_hand
        return photo if time.monotonic() < until else None

    def _publish(self, model: str, content: bytes) -> None:
        with self._first_in_line():
            self._workers.call("Searcher", "use", model, content)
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

    def _search(self, photo: FolderPhoto) -> None:
        generation = self.generation
        try:
            photo.check_inside()
            search: Findings = self._workers.call("Searcher", "search", photo.path)
        except ImageError as error:
            self.folder.note_fault(photo, error)
            raise
        for old, new in self._renames:
            if old not in self.folder.classes:
                search = search.renamed(old, new)
        with self._lock:
            self._keep(photo, generation, search)

    def _keep(self, photo: FolderPhoto, generation: int, search: Findings) -> Offer:
        model, found, threshold = self._scoreboard.choose(search)
        # A class that was undone or never confirmed must not come back.
        found = found.where(np.isin(found.labels, self.folder.classes))
        counts = Counter(dict.fromkeys(self.folder.classes, 0))
        counts.update(label for _, _, labels, _ in self.quick.taught for label in labels)
        worth = lesson(found, search.look, self._looks.reshape(-1, len(search.look)), counts)
        self._searches[photo], self.proposed[photo] = (
            (generation, search),
            Offer(model, found, threshold, worth),
        )
        return self.proposed[photo]

    def _readable(self) -> list[FolderPhoto]:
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

    def _arguments(self, name: str) -> tuple[Any, ...]:
        """A worker that has died is made again from these, with the latest models."""
        if name == "Searcher":
            photos = self._readable()
            spread = [photo.path for photo in photos[:: len(photos) // FITTED_PHOTOS + 1]]
            return self._features, spread, self._state, self._models
        return (self._state,) if name == "QuickTrainer" else (self._features, self._models)


def _waits(photo: FolderPhoto) -> bool:
    return photo.state != "reviewed" and not photo.fault
