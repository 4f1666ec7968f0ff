"""Deep, signed and float pixels become 8 bits, by a rule that a model records.

"stretch" spreads each image's own range over 0..255, because thermal cameras and microscopes fill a
narrow, drifting part of 16 bits. "fixed" divides by 255, 4095 or 65535; a model that names no rule has it.
"""

import logging
from functools import cache

import numpy as np

from pliant.errors import ImageError
from pliant.numerics.arrays import Array, Pixels

DEPTH_RULES = ("stretch", "fixed")
DEFAULT_DEPTH_RULE = "stretch"

_SAMPLED_PIXELS = 250_000
_BULK = (0.5, 99.5)  # percentiles
_FENCE = 2  # Values further than this many widths of the bulk outside it do not set the range.
_FLAT_LEVELS = 32

log = logging.getLogger("pliant")


def as_bytes(values: Array, name: str, rule: str, *, from_file: bool) -> Pixels:
    """(H, W) or (H, W, 1 to 4) numbers as `uint8` of the same shape. NaN, for no data, becomes black."""
    if values.dtype == np.uint8:
        return values
    if values.dtype.kind not in "buif":
        raise ImageError(f"{name}: pixels must be numbers, not {values.dtype}")
    if values.ndim == 3 and values.shape[2] in (2, 4):
        alpha = np.nan_to_num(values[..., -1])
        opaque = next((white for white in (1, 255, 4095) if alpha.max() <= white), 65535)
        colours = as_bytes(values[..., :-1], name, rule, from_file=from_file)
        return np.dstack([colours, _scaled(alpha, 0, opaque)])
    low, high = float(values.min()), float(values.max())
    white = _nominal_white(values, low, high)
    if white and rule == "fixed":
        if 0 < high - low < white * _FLAT_LEVELS / 255:
            _warn_of_flat_images()
        return _scaled(values, 0, white)
    step = max(1, round((values.shape[0] * values.shape[1] / _SAMPLED_PIXELS) ** 0.5))
    sample = values[::step, ::step].astype(np.float64)
    if white and (low == high or _is_ordinary(values, sample, white, high - low, from_file)):
        return _scaled(values, 0, white)
    if not np.isfinite(sample).any():
        raise ImageError(f"{name}: its pixels are NaN or infinite")
    return _scaled(values, *_own_range(sample))


def _nominal_white(values: Array, low: float, high: float) -> int | None:
    if not np.isfinite([low, high]).all():
        return None
    # Resampled floats overshoot their range a little.
    if values.dtype.kind in "bf" and low >= -0.25 and high <= 1.25:
        return 1
    if values.dtype.kind == "f" and high > 16 and low >= -high / 4 and high <= 320:
        return 255
    return next((white for white in (255, 4095, 65535) if low >= 0 and high <= white), None)


def _is_ordinary(values: Array, sample: Array, white: int, span: float, from_file: bool) -> bool:
    """Whether this is an 8-bit picture in a wider type, which must read as the picture itself does."""
    if white == 255 and (from_file or values.dtype.itemsize == 2):
        return False  # a sensor's low counts, or degrees
    if values.dtype.kind == "f" and not from_file and white <= 255 and span >= white / 2:
        return True
    levels = sample * (255 / white)
    return bool(np.abs(levels - np.rint(levels)).max() < 0.04)


def _own_range(sample: Array) -> tuple[float, float]:
    """The least and greatest value, leaving out stuck pixels, no-data values, and a far-off sun."""
    values = sample[np.isfinite(sample)]
    inner = values[(values > values.min()) & (values < values.max())]  # no-data is an extreme, however common
    low, high = np.percentile(inner, _BULK) if inner.size else (0, 0)
    if low == high:
        return float(values.min()), float(values.max())
    fences = low - _FENCE * (high - low), high + _FENCE * (high - low)
    fenced = np.where((sample >= fences[0]) & (sample <= fences[1]), sample, (low + high) / 2)
    # An extreme counts only if the sample beside it shares it.
    darkest = np.maximum(fenced[:, 1:], fenced[:, :-1]).min(initial=low)
    brightest = np.minimum(fenced[:, 1:], fenced[:, :-1]).max(initial=high)
    return float(darkest), float(brightest)


def _scaled(values: Array, black: float, white: float) -> Pixels:
    with np.errstate(over="ignore"):
        # Subtracted in the values' own precision: a narrow range far from 0 would not survive float32.
        scaled = np.subtract(values, black, dtype=np.result_type(values.dtype, np.float32))
        scaled *= 255 / (white - black or 1)
    np.fmin(np.fmax(scaled, 0, out=scaled), 255, out=scaled)
    return np.rint(scaled, out=scaled).astype(np.uint8)


@cache
def _warn_of_flat_images() -> None:
    log.warning("This model reads deep images on a fixed scale, where some are nearly flat; train it again")
