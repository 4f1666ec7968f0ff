"""When a model trains: whenever the reviewed photos are no longer those that it knows."""

from collections.abc import Callable
from dataclasses import dataclass, field

from pliant.datasets.sample import Sample
from pliant.errors import PliantError
from pliant.labelling.folder import PhotoFolder
from pliant.labelling.photo import FolderPhoto, Identity, identity


@dataclass
class Training:
    """How far one model is. It learns from the latest `limit` photos, or from all."""

    folder: PhotoFolder
    limit: int | None = None
    photos: int = 0
    running: bool = False
    error: str = ""
    taught: set[Identity] = field(default_factory=set)
    _settled: tuple[int, FolderPhoto | None] = (-1, None)

    @property
    def current(self) -> bool:
        """Whether it knows every edit, or has failed to learn them."""
        return self._settled == (self.folder.revision, None)

    def step(self, in_hand: FolderPhoto | None, train: Callable[[list[Sample]], bool]) -> bool:
        """Train if there is cause, and say whether anything happened. `train` returns whether it is done."""
        state = self.folder.revision, in_hand
        if state == self._settled:
            return False
        held = in_hand and in_hand.path
        samples = [sample for sample in self.folder.samples(self.limit) if sample.path != held]
        lessons = set(map(identity, samples))
        if lessons != {lesson for lesson in self.taught if lesson[0] != held}:
            self.running, self.error = True, ""
            try:
                if not train(samples):
                    return True
                self.photos = len(samples)
            except PliantError as error:
                self.error = str(error)
            finally:
                self.running = False
            self.taught = lessons
        self._settled = state
        return True
