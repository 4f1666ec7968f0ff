"""Reviewed boxes that the others speak against.

A model that trained on a wrong label has learned it, so each box is judged without itself. Kernel ridge
regression gives that in closed form: with A = (K + λI)⁻¹, the left-out prediction of yᵢ is yᵢ − (Ay)ᵢ / Aᵢᵢ.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from pliant.numerics.arrays import Array

MAX_BOXES, MAX_BACKGROUNDS = 1500, 500
MIN_EXAMPLES = 6
RIDGE, SHARPNESS, MARGIN = 0.1, 1.5, 0.5


class Doubt(NamedTuple):
    """`rival` is the class that the box looks like, or "" for background."""

    photo: Path
    corners: tuple[float, ...]
    label: str
    rival: str


def doubtful(vectors: Array, labels: Array, backgrounds: Array) -> list[tuple[int, str]]:
    """The index and the rival of each doubted box among the latest, the most doubted first."""
    first = max(len(labels) - MAX_BOXES, 0)
    backgrounds = backgrounds[:: len(backgrounds) // MAX_BACKGROUNDS + 1]
    rows = np.concatenate([vectors[first:], backgrounds], dtype=np.float32)
    rows -= rows.mean(axis=0)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-6)
    names, own, counts = np.unique(
        np.append(labels[first:], [""] * len(backgrounds)), return_inverse=True, return_counts=True
    )
    targets = np.eye(len(names))[own]
    inverse = np.linalg.inv(np.exp(SHARPNESS * (rows @ rows.T - 1)) + np.diag(np.full(len(rows), RIDGE, "f")))
    scores = targets - inverse @ targets / np.diag(inverse)[:, None]
    margins = (scores.max(axis=1) - (scores * targets).sum(axis=1))[: len(labels) - first]
    return [
        (first + index, str(names[scores[index].argmax()]))
        for index in np.argsort(-margins).tolist()
        if margins[index] > MARGIN and counts[own[index]] >= MIN_EXAMPLES
    ]
