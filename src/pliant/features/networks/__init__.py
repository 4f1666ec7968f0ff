"""Pretrained networks: pixels in, maps out. Nothing outside this package imports ONNX Runtime or PyTorch.

ONNX Runtime runs the architectures whose graphs ship. PyTorch runs the others, and all on a GPU.
"""

import threading
from functools import lru_cache
from typing import Protocol

from pliant.errors import PliantError, StorageError
from pliant.features.networks.devices import CPU, require_deep, torch_device
from pliant.features.networks.weights import CONFIG, Weights, shipped_graph
from pliant.numerics.arrays import Array

_loading = threading.Lock()


class Network(Protocol):
    """A convolutional network gives several maps, from fine to coarse. A vision transformer gives one."""

    strides: tuple[int, ...]
    """Pixels along a cell of each map."""
    widths: tuple[int, ...]
    """Channels of each map."""
    runtime: str
    """What computes the maps, and so decides their last digits."""

    def maps(self, pixels: Array) -> list[Array]:
        """(N, H, W, 3) uint8 RGB to (N, H / stride, W / stride, width) float32 maps.

        H and W are multiples of the last stride. It runs on the calling thread, and several may call at once.
        """


def load_network(weights: Weights, device: str = CPU) -> Network:
    """The network of exactly these weights, loaded once."""
    with _loading:
        return _load(weights, device)


@lru_cache(maxsize=4)
def _load(weights: Weights, device: str) -> Network:
    folder = weights.folder()
    try:
        if device == CPU and shipped_graph(folder):
            from pliant.features.networks.onnx_runtime import OnnxNetwork

            return OnnxNetwork(weights)
        require_deep("torch", f"the backbone {weights.source}")
        from pliant.features.networks.pytorch import TorchNetwork

        return TorchNetwork(weights, torch_device(device))
    except PliantError:
        raise
    except Exception as error:  # each library has errors of its own for files that do not fit together
        cause = f"it has no {error}" if isinstance(error, KeyError) else str(error).strip().partition("\n")[0]
        raise StorageError(
            f"{folder}: is damaged, or not the backbone that {CONFIG} says ({cause})"
        ) from error
