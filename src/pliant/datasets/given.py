"""The forms in which a function takes labelled images."""

import os
from collections.abc import Iterable

from pliant.datasets import Dataset, Sample, load_dataset
from pliant.errors import OptionError
from pliant.io.writing import PathLike

Data = Dataset | Iterable[Sample] | PathLike


def as_dataset(data: Data) -> Dataset:
    if isinstance(data, str | os.PathLike):
        return load_dataset(data)
    if not isinstance(data, Iterable):
        raise OptionError(f"data must be a Dataset, a list of Samples or a path, not {type(data).__name__}")
    return data if isinstance(data, Dataset) else Dataset(data)
