"""The maps that templates read: a transformer's only one, or those at strides 16 and 32."""

import hashlib
from collections.abc import Sequence

import numpy as np

from pliant.features.backbones.cache import disk_cache
from pliant.features.networks import Network
from pliant.features.networks.weights import Weights
from pliant.features.resampling import unpack
from pliant.numerics.arrays import Array

_CACHE_VERSION = 5


def template_stages(network: Network) -> list[int]:
    """Their indices among the network's maps."""
    return [0] if len(network.strides) == 1 else [network.strides.index(16), len(network.strides) - 1]


def template_maps(network: Network, packed: Array) -> list[Array]:
    """The (rows, columns, channels) maps of packed pixels."""
    return chosen_maps(network, network.maps(unpack(packed)[None]))


def chosen_maps(network: Network, every: Sequence[Array]) -> list[Array]:
    """`template_maps`, from all of the network's maps of one image."""
    maps = [every[stage][0] for stage in template_stages(network)]
    if len(maps) > 1:  # rectified responses have long tails, which would rule the PCA
        maps = list(map(signed_root, maps))
    return maps


def stored_maps(network: Network, weights: Weights, packed: Array) -> list[Array]:
    """`template_maps` through the disk cache, in its bfloat16 whether or not they were there."""
    digest = hashlib.sha256(f"{_CACHE_VERSION} {weights} {network.runtime} {packed.shape}".encode())
    digest.update(packed.data)
    if not (maps := disk_cache().get(digest.hexdigest())):
        # A float's upper half, rounded. NumPy's float16 takes four times as long to make and to read.
        maps = [
            ((cells.view(np.uint32) + 0x8000) >> 16).astype(np.uint16)
            for cells in template_maps(network, packed)
        ]
        disk_cache().put(digest.hexdigest(), maps)
    return [np.left_shift(cells, 16, dtype=np.uint32).view(np.float32) for cells in maps]


def joined(maps: Sequence[Array]) -> Array:
    """The maps' channels side by side, on the first one's grid."""
    return np.dstack([maps[0], *map(_doubled, maps[1:])])


def projected(maps: Sequence[Array], matrix: Array) -> Array:
    """`joined(maps) @ matrix`, with the coarse map multiplied while it is small."""
    fine, width = maps[0], maps[0].shape[2]
    cells = np.tensordot(fine, matrix[:width], 1)
    for coarse in maps[1:]:
        cells += _doubled(np.tensordot(coarse, matrix[width:], 1))
    return cells


def signed_root(cells: Array) -> Array:
    sizes = np.abs(cells)
    sizes += 1e-20
    return np.divide(cells, np.sqrt(sizes, out=sizes), out=sizes)


def _doubled(cells: Array) -> Array:
    """Bilinear interpolation to twice the rows and columns. The edge repeats."""
    for _ in range(2):
        near, far = 0.75 * cells, 0.25 * np.concatenate([cells[:1], cells, cells[-1:]])
        rows = np.stack([near + far[:-2], near + far[2:]], axis=1)
        cells = rows.reshape(-1, *cells.shape[1:]).swapaxes(0, 1)
    return cells
