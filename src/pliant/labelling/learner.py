"""Training the quick model as labels come: each photo's windows are kept, and so are the weights."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pliant.datasets.sample import Sample
from pliant.errors import ImageError
from pliant.labelling.doubts import Doubt, doubtful
from pliant.labelling.found import Found
from pliant.labelling.photo import identity
from pliant.labelling.quick import PhotoCells, QuickModel, shifts_to, window_shapes
from pliant.numerics import boxes
from pliant.numerics.arrays import Array
from pliant.refinement.decoding import sigmoid

HIDDEN, BATCH, RATE, DECAY, DROPOUT = 192, 256, 3e-3, 0.05, 0.1
STEPS = 120  # in each of an update's two rounds
SIMILAR_STEPS, SIMILAR_THRESHOLD, BACKGROUND_LIKENESS, LIKENESS_SPREAD = 50, 0.4, 0.2, 0.35
MAX_NEW_PHOTOS = 10  # in one update
SHIFTED, RANDOM, MINED, MAX_OBJECTS = (60, 360), 100, 120, 60  # windows a photo


@dataclass(frozen=True)
class LabelledWindows:
    """Feature vectors, each with its nearest object's class name, how well it fits, and the way there."""

    vectors: Array
    labels: Array
    overlaps: Array
    shifts: Array

    @classmethod
    def joined(cls, parts: Sequence["LabelledWindows"]) -> "LabelledWindows":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


@dataclass
class Lesson:
    """What is kept of one photo: its `objects`, the windows `around` them, and the latest `mined` ones."""

    sample: Sample
    shapes: Array
    look: Array
    objects: LabelledWindows
    around: LabelledWindows
    mined: list[LabelledWindows]
    mined_at: int = 0


