"""The HOG kernel of Felzenszwalb et al.

Each pixel takes the gradient of its strongest colour and votes, bilinearly in space, for the nearest of
18 directions. A cell is divided by the gradient energy of each of its four 2×2 blocks and clipped at 0.2.
Channels: 18 signed and 9 unsigned directions, summed over the blocks and halved; 4 energies, one a block,
summed over the signed directions; and truncation, 0 here and 1 in padding. The outer cells are dropped.
"""

import math

import numpy as np

from pliant.numerics import simd
from pliant.numerics.arrays import Array
from pliant.numerics.kernels import kernel

DIRECTIONS = 18
CHANNELS = 32
_CLIP, _EPSILON, _ENERGY_WEIGHT = 0.2, np.float32(1e-4), np.float32(0.2357)
HIGHEST = np.repeat([2 * _CLIP, DIRECTIONS * _CLIP * _ENERGY_WEIGHT, 1], [27, 4, 1])
_TAN_10, _TAN_30, _TAN_50, _TAN_70 = (np.float32(math.tan(math.radians(a))) for a in (10, 30, 50, 70))


@kernel
def _gradient(above: Array, row: Array, below: Array, x: int, shift: int) -> tuple[float, float, float]:
    dx = np.float32(np.int32((row[x + 2] >> shift & 255) - (row[x] >> shift & 255)))
    dy = np.float32(np.int32((below[x + 1] >> shift & 255) - (above[x + 1] >> shift & 255)))
    return dx, dy, dx * dx + dy * dy  # type: ignore[return-value]


@kernel
def _orient_row(above: Array, row: Array, below: Array, magnitudes: Array, directions: Array) -> None:
    """Fill in pixels 1 to width − 2. Free of branches, so that it vectorises."""
    for x in range(len(row) - 2):
        dx, dy, strength = _gradient(above, row, below, x, 0)
        for shift in range(8, 24, 8):
            other_dx, other_dy, other_strength = _gradient(above, row, below, x, shift)
            stronger = other_strength > strength
            dx, dy = other_dx if stronger else dx, other_dy if stronger else dy
            strength = other_strength if stronger else strength
        run, rise = abs(dx), abs(dy)
        direction = int(rise > run * _TAN_10) + int(rise > run * _TAN_30)
        direction += int(rise > run * _TAN_50) + int(rise > run * _TAN_70)
        direction = 9 - direction if dx < 0 else direction
        direction = DIRECTIONS - direction if (dy < 0) & (direction > 0) else direction
        # Straight up or down lies between two directions. Alternating along the row shares the votes,
        # so that the cells of a mirrored image are the mirrored cells.
        direction += (dx == 0) & (x & 1) if dy > 0 else -((dx == 0) & (dy < 0) & (x & 1))
        magnitudes[x + 1] = np.sqrt(strength)
        directions[x + 1] = direction


@kernel
def _normalise_row(histograms: Array, upper: Array, lower: Array, out: Array) -> None:
    """`upper` and `lower` hold the inverse norms of the blocks above and below this row of cells."""
    cells, channels = out.reshape(-1), out.shape[1]
    for column in range(len(out)):
        at = column * channels
        forward = simd.load(histograms, (column + 1) * DIRECTIONS, 9)
        backward = simd.load(histograms, (column + 1) * DIRECTIONS + 9, 9)
        both = forward + backward
        sum_forward = sum_backward = sum_both = both * 0
        for block in range(4):
            norm = (upper if block & 1 else lower)[np.uint64(column + 1 - block // 2)]
            clipped_forward = simd.minimum(forward * norm, _CLIP)
            clipped_backward = simd.minimum(backward * norm, _CLIP)
            sum_forward = sum_forward + clipped_forward
            sum_backward = sum_backward + clipped_backward
            sum_both = sum_both + simd.minimum(both * norm, _CLIP)
            out[column, 27 + block] = _ENERGY_WEIGHT * simd.total(clipped_forward + clipped_backward)
        simd.store(cells, at, sum_forward * 0.5)
        simd.store(cells, at + 9, sum_backward * 0.5)
        simd.store(cells, at + 18, sum_both * 0.5)
        out[column, 31] = 0


@kernel
def gradient_histograms(packed: Array, cell: int, out: Array) -> None:
    """Fill the first 32 channels of `out` from (rows + 2) × (columns + 2) cells of packed pixels."""
    height, width = packed.shape
    across = width // cell
    pixels = packed.view(np.int32)
    magnitudes, directions = np.zeros(width, np.float32), np.zeros(width, np.uint32)
    # All pixels between the same four cell centres vote in one place: a 4-vector for each direction.
    votes = np.zeros((across + 1) * DIRECTIONS * 4, np.float32)
    weights = np.empty(4, np.float32)
    carried = np.zeros(across * DIRECTIONS, np.float32)
    # Only two rows of each are alive at a time.
    histograms = np.zeros((2, across * DIRECTIONS), np.float32)
    energies = np.zeros((2, across), np.float32)
    norms = np.zeros((2, across - 1), np.float32)
    half = cell // 2
    for finished in range(-1, height // cell):
        for y in range(max(finished * cell + half, 1), min((finished + 1) * cell + half, height - 1)):
            _orient_row(pixels[y - 1], pixels[y], pixels[y + 1], magnitudes, directions)
            down = (y + 0.5) / cell - 0.5 - finished
            for phase in range(cell):
                gap = int(phase >= half)
                right = (phase + 0.5) / cell + 0.5 - gap
                weights[0], weights[1] = (1 - down) * (1 - right), (1 - down) * right
                weights[2], weights[3] = down * (1 - right), down * right
                corners = simd.load(weights, 0, 4)
                for column in range(across):
                    x = np.uint64(column * cell + phase)
                    at = ((column + gap) * DIRECTIONS + directions[x]) * 4
                    simd.store(votes, at, corners * magnitudes[x] + simd.load(votes, at, 4))
        now, before = finished & 1, 1 - (finished & 1)
        histogram, energy, previous, norm = histograms[now], energies[now], energies[before], norms[now]
        for i in range(across * DIRECTIONS):
            histogram[i] = carried[i] + votes[4 * i + 1] + votes[4 * (i + DIRECTIONS)]
            carried[i] = votes[4 * i + 3] + votes[4 * (i + DIRECTIONS) + 2]
        for i in range(len(votes)):
            votes[i] = 0
        for column in range(across):
            at = column * DIRECTIONS
            unsigned = simd.load(histogram, at, 9) + simd.load(histogram, at + 9, 9)
            energy[column] = simd.total(unsigned * unsigned)
        for i in range(across - 1):
            norm[i] = np.float32(1) / np.sqrt(
                energy[i] + energy[i + 1] + previous[i] + previous[i + 1] + _EPSILON
            )
        if finished >= 2:
            _normalise_row(histograms[before], norms[before], norm, out[finished - 2])
