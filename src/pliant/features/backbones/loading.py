"""From a folder in timm's or transformers' layout to a function that gives maps, and its input's colours."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from pliant.errors import OptionError
from pliant.features.backbones import convnets
from pliant.features.backbones.devices import require
from pliant.features.backbones.weights import CONFIG, TENSORS

Forward = Callable[[Tensor], list[Tensor]]

PATCH_TYPES = ("dinov2", "dinov2_with_registers", "vit")
_IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_MOST_POSITION_GRIDS, _QUERIES_AT_ONCE = 128, 512


def from_timm(folder: Path, config: dict[str, Any], device: str, dtype: torch.dtype) -> tuple[Forward, Any]:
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


def from_transformers(
    folder: Path, config: dict[str, Any], device: str, dtype: torch.dtype
) -> tuple[Forward, Any]:
    kind = config.get("model_type")
    if kind not in (*PATCH_TYPES, "resnet"):
        raise OptionError(
            f"{folder / CONFIG}: cannot use a model of type {kind!r}: "
            f"choose {', '.join(PATCH_TYPES)}, resnet, or a convolutional network of timm's"
        )
    transformers = require("transformers", f"a {kind} backbone")
    # Some settings name code to fetch, so only the architecture's own are passed on.
    own = (
        transformers.AutoConfig.for_model(kind).to_dict().keys()
        - transformers.PretrainedConfig().to_dict().keys()
    )
    settings = transformers.AutoConfig.for_model(kind, **{key: config[key] for key in own & config.keys()})
    extra: dict[str, Any] = {"add_pooling_layer": False} if kind == "vit" else {}
    if kind != "resnet" and dtype == torch.bfloat16:
        transformers.AttentionInterface.register("pliant_blocks", _attend_in_blocks)
        extra["attn_implementation"] = "pliant_blocks"
    with _quiet(transformers.logging):
        model, report = transformers.AutoModel.from_pretrained(
            folder, config=settings, use_safetensors=True, trust_remote_code=False, local_files_only=True,
            output_loading_info=True, **extra,
        )  # fmt: skip
    if missing := sorted(key for key in report["missing_keys"] if "num_batches" not in key):
        raise ValueError(f"it has no {missing[0]}")
    model.eval().to(device, dtype)
    if kind != "resnet":
        model.embeddings.interpolate_pos_encoding = _once_a_size(model.embeddings.interpolate_pos_encoding)

    def forward(image: Tensor) -> list[Tensor]:
        if kind == "resnet":
            return list(model(image, output_hidden_states=True).hidden_states[-2:])
        rows, columns = (side // settings.patch_size for side in image.shape[2:])
        tokens = model(
            image, **({"interpolate_pos_encoding": True} if kind == "vit" else {})
        ).last_hidden_state
        return [tokens[:, -rows * columns :].unflatten(1, (rows, columns)).permute(0, 3, 1, 2)]

    return forward, ((0.5,) * 3, (0.5,) * 3) if kind == "vit" else _IMAGENET


def _attend_in_blocks(
    _: Any, queries: Tensor, keys: Tensor, values: Tensor, *__: Any, scaling: float, **___: Any
) -> tuple[Tensor, None]:
    """PyTorch's fused attention leaves AVX-512's bfloat16 products unused, and plain `@` does not."""
    mixed = torch.empty_like(queries[0].transpose(0, 1), memory_format=torch.contiguous_format)
    for head, (own, key, value) in enumerate(zip(queries[0] * scaling, keys[0], values[0], strict=True)):
        key, value = key.T.contiguous(), value.contiguous()
        for start in range(0, len(own), _QUERIES_AT_ONCE):
            block = slice(start, start + _QUERIES_AT_ONCE)
            mixed[block, head] = (own[block] @ key).softmax(dim=1) @ value
    return mixed[None], None


def _once_a_size(positions: Callable[[Tensor, int, int], Tensor]) -> Callable[[Tensor, int, int], Tensor]:
    """On a GPU, resizing the position embeddings takes longer than the rest of the network."""
    known: dict[tuple[int, int], Tensor] = {}

    def remembered(tokens: Tensor, height: int, width: int) -> Tensor:
        if (height, width) in known:
            return known[height, width]
        resized = positions(tokens, height, width)
        if len(known) < _MOST_POSITION_GRIDS:  # none is ever dropped, because recorded runs point at them
            known[height, width] = resized
        return resized

    return remembered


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
