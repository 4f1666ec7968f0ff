"""Samples, and the splits that they fall into."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import overload

from pliant.datasets.sample import Sample
from pliant.datasets.splits import is_test_split, resolve_split, standard_name, training_splits
from pliant.errors import DatasetError, ImageError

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
        return not self.splits or not set(map(standard_name, splits)).isdisjoint(
            map(standard_name, self.splits)
        )

    def __str__(self) -> str:
        return f"{self.file}: {self.cause}"


class Dataset(Sequence[Sample]):
    """A sequence of samples, each image once.

    `splits` maps names to some of these samples. `category_ids` maps labels to COCO's own ids. `problems`
    lists what was skipped or repaired, `unannotated_images` what was left out for lack of an annotation,
    and `source` and `format` say what was read. `split_name` is the split that this dataset is, if any.
    """

    def __init__(
        self,
        samples: Iterable[Sample],
        *,
        splits: Mapping[str, Sequence[Sample]] | None = None,
        category_ids: Mapping[str, int] | None = None,
        split_category_ids: Mapping[str, Mapping[str, int]] | None = None,
        problems: Iterable[Problem] = (),
        unannotated_images: Iterable[Path] = (),
        proposed_images: Iterable[Path] = (),
        source: Path | None = None,
        format: str | None = None,
        split_name: str | None = None,
    ) -> None:
        self.samples = tuple(samples)
        for sample in self.samples:
            if not isinstance(sample, Sample):
                raise DatasetError(f"a Dataset holds pliant.Sample values, not {type(sample).__name__}")
        self._splits = {name: tuple(members) for name, members in (splits or {}).items()}
        self.category_ids = dict(category_ids or {})
        self._split_category_ids = split_category_ids or {}  # Each COCO file numbers the classes itself.
        self.problems = list(problems)
        self.unannotated_images = tuple(unannotated_images)
        self.proposed_images = tuple(proposed_images)
        self._unlogged = (
            [self.unannotated] if self.unannotated else []
        )  # Shared with its parts, to be said once.
        self.source = source
        self.format = format
        self.split_name = split_name

    def __len__(self) -> int:
        return len(self.samples)

    def __iter__(self) -> Iterator[Sample]:
        self.log_problems()
        return iter(self.samples)

    @overload
    def __getitem__(self, index: int) -> Sample: ...
    @overload
    def __getitem__(self, index: slice) -> "Dataset": ...
    def __getitem__(self, index: int | slice) -> "Sample | Dataset":
        if not isinstance(index, slice):
            return self.samples[index]
        # A slice remembers the splits, so that `train(data[:100])` takes no test images.
        kept = set(self.samples[index])
        splits = {name: [one for one in members if one in kept] for name, members in self._splits.items()}
        splits = {name: members for name, members in splits.items() if members}
        return self._part(self.samples[index], self.problems, self.split_name, splits)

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

    def members(self, split: str) -> tuple[Sample, ...]:
        """The samples of one of `splits`, without logging anything."""
        return self._splits[split]

    def split(self, name: str) -> "Dataset":
        """One split, by its name or a synonym (val, valid, validation). "train+val" joins two, "all" all."""
        if self.split_name and standard_name(name) == standard_name(self.split_name):
            return self
        if name == "all" and not self._splits:
            return self
        names = resolve_split(name, self.splits, self._name)
        return self._chosen(names, (sample for name in names for sample in self._splits[name]))

    def for_training(self) -> "Dataset":
        """What to train on when no split is named: train, or else all that is not test."""
        if self.format == "crops" and all(len(sample.boxes) for sample in self.samples):
            raise DatasetError(
                f"{self._name} has no annotations; to train on its images as crops, "
                "add a folder of images without the object: --backgrounds DIR"
            )
        if not self._splits:
            return self.log_problems()
        tests = [name for name in self._splits if is_test_split(name)]
        names = training_splits(self.splits)
        if not names:
            raise DatasetError(
                f"{self._name} has only a test split; to train on it, ask for it: --split {tests[0]}"
            )
        if standard_name(names[0]) != "train":
            log.info("%s has no train split: training on %s", self._name, " + ".join(names))
        elif len(self._splits) > 1:
            log.info("Training on the %s split of %s", " + ".join(names), self._name)
        held_out = {sample for name in tests for sample in self._splits[name]}
        samples = [sample for name in names for sample in self._splits[name]]
        if shared := held_out.intersection(samples):
            log.warning("%d images are also in the test split, and are not trained on", len(shared))
        return self._chosen(names, (sample for sample in samples if sample not in held_out))

    def for_evaluation(self) -> "Dataset":
        """What to evaluate on when no split is named: test, or else val, or else everything."""
        names = self._named("test") or self._named("val")
        if not names:
            return self.log_problems()
        log.info("Evaluating on the %s split of %s", " + ".join(names), self._name)
        return self._chosen(names, (sample for name in names for sample in self._splits[name]))

    def log_problems(self) -> "Dataset":
        """Warn of each problem that has not been logged yet."""
        for problem in self.problems:
            if not problem.logged:
                problem.logged = True
                log.warning("%s", problem)
        if self._unlogged:
            log.warning("%s: images left out for having no annotation: %d", self._name, self._unlogged.pop())
        return self

    @property
    def _name(self) -> str:
        return str(self.source or "the dataset")

    def _named(self, standard: str) -> list[str]:
        return [name for name, members in self._splits.items() if members and standard_name(name) == standard]

    def _chosen(self, names: list[str], samples: Iterable[Sample]) -> "Dataset":
        problems = [problem for problem in self.problems if problem.concerns(names)]
        return self._part(dict.fromkeys(samples), problems, "+".join(names)).log_problems()

    def _part(
        self,
        samples: Iterable[Sample],
        problems: Iterable[Problem],
        split_name: str | None,
        splits: Mapping[str, Sequence[Sample]] | None = None,
    ) -> "Dataset":
        part = Dataset(
            samples,
            splits=splits,
            category_ids=self.category_ids | dict(self._split_category_ids.get(split_name or "", {})),
            split_category_ids=self._split_category_ids,
            problems=problems,
            unannotated_images=self.unannotated_images,
            proposed_images=self.proposed_images,
            source=self.source,
            format=self.format,
            split_name=split_name,
        )
        part._unlogged = self._unlogged
        return part
