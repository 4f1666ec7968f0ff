"""Greedy search for a window's flow in the continuous span of the bases (section 6 of the paper).

It starts from the best flow of the dictionary, whose bias it keeps, and steps along one basis at a time
for as long as the score rises.
"""

import numpy as np

from pliant.deformation.flow import fill_taps
from pliant.detection.correlation import Windows
from pliant.features import Features
from pliant.numerics.arrays import Array
from pliant.numerics.kernels import kernel

_STEPS, _WINDOWS_AT_ONCE = 4, 64
_STEP_IN_DEVIATIONS = 0.5


def climb_gains(
    features: Features,
    template: Array,
    flows: Array,
    bases: Array,
    fine: Windows,
    starts: Array,
    mirrored: bool,
) -> Array:
    """How much each window's score rises over that of the template under its flow in `starts`."""
    gains = np.zeros(len(fine))
    if not len(bases):
        return gains
    deviations = np.tensordot(flows, bases, ([1, 2, 3], [1, 2, 3])).std(axis=0)
    steps = bases * (_STEP_IN_DEVIATIONS * deviations)[:, None, None, None]
    steps, cells = (
        np.concatenate([0 * steps[:1], steps, -steps], dtype=float),
        template.reshape(-1, fine.channels),
    )
    for start in range(0, len(fine), _WINDOWS_AT_ONCE):
        some = slice(start, start + _WINDOWS_AT_ONCE)
        crops = fine[some].cut(*template.shape[:2])
        crops = features.quantizer.decode(crops) if crops.dtype == np.uint8 else crops
        crops = (features.mirror(crops) if mirrored else crops).reshape(-1, *cells.shape)
        _climb(cells, crops, starts[some].astype(float), steps, gains[some])
    return gains


@kernel
def _climb(template: Array, crops: Array, flows: Array, steps: Array, gains: Array) -> None:
    """The first of the `steps` stays put. A flow reads few of the products of two cells, so they are lazy."""
    cells, (rows, columns) = len(template), flows.shape[1:3]
    indices, weights = np.empty((cells, 4), np.int64), np.empty((cells, 4), np.float32)
    products, owners = np.empty((cells, cells), np.float32), np.full((cells, cells), -1, np.int32)
    for window in range(len(crops)):
        flow, crop = flows[window], crops[window]
        for _ in range(_STEPS):
            scores = np.zeros(len(steps))
            for step in range(len(steps)):
                fill_taps(flow + steps[step], rows, columns, indices, weights)
                score = np.float32(0)
                for cell in range(cells):
                    for tap in range(4):
                        other = np.uint64(indices[cell, tap])
                        if owners[cell, other] != window:
                            product = np.float32(0)
                            for channel in range(template.shape[1]):
                                product += template[cell, channel] * crop[other, channel]
                            products[cell, other], owners[cell, other] = product, window
                        score += weights[cell, tap] * products[cell, other]
                scores[step] = score
            best = scores.argmax()
            if not best:
                break
            flow += steps[best]
            gains[window] += scores[best] - scores[0]
