"""Recognising the same picture again: by its bytes, or by how it looks."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from pliant.arrays import Array, Pixels
from pliant.errors import ImageError

_SIDE = 16


def content_digest(path: str | os.PathLike[str]) -> str:
    """16 hexadecimal digits of the SHA-256 of a file's bytes. Models store these, so it must never change."""
    try:
        with Path(path).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]
    except OSError as error:
        raise ImageError(f"{path}: {error.strerror}") from error


def fingerprint(pixels: Pixels) -> Pixels:
    """A tiny grey thumbnail of (H, W, 3) pixels, flattened."""
    return np.asarray(
        Image.fromarray(pixels).convert("L").resize((_SIDE, _SIDE), Image.Resampling.BOX)
    ).ravel()


def group_near_duplicates(fingerprints: Sequence[Pixels] | Array) -> Array:
    """(N,) group numbers, from 0 in order of first appearance."""
    prints = np.asarray(fingerprints, np.int16)
    groups = np.arange(len(prints))
    for index in range(1, len(prints)):
        distances = np.abs(prints[:index] - prints[index]).max(axis=1)
        if distances.min() <= 8:
            groups[index] = groups[distances.argmin()]
    return np.unique(groups, return_inverse=True)[1]
