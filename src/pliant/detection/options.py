"""Checking the options that other functions pass on to `Detector.detect`."""

import inspect
from collections.abc import Iterable

from pliant.detection.detector import Detector
from pliant.errors import OptionError


def check_detect_options(names: Iterable[str]) -> None:
    known = list(inspect.signature(Detector.detect).parameters)[2:]
    if unknown := [name for name in names if name not in known]:
        raise OptionError(f"unknown option {unknown[0]!r}; those of detect are {', '.join(known)}")
