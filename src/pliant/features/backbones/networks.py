"""A network on a device: pixels in, projected cells out."""

import hashlib
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from pliant.arrays import Array
from pliant.errors import OptionError, PliantError, StorageError
from pliant.features.backbones import convnets
from pliant.features.backbones.cache import disk_cache
from pliant.features.backbones.devices import CPU, require
from pliant.features.backbones.weights import CONFIG, TENSORS, Weights, read_config

Forward = Callable[[Tensor], list[Tensor]]

_IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_TRANSFORMERS = ("dinov2", "dinov2_with_registers", "vit")
_MOST_GRAPHS = 256
_loading = threading.Lock()


class Network:
    """Gives one or two maps of an image. The first has a cell for each `stride` pixels.

    The cells of a vision transformer tile its input with `patches`. Those of a convolutional network are
    centred on pixels 0, `stride`, and so on.
    """

    def __init__(self, weights: Weights, device: str) -> None:
        folder = weights.folder()
        config = read_config(folder)
        self.device, self.patches = device, config.get("model_type") in _TRANSFORMERS
        self.dtype = torch.float16 if device != CPU else torch.bfloat16 if _fast_bfloat16() else torch.float32
        self.stride = config.get("patch_size", 16) if self.patches else 16
        load = _from_timm if "architecture" in config else _from_transformers
        try:
            self._forward, (mean, spread) = load(folder, config, device, self.dtype)
            self._mean, self._spread = (
                255 * torch.tensor(values, device=device)[:, None, None] for values in (mean, spread)
            )
            with torch.inference_mode():
                self._maps(torch.zeros((2 * self.stride + 1,) * 2 + (4,), dtype=torch.uint8, device=device))
        except PliantError:
            raise
        except Exception as error:  # each library has errors of its own for files that do not fit together
            cause = str(error).strip().partition("\n")[0]
            raise StorageError(
                f"{folder}: is damaged, or not the backbone that {CONFIG} says ({cause})"
            ) from error
        self._settings = f"1 {weights.digest} {self.dtype} {sorted(config.items())}".encode()
        self._graphs: dict[tuple[int, ...], tuple[Any, Tensor, list[Tensor]]] = {}
        self._gpu = threading.Lock()

    def cells(self, packed: Array, shape: tuple[int, int], matrix: Array | None, keep: bool) -> Array:
        """The (*shape, channels) maps of packed pixels, side by side; or those times `matrix`.

        With `keep`, the maps go through the disk cache, unless a GPU computes them faster than that.
        """
        pixels = torch.from_numpy(packed.view(np.uint8).reshape(*packed.shape, 4))
        with torch.inference_mode(), self._one_thread():
            if self.device != CPU:
                maps = self._replayed(pixels)
            else:
                maps = self._cached(pixels) if keep else self._maps(pixels)
            if matrix is None:
                return torch.cat([_resized(one.float(), shape) for one in maps], dim=2).cpu().numpy()
            blocks = torch.from_numpy(matrix).to(self.device).split([one.shape[2] for one in maps])
            first, *others = (
                _resized(one.float() @ block, shape) for one, block in zip(maps, blocks, strict=True)
            )
            return sum(others, first).cpu().numpy()

    def widths(self) -> list[int]:
        """The channels of each map."""
        with torch.inference_mode():
            blank = torch.zeros((2 * self.stride + 1,) * 2 + (4,), dtype=torch.uint8, device=self.device)
            return [one.shape[2] for one in self._maps(blank)]

    def _maps(self, pixels: Tensor) -> list[Tensor]:
        """(rows, columns, channels), in the half precision of the cache whether or not they go there."""
        image = (pixels[None, :, :, :3].permute(0, 3, 1, 2) - self._mean) / self._spread
        maps = self._forward(image.to(self.dtype, memory_format=torch.channels_last))
        return [one[0].permute(1, 2, 0).half().contiguous() for one in maps]

    def _cached(self, pixels: Tensor) -> list[Tensor]:
        digest = hashlib.sha256(self._settings + repr(tuple(pixels.shape)).encode())
        digest.update(pixels.numpy())
        if kept := disk_cache().get(digest.hexdigest()):
            return [torch.from_numpy(one) for one in kept]
        maps = self._maps(pixels)
        disk_cache().put(digest.hexdigest(), [one.numpy() for one in maps])
        return maps

    def _replayed(self, pixels: Tensor) -> list[Tensor]:
        """Launching a network's kernels takes longer than running them, so each shape's are recorded once."""
        pixels = pixels.to(self.device)
        with self._gpu, torch.cuda.device(self.device):
            if pixels.shape not in self._graphs:
                maps = self._maps(pixels)
                if len(self._graphs) >= _MOST_GRAPHS:
                    return maps
                graph, given = torch.cuda.CUDAGraph(), pixels.clone()
                pool = next((other.pool() for other, _, _ in self._graphs.values()), None)
                # Streams of ordinary priority are shared out among the threads that score.
                with torch.cuda.graph(graph, pool, torch.cuda.Stream(priority=-1), "thread_local"):
                    self._graphs[pixels.shape] = graph, given, self._maps(given)
            graph, given, maps = self._graphs[pixels.shape]
            given.copy_(pixels)
            graph.replay()
            return [one.float() for one in maps]  # copies: the next replay writes over them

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
    if cells.shape[:2] == shape:
        return cells
    planes = functional.interpolate(cells.permute(2, 0, 1)[None], shape, mode="bilinear", align_corners=True)
    return planes[0].permute(1, 2, 0)


