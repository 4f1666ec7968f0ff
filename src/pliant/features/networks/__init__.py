"""Pretrained networks: pixels in, maps out. Nothing outside this package imports ONNX Runtime or PyTorch.

ONNX Runtime runs the architectures whose graphs ship. PyTorch runs the others, and all on a GPU.
"""

import os
import threading
from contextlib import suppress
from functools import lru_cache
from typing import Protocol

from pliant.errors import OptionError, PliantError, StorageError
from pliant.features.networks.devices import CPU, has_bfloat16, require_deep, torch_device
from pliant.features.networks.weights import CONFIG, Weights, shipped_graph
from pliant.numerics.arrays import Array

# ONNX Runtime reports to its makers unless this is set before it starts.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

# PyTorch runs these about 1.5 times as fast, on a processor with bfloat16.
_FASTER_IN_BFLOAT16 = {"resnet18": "timm", "dinov2-small": "transformers"}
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
        if device == CPU and (graph := shipped_graph(folder)) and not _torch_is_faster(graph.stem):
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


def _torch_is_faster(graph: str) -> bool:
    if graph in _FASTER_IN_BFLOAT16:
        with suppress(OptionError):
            return has_bfloat16() and bool(require_deep(_FASTER_IN_BFLOAT16[graph], graph))
    return False
