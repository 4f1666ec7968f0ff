"""Labelled images: `load_dataset` recognises the format, and one module reads each."""

from pliant.datasets.dataset import Dataset, Problem
from pliant.datasets.loading import load_dataset
from pliant.datasets.sample import Sample

__all__ = ["Dataset", "Problem", "Sample", "load_dataset"]