class QuickLearner:
    def __init__(self, cells_of: Callable[[Path], PhotoCells]) -> None:
        self._cells_of, self._random = cells_of, np.random.default_rng(0)
        self._lessons: dict[object, Lesson | None] = {}
        self._updates = 0
        self.model: QuickModel | None = None

    @property
    def lessons(self) -> list[Lesson]:
        return [lesson for lesson in self._lessons.values() if lesson]

    def learn(self, samples: Sequence[Sample]) -> bool:
        """Go on from the last `model`. Many new photos take several calls: False asks for another."""
        wanted = {identity(sample): sample for sample in samples}
        new = [key for key in wanted if key not in self._lessons]
        self._lessons = {key: lesson for key, lesson in self._lessons.items() if key in wanted}
        for key in new[-MAX_NEW_PHOTOS:]:
            try:
                self._lessons[key] = self._lesson(wanted[key])
            except ImageError:
                self._lessons[key] = None
        lessons, self._updates = self.lessons, self._updates + 1
        classes = tuple(sorted({label for lesson in lessons for label in lesson.objects.labels.tolist()}))
        if not classes:
            self.model = None
            return len(new) <= MAX_NEW_PHOTOS

        def fit() -> QuickModel:
            parts = [part for lesson in lessons for part in (lesson.objects, lesson.around, *lesson.mined)]
            steps = int(STEPS * min(max(len(new), 1), MAX_NEW_PHOTOS) ** 0.3)
            return QuickModel(
                classes, _fit(LabelledWindows.joined(parts), classes, self.model, steps, self._random), shapes
            )

        shapes = window_shapes(np.concatenate([lesson.shapes for lesson in lessons]))
        self.model = fit()
        # Its mistakes in the new photos, and in the two that were searched longest ago.
        for lesson in sorted(lessons, key=lambda lesson: lesson.mined_at)[
            : min(len(new), MAX_NEW_PHOTOS) + 2
        ]:
            cells = self._cells_of(_path(lesson.sample))
            places = np.concatenate([some[: MINED // 2] for some in self.model.candidates(cells)])
            lesson.mined = [*lesson.mined[-2:], _cut(cells, lesson.sample, places, self._random)]
            lesson.mined_at = self._updates
        self.model = fit()
        return len(new) <= MAX_NEW_PHOTOS

    def doubts(self) -> list[Doubt]:
        """The reviewed boxes that look like another class, or like background."""
        owners = [
            (_path(lesson.sample), tuple(box))
            for lesson in self.lessons
            for box in _objects(lesson.sample)[0].tolist()
        ]
        if not owners:
            return []
        objects = LabelledWindows.joined([lesson.objects for lesson in self.lessons])
        others = [lesson.around.vectors[lesson.around.overlaps < 0.1][-12:] for lesson in self.lessons]
        found = doubtful(objects.vectors, objects.labels, np.concatenate(others))
        return [Doubt(*owners[index], str(objects.labels[index]), rival) for index, rival in found]

    def _lesson(self, sample: Sample) -> Lesson:
        cells, (corners, labels) = self._cells_of(_path(sample)), _objects(sample)
        vectors = cells.windows(corners).astype(np.float16)
        objects = LabelledWindows(
            vectors, labels, np.ones(len(labels)), np.zeros((len(labels), 4), np.float32)
        )
        around = _cut(cells, sample, _scattered(sample, cells.size, self._random), self._random)
        return Lesson(sample, _shapes(sample, cells), cells.look(), objects, around, [])


def find_similar(cells: PhotoCells, drawn: Sample) -> Found:
    """The other objects like a few drawn ones, in their own photo.

    The rest of the photo is not known to be background, so only the windows least like them count as that.
    """
    random, (corners, labels) = np.random.default_rng(0), _objects(drawn)
    classes, shapes = tuple(np.unique(labels).tolist()), window_shapes(_shapes(drawn, cells))
    places = np.concatenate([_scattered(drawn, cells.size, random) for _ in range(4)])
    windows = _cut(cells, drawn, places, random)
    middle = windows.vectors[np.argsort(windows.overlaps)[: 2 * RANDOM]].mean(axis=0, dtype=np.float32)
    examples = cells.windows(corners)
    examples = np.concatenate([examples, cells.mirrored(examples)]) - middle
    axes = examples.T / np.square(examples).sum(axis=1).clip(1e-6)
    # The more the examples resemble each other, the more another object of their kind must.
    owners = np.arange(len(examples)) % len(corners)
    mutual = np.where(owners[:, None] == owners, 0, examples @ axes).max(axis=1)
    least = float(np.median(mutual)) - LIKENESS_SPREAD

    def likeness(vectors: Array) -> Array:
        return ((vectors - middle) @ axes).max(axis=1)

    kept = (windows.overlaps >= 0.1) | (likeness(windows.vectors) < max(least, BACKGROUND_LIKENESS))
    known = LabelledWindows(*(column[kept] for column in vars(windows).values()))
    found = QuickModel(classes, _fit(known, classes, None, SIMILAR_STEPS, random), shapes).detect(cells)
    return found.where(likeness(cells.windows(found.boxes)) > least).above(SIMILAR_THRESHOLD)


def _path(sample: Sample) -> Path:
    assert sample.path
    return sample.path


def _objects(sample: Sample) -> tuple[Array, Array]:
    return sample.boxes[~sample.ignore][-MAX_OBJECTS:], sample.labels[~sample.ignore][-MAX_OBJECTS:]


def _shapes(sample: Sample, cells: PhotoCells) -> Array:
    return np.maximum(boxes.sides(_objects(sample)[0]), 2) / math.sqrt(math.prod(cells.size))


def _scattered(sample: Sample, size: tuple[int, int], random: np.random.Generator) -> Array:
    """The objects' boxes, shifted by little and by much, and boxes of their shapes anywhere."""
    objects = sample.boxes[~sample.ignore]
    sides = boxes.sides(objects) if len(objects) else np.array([size]) * random.uniform(0.05, 0.5, (9, 1))
    anywhere = boxes.around(
        random.uniform(0, size, (RANDOM, 2)),
        random.choice(sides, RANDOM) * np.exp(random.normal(0, 0.4, (RANDOM, 2))),
    )
    if not len(objects):
        return anywhere
    chosen = np.resize(random.permutation(len(objects)), np.clip(16 * len(objects), *SHIFTED))
    noise = random.normal(0, 1, (len(chosen), 5)) * random.uniform(0.02, 0.3, (len(chosen), 1))
    near = boxes.around(
        boxes.centres(objects[chosen]) + noise[:, :2] * sides[chosen],
        sides[chosen] * np.exp(noise[:, 2:4] + noise[:, 4:]),
    )
    return np.concatenate([near, anywhere])


def _cut(cells: PhotoCells, sample: Sample, places: Array, random: np.random.Generator) -> LabelledWindows:
    """The windows of these boxes, half of them mirrored, without those on ignored objects."""
    places = places[boxes.coverage(places, sample.boxes[sample.ignore]).max(axis=1, initial=0) < 0.4]
    # An empty box stands for the background, so that there always is a nearest object.
    objects = np.vstack([np.zeros(4), sample.boxes[~sample.ignore]])
    overlaps = boxes.iou(places, objects)
    nearest = overlaps.argmax(axis=1)
    vectors, shifts = cells.windows(places), shifts_to(places, objects[nearest])
    flipped = random.random(len(places)) < 0.5
    vectors[flipped] = cells.mirrored(vectors[flipped])
    shifts[flipped, 0] *= -1
    labels = np.append("", sample.labels[~sample.ignore])[nearest]
    return LabelledWindows(
        vectors.astype(np.float16), labels, overlaps.max(axis=1), shifts.astype(np.float32)
    )


def _fit(
    data: LabelledWindows,
    classes: tuple[str, ...],
    last: QuickModel | None,
    steps: int,
    random: np.random.Generator,
) -> tuple[Array, ...]:
    """Adam on a logistic loss whose target rises with the overlap, and a Huber loss on the shifts."""
    fit = np.clip((data.overlaps - 0.3) / 0.35, 0, 1)
    targets = ((data.labels[:, None] == classes) * fit[:, None]).astype(np.float32)
    movable = (data.overlaps > 0.25).astype(np.float32)[:, None]
    weights = _first_weights(classes, data.vectors.shape[1], last, random)
    means, squares = ([np.zeros_like(part) for part in weights] for _ in range(2))
    masks = (random.random((2 * BATCH, data.vectors.shape[1])) > DROPOUT) / np.float32(1 - DROPOUT)
    for step in range(1, steps + 1):
        rows = random.integers(len(targets), size=BATCH)
        inputs = data.vectors[rows] * masks[step % BATCH :][:BATCH]
        hidden = np.maximum(inputs @ weights[0] + weights[1], 0)
        outputs = hidden @ weights[2] + weights[3]
        misplaced = np.clip(outputs[:, :4] - data.shifts[rows], -0.5, 0.5) * movable[rows] / 2
        errors = np.hstack([misplaced, sigmoid(outputs[:, 4:]) - targets[rows]])
        back = errors @ weights[2].T * (hidden > 0)
        gradients = inputs.T @ back, back.sum(axis=0), hidden.T @ errors, errors.sum(axis=0)
        rate = RATE * min(step / 10, 1) * (1 - step / (steps + 1))
        for part, gradient, mean, square in zip(weights, gradients, means, squares, strict=True):
            mean += 0.1 * (gradient - mean)
            square += max(1 / step, 0.02) * (gradient * gradient - square)
            part *= 1 - rate * DECAY
            part -= rate * mean / (np.sqrt(square) + 1e-4)
    return tuple(weights)


def _first_weights(
    classes: tuple[str, ...], width: int, last: QuickModel | None, random: np.random.Generator
) -> list[Array]:
    """The last model's weights, with new outputs for new classes."""
    first = last.weights[:2] if last else (random.normal(0, 0.05, (width, HIDDEN)), np.zeros(HIDDEN))
    second, bias = random.normal(0, 0.02, (HIDDEN, 4 + len(classes))), np.repeat([0.0, -2], [4, len(classes)])
    if last:
        known = [*range(4), *(4 + index for index, name in enumerate(classes) if name in last.classes)]
        source = [*range(4), *(4 + last.classes.index(name) for name in classes if name in last.classes)]
        second[:, known], bias[known] = last.weights[2][:, source], last.weights[3][source]
    return [part.astype(np.float32) for part in (*first, second, bias)]
