"""Greedy search for a window's flow in the continuous span of the bases (section 6 of the paper).

It starts from the best flow of the dictionary, whose bias it keeps, and steps along one basis at a time
for as long as the score rises.
"""

import numpy as np

from pliant.arrays import Array
from pliant.deformation.flow import bilinear_taps
from pliant.detection.correlation import Windows
from pliant.detection.models import Dictionary

_STEPS = 4
_STEP_IN_DEVIATIONS = 0.5


def continuous_gains(component: Dictionary, fine: Windows, choices: Array, mirrored: bool) -> Array:
    """How much each window's score rises over that of its choice."""
    gains = np.zeros(len(fine))
    if not len(component.bases):
        return gains
    deviations = np.tensordot(component.flows, component.bases, ([1, 2, 3], [1, 2, 3])).std(axis=0)
    steps = component.bases * (_STEP_IN_DEVIATIONS * deviations)[:, None, None, None]
    steps = np.concatenate([0 * steps[:1], steps, -steps])
    template = component.fine.reshape(-1, fine.channels)
    cells = np.arange(len(template))[:, None]
    for window, choice in enumerate(choices):
        crop = fine[window : window + 1].cut(*component.fine.shape[:2])[0]
        crop = component.features.rounding.decode(crop) if crop.dtype == np.uint8 else crop
        products = (
            template @ (component.features.mirror(crop) if mirrored else crop).reshape(template.shape).T
        )
        flow = component.flows[choice]
        for _ in range(_STEPS):
            indices, weights = bilinear_taps(flow + steps, component.fine.shape)
            scores = (products[cells, indices] * weights).sum(axis=(1, 2))
            if not (best := scores.argmax()):
                break
            flow, gains[window] = flow + steps[best], gains[window] + scores[best] - scores[0]
    return gains
