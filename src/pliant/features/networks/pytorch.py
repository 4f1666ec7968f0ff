"""Networks in timm's and transformers' own model classes, run by PyTorch."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor

from pliant.errors import OptionError
from pliant.features.networks.devices import CPU, has_bfloat16, require_deep
from pliant.features.networks.weights import CONFIG, TENSORS, Weights, read_config
from pliant.numerics.arrays import Array

Forward = Callable[[Tensor], list[Tensor]]
"""From normalised (N, 3, H, W) images to (N, channels, rows, columns) maps."""

_PATCH_TYPES = ("dinov2", "dinov2_with_registers", "vit")


class TorchNetwork:
    def __init__(self, weights: Weights, device: str, dtype: torch.dtype | None = None) -> None:
        folder = weights.folder()
        config = read_config(folder)
        self.device, self.dtype = device, dtype or _fastest_dtype(device)
        self.runtime = f"torch {device} {self.dtype}"
        if "architecture" in config:
            self.model, self.forward = _from_timm(folder, config)
        else:
            # PyTorch's fused attention leaves a processor's bfloat16 products unused.
            self.model, self.forward = _from_transformers(folder, config, eager=self.dtype == torch.bfloat16)
        self.model.eval().to(device, self.dtype, memory_format=torch.channels_last)
        self._mean, self._std = (torch.from_numpy(part).to(device) for part in weights.normalisation(folder))
        side = 4 * config.get("patch_size", 16)
        blank = self.maps(torch.zeros((1, side, side, 3), dtype=torch.uint8).numpy())
        self.strides = tuple(side // cells.shape[1] for cells in blank)
        self.widths = tuple(cells.shape[3] for cells in blank)

    def maps(self, pixels: Array) -> list[Array]:
        with torch.inference_mode(), _one_thread():
            images = (torch.tensor(pixels, device=self.device).permute(0, 3, 1, 2) - self._mean) / self._std
            maps = self.forward(images.to(self.dtype, memory_format=torch.channels_last))
            return [cells.permute(0, 2, 3, 1).float().contiguous().cpu().numpy() for cells in maps]


def _fastest_dtype(device: str) -> torch.dtype:
    if device != CPU:
        return torch.float16
    return torch.bfloat16 if has_bfloat16() else torch.float32


def _from_timm(folder: Path, config: dict[str, Any]) -> tuple[Any, Forward]:
    name = config["architecture"]
    timm = require_deep("timm", f"a {name} backbone")
    if name not in timm.list_models():
        raise OptionError(f"{folder / CONFIG}: timm has no architecture {name!r}")
    model = timm.create_model(name, num_classes=config.get("num_classes", 1000))
    model.load_state_dict(load_file(folder / TENSORS))
    strides = [stage["reduction"] for stage in getattr(model, "feature_info", ())]
    if strides[-2:] != [16, 32]:
        raise OptionError(f"{folder}: {name} does not end in maps of strides 16 and 32")

    def forward(images: Tensor) -> list[Tensor]:
        if name == "mobilenetv3_large_100":  # its last stage only widens the one before, which is a map too
            stages = [model.bn1(model.conv_stem(images))]
            for block in model.blocks:
                stages.append(block(stages[-1]))
            return [stages[1 + index] for index in (1, 2, 4, 5, 6)]
        return model.forward_intermediates(images, indices=min(len(strides), 4), intermediates_only=True)

    return model, forward


def _from_transformers(folder: Path, config: dict[str, Any], eager: bool) -> tuple[Any, Forward]:
    kind = config.get("model_type")
    if kind not in (*_PATCH_TYPES, "resnet"):
        raise OptionError(
            f"{folder / CONFIG}: cannot use a model of type {kind!r}: "
            f"choose {', '.join(_PATCH_TYPES)}, resnet, or a convolutional network of timm's"
        )
    transformers = require_deep("transformers", f"a {kind} backbone")
    # Some settings name code to fetch, so only the architecture's own are passed on.
    own = (
        transformers.AutoConfig.for_model(kind).to_dict().keys()
        - transformers.PretrainedConfig().to_dict().keys()
    )
    settings = transformers.AutoConfig.for_model(kind, **{key: config[key] for key in own & config.keys()})
    extra: dict[str, Any] = {"add_pooling_layer": False} if kind == "vit" else {}
    with _quiet(transformers.logging):
        model, report = transformers.AutoModel.from_pretrained(
            folder, config=settings, use_safetensors=True, trust_remote_code=False, local_files_only=True,
            output_loading_info=True, attn_implementation="eager" if eager else None, **extra,
        )  # fmt: skip
    if missing := sorted(key for key in report["missing_keys"] if "num_batches" not in key):
        raise ValueError(f"it has no {missing[0]}")
    leading = 1 + getattr(settings, "num_register_tokens", 0)

    def forward(images: Tensor) -> list[Tensor]:
        if kind == "resnet":
            return list(model(images, output_hidden_states=True).hidden_states[-4:])
        rows, columns = (side // settings.patch_size for side in images.shape[2:])
        tokens = model(images, **({"interpolate_pos_encoding": True} if kind == "vit" else {}))[0]
        return [tokens[:, leading:].reshape(-1, rows, columns, settings.hidden_size).permute(0, 3, 1, 2)]

    return model, forward


@contextmanager
def _one_thread() -> Iterator[None]:
    """Our threads already fill the cores, and sums come in another order with more of PyTorch's own."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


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
