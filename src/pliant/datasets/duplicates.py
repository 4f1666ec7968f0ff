"""Recognising the same picture again: by its bytes, or by how it looks."""

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from pliant.datasets import shifts
from pliant.errors import ImageError
from pliant.io.images import ImageLike, read_image
from pliant.numerics.arrays import Array, Pixels

_SIDE = 24
# The most that any cell of two thumbnails may differ, in grey levels. Resizing and JPEG change up to 19,
# and moving the camera by 1% about 30; different photos differ by 50 or more somewhere.
COPY_TOLERANCE = 20
FRAME_TOLERANCE = 36
_NOISE = 3  # Frames that differ by no more show nothing new.
_MIN_SHIFT = 2  # Fewer cells are a fixed camera, whose shots differ by their objects.
_FULL_CONTRAST = 20  # Below this standard deviation the tolerance shrinks too.
_NEIGHBOURS = 4
_BLOCK = 128


def content_digest(path: ImageLike) -> str:
    """16 hexadecimal digits of the SHA-256 of a file's bytes, or of the pixels of an image in memory.

    Models store these, so it must never change.
    """
    if isinstance(path, np.ndarray | Image.Image):
        return hashlib.sha256(read_image(path).data).hexdigest()[:16]
    try:
        with Path(path).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]
    except OSError as error:
        raise ImageError(f"{path}: {error.strerror}") from error


def fingerprint(pixels: Pixels) -> Pixels:
    """Two flat thumbnails of (H, W, 3) pixels, nearly the same at whatever size they were decoded."""
    stride = max(1, min(pixels.shape[:2]) // (16 * _SIDE))
    picture = Image.fromarray(pixels[::stride, ::stride])
    colour, grey = (
        picture.resize((side, side), Image.Resampling.BILINEAR, reducing_gap=4)
        for side in (_SIDE, shifts.SIDE)
    )
    return np.append(np.asarray(colour), np.asarray(grey.convert("L")))


def group_near_duplicates(
    fingerprints: Sequence[Pixels] | Array, *, tolerance: float = FRAME_TOLERANCE
) -> Array:
    """(N,) group numbers, from 0 in order of first appearance.

    Resized or re-saved copies and near-identical frames share a group. The largest local difference decides,
    so one moved object sets two shots from a fixed camera apart. If nearly all of ten or more images would
    still be one group, which leaves nothing to hold out, the closest are joined into groups of up to a fifth.
    Shifted views of one scene always share a group, however large.
    """
    count = len(fingerprints)
    if count == 0:
        return np.zeros(0, np.intp)
    colour, grey = np.split(np.asarray(fingerprints, np.uint8), [_SIDE * _SIDE * 3], axis=1)
    pairs = list(shifts.shifted_pairs(grey.reshape(count, shifts.SIDE, shifts.SIDE)))
    shifted = [(0.0, earlier, later) for earlier, later, shift in pairs if shift >= _MIN_SHIFT]
    links = sorted([*shifted, *_links(colour.reshape(count, _SIDE, _SIDE, 3), tolerance)])
    groups = _join(links, count, largest=count)
    largest = np.bincount(groups).argmax()
    moved = any(groups[later] == largest for _, later, shift in pairs if shift)
    if count >= 10 and np.mean(groups == largest) > 0.8 and not moved:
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
            yield from zip(*(column[close].tolist() for column in (differences, earlier, later)), strict=True)


def _centred(thumbnails: Array) -> Array:
    """Without the mean colour, which exposure and white balance change from frame to frame."""
    return thumbnails - thumbnails.mean(axis=(1, 2), keepdims=True, dtype=np.float32)


def _join(links: list[tuple[float, int, int]], count: int, largest: int) -> Array:
    """Follow the links in order. Only thumbnails that differ by noise may outgrow `largest`."""
    members = [[index] for index in range(count)]
    for difference, first, second in links:
        small, big = sorted((members[first], members[second]), key=len)
        if small is not big and (len(small) + len(big) <= largest or difference <= _NOISE):
            big += small
            for index in small:
                members[index] = big
    numbers: dict[int, int] = {}
    return np.array([numbers.setdefault(group[0], len(numbers)) for group in members], np.intp)
