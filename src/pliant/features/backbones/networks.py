"""A network on a device: pixels in, projected cells out."""

import hashlib
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.backends import cudnn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from pliant.errors import PliantError, StorageError
from pliant.features.backbones.batches import Batches
from pliant.features.backbones.cache import disk_cache
from pliant.features.backbones.devices import CPU, torch_device
from pliant.features.backbones.loading import PATCH_TYPES, from_timm, from_transformers
from pliant.features.backbones.weights import CONFIG, Weights, read_config
from pliant.numerics.arrays import Array

_CACHE_VERSION = 3
_MOST_GRAPHS, _RUNS_BEFORE_RECORDING = 64, 4
# cuDNN plans anew for each shape of image, which takes longer than it saves.
_ATTENTION = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
_loading = threading.Lock()


class Network:
    """Gives one or two maps of an image, of `widths` channels. The first has a cell for each `stride` pixels.

    A vision transformer, which reads `patches`, gives one. A convolutional network adds one half as fine.
    """

    def __init__(self, weights: Weights, device: str) -> None:
        folder = weights.folder()
        config = read_config(folder)
        self._as_gpu, device = device != CPU, torch_device(device)
        self.device, self.patches = device, config.get("model_type") in PATCH_TYPES
        self.dtype = torch.float16 if device != CPU else torch.float32
        if not self._as_gpu and _fast_bfloat16():
            self.dtype = torch.bfloat16
        self.stride = config.get("patch_size", 16) if self.patches else 16
        load = from_timm if "architecture" in config else from_transformers
        try:
            self._forward, (mean, spread) = load(folder, config, device, self.dtype)
            self._mean, self._spread = (
                255 * torch.tensor(values, device=device)[:, None, None] for values in (mean, spread)
            )
            blank = torch.zeros((1, 4 * self.stride, 4 * self.stride, 4), dtype=torch.uint8, device=device)
            with torch.inference_mode():
                self.widths = [one.shape[3] for one in self._maps(blank)]
        except PliantError:
            raise
        except Exception as error:  # each library has errors of its own for files that do not fit together
            cause = (
                f"it has no {error}" if isinstance(error, KeyError) else str(error).strip().partition("\n")[0]
            )
            raise StorageError(
                f"{folder}: is damaged, or not the backbone that {CONFIG} says ({cause})"
            ) from error
        self._settings = f"{_CACHE_VERSION} {weights.digest} {self.dtype} {sorted(config.items())}".encode()
        self._graphs: dict[tuple[int, ...], tuple[Any, Tensor, list[Tensor]]] = {}
        self._seen: Counter[tuple[int, ...]] = Counter()
        self._batches = Batches()

    def cells(self, packed: Array, matrix: Array | None, keep: bool, batched: bool = False) -> Array:
        """The (rows, columns, channels) maps of packed pixels, side by side; or those times `matrix`.

        With `keep`, the maps go through the disk cache, unless a GPU computes them faster than that.
        If `batched`, a GPU runs them with other threads' pixels, which may change their last digits.
        """
        run = partial(self._cells, matrix=matrix, keep=keep)
        if not self._as_gpu:
            return run([packed])[0]
        return self._batches.result(run, (packed.shape, id(matrix)) if batched else object(), packed)

    def _cells(self, batch: list[Array], matrix: Array | None, keep: bool) -> Array:
        pixels = torch.from_numpy(np.stack(batch)[..., None].view(np.uint8))
        shape = pixels.shape[1] // self.stride, pixels.shape[2] // self.stride
        with torch.inference_mode(), self._one_thread():
            if self.device != CPU:
                maps = self._replayed(pixels.to(self.device))
            else:
                maps = self._cached(pixels[0]) if keep and not self._as_gpu else self._maps(pixels)
            if matrix is None:
                return torch.cat([_resized(one.float(), shape) for one in maps], dim=3).cpu().numpy()
            blocks = torch.from_numpy(matrix).to(self.device).split(self.widths)
            first, *others = (
                _resized(one.float() @ block, shape) for one, block in zip(maps, blocks, strict=True)
            )
            return sum(others, first).cpu().numpy()

    def _maps(self, pixels: Tensor) -> list[Tensor]:
        """(images, rows, columns, channels), in the cache's half precision whether or not they go there."""
        image = (pixels[..., :3].permute(0, 3, 1, 2) - self._mean) / self._spread
        maps = self._forward(image.to(self.dtype, memory_format=torch.channels_last))
        if not self.patches:  # rectified responses have long tails, which would rule the PCA
            maps = [one.abs().sqrt_().copysign_(one) for one in maps]
        return [one.permute(0, 2, 3, 1).half().contiguous() for one in maps]

    def _cached(self, pixels: Tensor) -> list[Tensor]:
        digest = hashlib.sha256(self._settings + repr(tuple(pixels.shape)).encode())
        digest.update(pixels.numpy())
        if kept := disk_cache().get(digest.hexdigest()):
            return [torch.from_numpy(one)[None] for one in kept]
        maps = self._maps(pixels[None])
        disk_cache().put(digest.hexdigest(), [one[0].numpy() for one in maps])
        return maps

    def _replayed(self, pixels: Tensor) -> list[Tensor]:
        """Launching a network's kernels takes longer than running them, so each shape's are recorded once."""
        with torch.cuda.device(self.device), sdpa_kernel(_ATTENTION), cudnn.flags(enabled=False):
            if pixels.shape not in self._graphs:
                self._seen[pixels.shape] += 1
                maps = self._maps(pixels)
                if self._seen[pixels.shape] < _RUNS_BEFORE_RECORDING or len(self._graphs) >= _MOST_GRAPHS:
                    return maps
                graph, given = torch.cuda.CUDAGraph(), pixels.clone()
                pool = next((other.pool() for other, _, _ in self._graphs.values()), None)
                # Streams of ordinary priority are shared out among the threads that score.
                with torch.cuda.graph(graph, pool, torch.cuda.Stream(priority=-1), "thread_local"):
                    self._graphs[pixels.shape] = graph, given, self._maps(given)
            graph, given, maps = self._graphs[pixels.shape]
            given.copy_(pixels)
            graph.replay()
            return maps  # the next replay writes over them

    @contextmanager
    def _one_thread(self) -> Iterator[None]:
        """Our threads already fill the cores, and sums come in another order with more of PyTorch's own."""
        before = torch.get_num_threads()
        if self.device != CPU or before == 1:
            yield
            return
        torch.set_num_threads(1)
        try:
            yield
        finally:
            torch.set_num_threads(before)


def load_network(weights: Weights, device: str) -> Network:
    with _loading:
        return _loaded(weights, device)


_loaded = lru_cache(maxsize=4)(Network)


def _fast_bfloat16() -> bool:
    capabilities: Any = getattr(torch.cpu, "get_capabilities", dict)()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


def _resized(cells: Tensor, shape: tuple[int, int]) -> Tensor:
    if cells.shape[1:3] == shape:
        return cells
    return functional.interpolate(cells.permute(0, 3, 1, 2), shape, mode="bilinear").permute(0, 2, 3, 1)
