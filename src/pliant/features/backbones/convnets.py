"""ResNet and MobileNetV3, run from timm's checkpoints, with each batch norm folded into its convolution.

timm itself needs torchvision, which imports only beside the very build of PyTorch that it was made for.
Both networks return their maps at strides 16 and 32.
"""

import re
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

Layers = dict[str, tuple[Tensor, Tensor]]

_NORMS = {"conv_stem": "bn1", "conv_dw": "bn2", "conv_pw": "bn1", "conv_pwl": "bn3", "conv": "bn1", "0": "1"}
_NORMS |= {f"conv{number}": f"bn{number}" for number in (1, 2, 3)}
# MobileNet's first block has no expansion, so its norms come in another order.
_FIRST_BLOCK = {"blocks.0.0.conv_dw": "bn1", "blocks.0.0.conv_pw": "bn2"}


def fold(tensors: dict[str, Tensor], device: str, dtype: torch.dtype) -> Layers:
    """The weight and bias of each convolution, by name."""
    layers = {}
    for key, weight in tensors.items():
        name = key.removesuffix(".weight")
        if weight.ndim != 4:
            continue
        if (bias := tensors.get(f"{name}.bias")) is None:
            last = name.rpartition(".")[2]
            norm = name.removesuffix(last) + _FIRST_BLOCK.get(name, _NORMS[last])
            gain = tensors[f"{norm}.weight"].float() / (tensors[f"{norm}.running_var"].float() + 1e-5).sqrt()
            weight = weight * gain[:, None, None, None]
            bias = tensors[f"{norm}.bias"] - gain * tensors[f"{norm}.running_mean"]
        layers[name] = weight.to(device, dtype, memory_format=torch.channels_last), bias.to(device, dtype)
    return layers


def resnet(layers: Layers, x: Tensor) -> list[Tensor]:
    x, maps = functional.max_pool2d(_convolve(layers["conv1"], x, 2).relu_(), 3, 2, 1), []
    for stage in range(1, 5):
        for number, block in enumerate(_blocks(layers, f"layer{stage}", "conv1")):
            stride, skip = 2 if stage > 1 and number == 0 else 1, x
            if f"{block}.downsample.0" in layers:
                skip = _convolve(layers[f"{block}.downsample.0"], x, stride)
            strided, last = (2, 3) if f"{block}.conv3" in layers else (1, 2)
            for step in range(1, last + 1):
                x = _convolve(layers[f"{block}.conv{step}"], x, stride if step == strided else 1)
                x = (x.add_(skip) if step == last else x).relu_()
        maps.append(x)
    return maps[2:]


def mobilenet(layers: Layers, x: Tensor) -> list[Tensor]:
    x = functional.hardswish(_convolve(layers["conv_stem"], x, 2), inplace=True)
    x = _convolve(layers["blocks.0.0.conv_pw"], _convolve(layers["blocks.0.0.conv_dw"], x).relu_()).add_(x)
    maps = []
    for stage, stride in enumerate((2, 2, 2, 1, 2), start=1):
        activate = functional.relu if stage < 3 else functional.hardswish
        for number, block in enumerate(_blocks(layers, f"blocks.{stage}", "conv_pw")):
            y = activate(_convolve(layers[f"{block}.conv_pw"], x), inplace=True)
            y = activate(_convolve(layers[f"{block}.conv_dw"], y, 1 if number else stride), inplace=True)
            if f"{block}.se.conv_reduce" in layers:
                summary = _convolve(layers[f"{block}.se.conv_reduce"], y.mean((2, 3), keepdim=True)).relu_()
                y *= functional.hardsigmoid(_convolve(layers[f"{block}.se.conv_expand"], summary))
            y = _convolve(layers[f"{block}.conv_pwl"], y)
            x = y.add_(x) if number else y
        maps.append(x)
    return [maps[3], functional.hardswish(_convolve(layers["blocks.6.0.conv"], x))]


def network_for(architecture: str) -> Callable[[Layers, Tensor], list[Tensor]] | None:
    """The function that runs timm's architecture of this name, if there is one here."""
    if re.fullmatch(r"resnet(18|34|50|101|152)", architecture):
        return resnet
    return mobilenet if architecture == "mobilenetv3_large_100" else None


def _blocks(layers: Layers, stage: str, first: str) -> list[str]:
    return [f"{stage}.{number}" for number in range(64) if f"{stage}.{number}.{first}" in layers]


def _convolve(layer: tuple[Tensor, Tensor], x: Tensor, stride: int = 1) -> Tensor:
    weight, bias = layer
    return functional.conv2d(x, weight, bias, stride, weight.shape[-1] // 2, 1, x.shape[1] // weight.shape[1])
