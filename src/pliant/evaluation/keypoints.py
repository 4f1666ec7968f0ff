"""How well an alignment carries keypoints."""

import numpy as np
from numpy.typing import ArrayLike

from pliant.errors import OptionError


def keypoint_accuracy(found: ArrayLike, truth: ArrayLike, *, tolerance: float = 0.1) -> float:
    """PCK: the fraction of (N, 2) `found` points that lie near their `truth`.

    Near is within `tolerance` of the longer side of the true points' box. NaN truths are left out.
    """
    points, wanted = np.asarray(found, np.float64), np.asarray(truth, np.float64)
    if points.shape != wanted.shape or wanted.shape[1:] != (2,):
        raise OptionError(f"keypoints must be two (N, 2) arrays, not {points.shape} and {wanted.shape}")
    known = np.isfinite(wanted).all(axis=1)
    if not known.any():
        raise OptionError("there are no true keypoints")
    errors = np.linalg.norm(points[known] - wanted[known], axis=1)
    return float(np.mean(errors <= tolerance * np.ptp(wanted[known], axis=0).max()))
