"""Samples, and the splits that they fall into."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from pathlib import Path
from typing import SupportsIndex, overload

from pliant.datasets.sample import Sample
from pliant.datasets.splits import resolve_split, standard_name, training_splits
from pliant.errors import DatasetError, ImageError, OptionError

log = logging.getLogger("pliant")


@dataclass
class Problem:
    """Something wrong in one file, and what was done about it."""

    file: Path
    cause: str
    splits: frozenset[str] | None = field(default=None, repr=False, compare=False)  # None: it concerns all
    logged: bool = field(default=False, repr=False, compare=False)

    @classmethod
    def unreadable(cls, image: Path, error: ImageError, splits: frozenset[str] | None = None) -> "Problem":
        return cls(image, f"skipped: {str(error).removeprefix(f'{image}: ')}", splits)

    def concerns(self, splits: Iterable[str]) -> bool:
        return not self.splits or bool({*map(standard_name, splits)} & {*map(standard_name, self.splits)})

    def __str__(self) -> str:
        return f"{self.file}: {self.cause}"


class Dataset(Sequence[Sample]):
    """A sequence of samples, each image once. The other arguments are those that `load_dataset` fills in.

    Parameters
    ----------
    samples : iterable of Sample
    splits : mapping of str to sequence of Sample, optional
        Some of these samples for each split.
    category_ids : mapping of str to int, optional
        COCO's own id of each class.
    point_names : (K,) sequence of str, optional
    flip_indices : (K,) sequence of int, optional
        For each point, the one that takes its place in a mirrored image.

    Attributes
    ----------
    problems : list of Problem
        What was skipped or repaired: each has a `file` and a `cause`.
    unannotated_images, proposed_images : tuple of Path
        What was left out for lack of an annotation, or because nobody has reviewed it.
    source, format, split_name
        What was read, and the split that this dataset is, if any.

    Examples
    --------
    >>> pliant.Dataset([pliant.Sample("a.jpg", [[10, 20, 50, 60]], ["cat"]), pliant.Sample("empty.jpg")])
    <Dataset: 2 images, 1 classes>
    """

    def __init__(
        self,
        samples: Iterable[Sample],
        *,
        splits: Mapping[str, Sequence[Sample]] | None = None,
        category_ids: Mapping[str, int] | None = None,
        split_category_ids: Mapping[str, Mapping[str, int]] | None = None,
        point_names: Sequence[str] = (),
        flip_indices: Sequence[int] | None = None,
        problems: Iterable[Problem] = (),
        unannotated_images: Iterable[Path] = (),
        proposed_images: Iterable[Path] = (),
        source: Path | None = None,
        format: str | None = None,
        split_name: str | None = None,
    ) -> None:
        self.samples = _checked(samples)
        try:
            self._splits = {str(name): _checked(members) for name, members in dict(splits or {}).items()}
            self.category_ids = dict(category_ids or {})
            self.point_names = list(map(str, point_names))
            self.flip_indices = None if flip_indices is None else list(map(int, flip_indices))
        except (TypeError, ValueError):
            raise DatasetError(
                "splits and category_ids must be dicts, point_names and flip_indices lists"
            ) from None
        if self.flip_indices and sorted(self.flip_indices) != list(range(len(self.flip_indices))):
            raise DatasetError("flip_indices must hold each point's index once")
        self._split_category_ids = split_category_ids or {}  # Each COCO file numbers the classes itself.
        self.problems = list(problems)
        self.unannotated_images, self.proposed_images = tuple(unannotated_images), tuple(proposed_images)
        self.source, self.format, self.split_name = source, format, split_name
        self._name = str(source or "the dataset")
        self._notices = [self.waiting] if self.waiting else []
        if self.unannotated:
            self._notices.append(
                Problem(Path(self._name), f"images left out for having no annotation: {self.unannotated}")
            )

    def __len__(self) -> int:
        return len(self.samples)

    def __iter__(self) -> Iterator[Sample]:
        return iter(self.log_problems().samples)

    @overload
    def __getitem__(self, index: int) -> Sample: ...
    @overload
    def __getitem__(self, index: slice) -> "Dataset": ...
    def __getitem__(self, index: int | slice) -> "Sample | Dataset":
        if isinstance(index, SupportsIndex):
            return self.samples[index]
        if not isinstance(index, slice):
            raise OptionError(f"a Dataset's index is a number or a slice, not {index!r}; see Dataset.split")
        # A slice remembers the splits, so that `train(data[:100])` takes no test images.
        part, kept = copy(self), set(self.samples[index])
        splits = {name: tuple(filter(kept.__contains__, members)) for name, members in self._splits.items()}
        part.samples, part._splits = self.samples[index], {name: own for name, own in splits.items() if own}
        return part

    def __repr__(self) -> str:
        splits = f", splits {', '.join(self.splits)}" if self.splits else ""
        return f"<Dataset: {len(self)} images, {len(self.classes)} classes{splits}>"

    @property
    def classes(self) -> list[str]:
        """The labels that occur, sorted."""
        return sorted({label for sample in self.samples for label in sample.labels.tolist()})

    @property
    def splits(self) -> list[str]:
        """The names of the splits; empty if there are none or one has been chosen."""
        return list(self._splits)

    @property
    def unannotated(self) -> int:
        """How many images were left out for lack of an annotation."""
        return len(self.unannotated_images)

    @property
    def waiting(self) -> Problem | None:
        """The notice that proposals wait for review, if any do."""
        cause = (
            f"images whose proposed labels wait for review, and are not used: {len(self.proposed_images)}. "
            "Correct them with `pliant label` or another tool, or take them as they are with `pliant accept`"
        )
        return Problem(Path(self._name), cause) if self.proposed_images else None

    def members(self, split: str) -> tuple[Sample, ...]:
        """The samples of one of `splits`, without logging anything."""
        return self._splits[split]

    def split(self, name: str) -> "Dataset":
        """One split, by its name or a synonym (val, valid, validation). "train+val" joins two, "all" all."""
        if not isinstance(name, str):
            raise OptionError(f"a split is a name such as 'train' or 'train+val', not {type(name).__name__}")
        if not self._splits and standard_name(name) in ("all", standard_name(self.split_name or "all")):
            return self
        return self._chosen(resolve_split(name, self.splits, self._name))

    def for_training(self) -> "Dataset":
        """What to train on when no split is named: train, or else all that is not test."""
        if self.format == "crops" and all(len(sample.boxes) for sample in self.samples):
            raise DatasetError(
                f"{self._name} has no annotations; to train on its images as crops, "
                "add a folder of images without the object: --backgrounds DIR"
            )
        if not self._splits:
            return self.log_problems()
        if not (names := training_splits(self.splits)):
            raise DatasetError(
                f"{self._name} has only a test split; to train on it, ask for it: --split {self.splits[0]}"
            )
        if standard_name(names[0]) != "train":
            log.info("%s has no train split: training on %s", self._name, " + ".join(names))
        elif len(self._splits) > 1:
            log.info("Training on the %s split of %s", " + ".join(names), self._name)
        part = self._chosen(names)
        held_out = {sample.path or sample for name in self._named("test") for sample in self._splits[name]}
        kept = tuple(sample for sample in part.samples if (sample.path or sample) not in held_out)
        if len(kept) < len(part):
            log.warning("%d images are also in the test split, and are not trained on", len(part) - len(kept))
        part.samples = kept
        return part

    def for_evaluation(self) -> "Dataset":
        """What to evaluate on when no split is named: test, or else val, or else everything."""
        if not (names := self._named("test") or self._named("val")):
            return self.log_problems()
        log.info("Evaluating on the %s split of %s", " + ".join(names), self._name)
        return self._chosen(names)

    def log_problems(self) -> "Dataset":
        """Warn of each problem that has not been logged yet."""
        for problem in (*self.problems, *self._notices):
            if not problem.logged:
                problem.logged = True
                log.warning("%s", problem)
        return self

    def _named(self, standard: str) -> list[str]:
        return [name for name, members in self._splits.items() if members and standard_name(name) == standard]

    def _chosen(self, names: list[str]) -> "Dataset":
        part = copy(self)
        part.samples = tuple(dict.fromkeys(sample for name in names for sample in self._splits[name]))
        part.split_name, part._splits = "+".join(names), {}
        part.category_ids = self.category_ids | dict(self._split_category_ids.get(part.split_name, {}))
        part.problems = [problem for problem in self.problems if problem.concerns(names)]
        return part.log_problems()


def _checked(samples: Iterable[Sample]) -> tuple[Sample, ...]:
    if isinstance(samples, str) or not isinstance(samples, Iterable):
        raise DatasetError(
            f"a Dataset takes a list of Samples, not {type(samples).__name__}; see load_dataset"
        )
    for sample in (listed := tuple(samples)):
        if not isinstance(sample, Sample):
            raise DatasetError(f"a Dataset holds pliant.Sample values, not {type(sample).__name__}")
    return listed