def _from_timm(folder: Path, config: dict[str, Any], device: str, dtype: torch.dtype) -> tuple[Forward, Any]:
    tensors = require("safetensors.torch", "a backbone").load_file(folder / TENSORS)
    name, settings = config["architecture"], config.get("pretrained_cfg", {})
    colours = settings.get("mean", _IMAGENET[0]), settings.get("std", _IMAGENET[1])
    if network := convnets.network_for(name):
        return partial(network, convnets.fold(tensors, device, dtype)), colours
    try:
        import timm
    except (ImportError, RuntimeError) as error:
        raise OptionError(f"{folder}: {name} needs timm ({error}): run pip install timm") from error
    if name not in timm.list_models():
        raise OptionError(f"{folder / CONFIG}: timm has no architecture {name!r}")
    model = timm.create_model(name, num_classes=config.get("num_classes", 1000))
    model.load_state_dict(tensors)
    strides = [stage["reduction"] for stage in getattr(model, "feature_info", ())]
    if strides[-2:] != [16, 32]:
        raise OptionError(f"{folder}: {name} does not end in maps of strides 16 and 32")
    model.eval().to(device, dtype)
    return partial(model.forward_intermediates, indices=2, intermediates_only=True), colours


def _from_transformers(
    folder: Path, config: dict[str, Any], device: str, dtype: torch.dtype
) -> tuple[Forward, Any]:
    kind = config.get("model_type")
    if kind not in (*_TRANSFORMERS, "resnet"):
        raise OptionError(
            f"{folder / CONFIG}: cannot use a model of type {kind!r}: "
            f"choose {', '.join(_TRANSFORMERS)}, resnet, or a convolutional network of timm's"
        )
    transformers = require("transformers", f"a {kind} backbone")
    # Some settings name code to fetch, so only the architecture's own are passed on.
    own = (
        transformers.AutoConfig.for_model(kind).to_dict().keys()
        - transformers.PretrainedConfig().to_dict().keys()
    )
    settings = transformers.AutoConfig.for_model(kind, **{key: config[key] for key in own & config.keys()})
    extra = {"add_pooling_layer": False} if kind == "vit" else {}
    with _quiet(transformers.logging):
        model, report = transformers.AutoModel.from_pretrained(
            folder, config=settings, use_safetensors=True, trust_remote_code=False, local_files_only=True,
            output_loading_info=True, **extra,
        )  # fmt: skip
    if missing := sorted(key for key in report["missing_keys"] if "num_batches" not in key):
        raise ValueError(f"it has no {missing[0]}")
    model.eval().to(device, dtype)

    def forward(image: Tensor) -> list[Tensor]:
        if kind == "resnet":
            return list(model(image, output_hidden_states=True).hidden_states[-2:])
        rows, columns = (side // settings.patch_size for side in image.shape[2:])
        tokens = model(
            image, **({"interpolate_pos_encoding": True} if kind == "vit" else {})
        ).last_hidden_state
        return [tokens[:, -rows * columns :].unflatten(1, (rows, columns)).permute(0, 3, 1, 2)]

    return forward, ((0.5,) * 3, (0.5,) * 3) if kind == "vit" else _IMAGENET


@contextmanager
def _quiet(logging: Any) -> Iterator[None]:
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
