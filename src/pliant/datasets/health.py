"""What `pliant check` reports: counts, box sizes and shapes, duplicates, and every problem."""

import difflib
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import numpy as np

from pliant.datasets.dataset import Dataset, Problem
from pliant.datasets.duplicates import COPY_TOLERANCE, content_digest, fingerprint, group_near_duplicates
from pliant.datasets.loading import read_dataset
from pliant.datasets.sample import Sample
from pliant.datasets.splits import standard_name
from pliant.errors import ImageError
from pliant.execution.parallel import map_work
from pliant.execution.progress import Progress, tracked
from pliant.io.images import image_size, read_reduced
from pliant.io.writing import PathLike
from pliant.numerics.arrays import Array, Pixels
from pliant.numerics.boxes import sides, sizes

MIN_DECODED_SIDE = 128  # Pixels on the short side that a fingerprint needs.


@dataclass
class Counts:
    images: int
    boxes: int
    backgrounds: int


@dataclass
class ClassSummary:
    """`size` (root of the area, in pixels) and `aspect` (width / height) are least, median and greatest."""

    boxes: int
    ignored: int
    images: int
    size: list[float]
    aspect: list[float]


@dataclass
class Duplicates:
    """Images that look the same; `identical` if their bytes are."""

    files: list[Path]
    identical: bool


@dataclass
class Leak:
    """One image, or several that look the same, in splits that should be apart."""

    files: list[Path]
    splits: list[str]


@dataclass
class Health:
    source: Path | None
    format: str | None
    total: Counts
    splits: dict[str, Counts]
    classes: dict[str, ClassSummary]
    unannotated: list[Path]
    proposed: list[Path]
    duplicates: list[Duplicates]
    shared_between_splits: list[Leak]
    problems: list[Problem]


def check_dataset(
    path: PathLike,
    split: str | None = None,
    *,
    backgrounds: PathLike | None = None,
    format: str | None = None,
    images: PathLike | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> Health:
    """Load a dataset as `load_dataset` does, and decode every image. Problems are returned, not logged."""
    data = read_dataset(path, split, backgrounds=backgrounds, format=format, images=images)
    problems = list(data.problems)
    looks: dict[Sample, tuple[Pixels, str]] = {}
    results = tracked(
        map_work(_look, list(map(_file, data.samples)), jobs), len(data), "Reading images", progress
    )
    for sample, result in zip(data.samples, results, strict=True):
        if isinstance(result, ImageError):
            problems.append(Problem.unreadable(_file(sample), result))
        else:
            looks[sample] = result
    samples = list(looks)
    groups = defaultdict(list)
    numbers = group_near_duplicates([look for look, _ in looks.values()], tolerance=COPY_TOLERANCE)
    for sample, group in zip(samples, numbers, strict=True):
        groups[group].append(sample)
    classes = _classes(samples)
    return Health(
        source=data.source,
        format=data.format,
        total=_counts(samples),
        splits={
            name: _counts([sample for sample in data.members(name) if sample in looks])
            for name in data.splits
        },
        classes=classes,
        unannotated=list(data.unannotated_images),
        proposed=list(data.proposed_images),
        duplicates=[
            Duplicates([_file(sample) for sample in group], len({looks[sample][1] for sample in group}) == 1)
            for group in groups.values()
            if len(group) > 1
        ],
        shared_between_splits=_leaks(data, list(groups.values())),
        problems=problems + _repeated_boxes(samples) + _misspelt_labels(samples, classes),
    )


def _file(sample: Sample) -> Path:
    return Path(sample.name)


def _look(image: Path) -> tuple[Pixels, str] | ImageError:
    try:
        pixels, _, _ = read_reduced(image, min(image_size(image)) / MIN_DECODED_SIDE)
        return fingerprint(pixels), content_digest(image)
    except ImageError as error:
        return error


def _counts(samples: Sequence[Sample]) -> Counts:
    lengths = [len(sample.boxes) for sample in samples]
    return Counts(len(samples), sum(lengths), lengths.count(0))


def _classes(samples: list[Sample]) -> dict[str, ClassSummary]:
    if not samples:
        return {}
    boxes = np.concatenate([sample.boxes for sample in samples])
    labels = np.concatenate([sample.labels for sample in samples])
    ignore = np.concatenate([sample.ignore for sample in samples])
    images = Counter(label for sample in samples for label in set(sample.labels.tolist()))
    summaries = {}
    for label in sorted(images):
        own = labels == label
        width, height = sides(boxes[own]).T
        summaries[label] = ClassSummary(
            int(own.sum()),
            int(ignore[own].sum()),
            images[label],
            _spread(sizes(boxes[own])),
            _spread(width / height),
        )
    return summaries


def _spread(values: Array) -> list[float]:
    return np.percentile(values, [0, 50, 100]).round(2).tolist()


def _leaks(data: Dataset, groups: list[list[Sample]]) -> list[Leak]:
    members = {name: set(data.members(name)) for name in data.splits}
    # trainval is meant to hold train and val.
    apart = [
        (first, second)
        for first, second in combinations(members, 2)
        if {standard_name(first), standard_name(second)} not in ({"trainval", "train"}, {"trainval", "val"})
    ]
    leaks = []
    for group in groups:
        within = {name for name in members if not members[name].isdisjoint(group)}
        if names := sorted({name for pair in apart if within.issuperset(pair) for name in pair}):
            leaks.append(Leak([_file(sample) for sample in group], names))
    return leaks


def _repeated_boxes(samples: list[Sample]) -> list[Problem]:
    return [
        Problem(_file(sample), f"the {label} box ({', '.join(f'{x:g}' for x in box)}) is there {count} times")
        for sample in samples
        for (label, box), count in Counter(
            zip(sample.labels, map(tuple, sample.boxes.tolist()), strict=True)
        ).items()
        if count > 1
    ]


def _misspelt_labels(samples: list[Sample], classes: dict[str, ClassSummary]) -> list[Problem]:
    """Labels that differ from a commoner one in letter case, or, if they are rare, by a letter or so."""
    problems = []
    by_count = sorted(classes, key=lambda label: -classes[label].boxes)
    for place, label in enumerate(by_count):
        common = [other for other in by_count[:place] if classes[other].boxes >= 10 * classes[label].boxes]
        alike = [other for other in by_count[:place] if other.lower() == label.lower()]
        if not alike and not any(map(str.isdigit, label)):
            alike = difflib.get_close_matches(label, common, n=1, cutoff=0.85)
        if alike:
            cause = f"the label {label!r} is a class of its own: was {alike[0]!r} meant?"
            problems += [Problem(_file(sample), cause) for sample in samples if label in sample.labels]
    return problems
