"""Recognising the same picture again: by its bytes, or by how it looks."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from pliant.errors import ImageError
from pliant.numerics.arrays import Array, Pixels

_SIDE = 24
# The most that any cell of two thumbnails may differ, in grey levels. Resizing and JPEG change up to 19,
# and moving the camera by 1% about 30; different photos differ by 50 or more somewhere.
COPY_TOLERANCE = 20
FRAME_TOLERANCE = 36
_FULL_CONTRAST = 20  # Below this standard deviation the tolerance shrinks too.
_NEIGHBOURS = 4
_BLOCK = 128


def content_digest(path: str | os.PathLike[str]) -> str:
    """16 hexadecimal digits of the SHA-256 of a file's bytes. Models store these, so it must never change."""
    try:
        with Path(path).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]
    except OSError as error:
        raise ImageError(f"{path}: {error.strerror}") from error


def fingerprint(pixels: Pixels) -> Pixels:
    """A small flat thumbnail of (H, W, 3) pixels, nearly the same at whatever size they were decoded."""
    stride = max(1, min(pixels.shape[:2]) // (16 * _SIDE))
    picture = Image.fromarray(pixels[::stride, ::stride])
    return np.asarray(picture.resize((_SIDE, _SIDE), Image.Resampling.BILINEAR, reducing_gap=4)).ravel()


def group_near_duplicates(
    fingerprints: Sequence[Pixels] | Array, *, tolerance: float = FRAME_TOLERANCE
) -> Array:
    """(N,) group numbers, from 0 in order of first appearance.

    Resized or re-saved copies and near-identical frames share a group. The largest local difference decides,
    so one moved object sets two shots from a fixed camera apart. If nearly all of ten or more images would
    still be one group, which leaves nothing to hold out, the closest are joined into groups of up to a fifth.
    """
    count = len(fingerprints)
    if count == 0:
        return np.zeros(0, np.intp)
    links = sorted(_links(np.asarray(fingerprints, np.uint8).reshape(count, _SIDE, _SIDE, 3), tolerance))
    groups = _join(links, count, largest=count)
    if count >= 10 and np.bincount(groups).max() > 0.8 * count:
        groups = _join(links, count, largest=count // 5)
    return groups


def _links(thumbnails: Pixels, tolerance: float) -> Iterator[tuple[float, int, int]]:
    """(difference, earlier, later) for close pairs; only each image's nearest few predecessors are tried."""
    count = len(thumbnails)
    coarse = thumbnails.reshape(count, _SIDE // 3, 3, _SIDE // 3, 3, 3).sum(axis=(2, 4), dtype=np.float32)
    coarse = _centred(coarse).reshape(count, -1)
    norms = np.square(coarse).sum(axis=1)
    for start in range(1, count, _BLOCK):
        later = np.arange(start, min(start + _BLOCK, count))
        distances = norms[: later[-1]] - 2 * coarse[later] @ coarse[: later[-1]].T
        distances[np.arange(later[-1]) >= later[:, None]] = np.inf
        wanted = min(_NEIGHBOURS, later[-1])
        own = _centred(thumbnails[later])
        tolerances = tolerance * np.clip(own.std(axis=(1, 2, 3)) / _FULL_CONTRAST, 0.15, 1)
        for earlier in np.argpartition(distances, wanted - 1, axis=1)[:, :wanted].T:
            differences = np.abs(own - _centred(thumbnails[earlier])).max(axis=(1, 2, 3))
            close = (differences <= tolerances) & (earlier < later)
            yield from zip(*(one[close].tolist() for one in (differences, earlier, later)), strict=True)


def _centred(thumbnails: Array) -> Array:
    """Without the mean colour, which exposure and white balance change from frame to frame."""
    return thumbnails - thumbnails.mean(axis=(1, 2), keepdims=True, dtype=np.float32)


def _join(links: list[tuple[float, int, int]], count: int, largest: int) -> Array:
    """Follow the links in order. Only identical thumbnails may make a group bigger than `largest`."""
    members = [[index] for index in range(count)]
    for difference, first, second in links:
        small, big = sorted((members[first], members[second]), key=len)
        if small is not big and (len(small) + len(big) <= largest or difference == 0):
            big += small
            for index in small:
                members[index] = big
    numbers: dict[int, int] = {}
    return np.array([numbers.setdefault(group[0], len(numbers)) for group in members], np.intp)
