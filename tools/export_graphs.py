"""Write the named backbones' ONNX graphs, without their weights, from timm's and transformers' own classes.

python tools/export_graphs.py [NAME...]

It needs the deep extra. `features/networks/onnx_runtime.py` says how a graph is filled.
"""

import io
import json
import sys

import numpy as np
import onnx
import torch
from safetensors.numpy import load_file

from pliant.features.networks.devices import CPU
from pliant.features.networks.onnx_runtime import OnnxNetwork
from pliant.features.networks.pytorch import TorchNetwork
from pliant.features.networks.weights import GRAPHS, NAMED, TENSORS

OPSET = 17


class Whole(torch.nn.Module):
    """From bytes to maps, both with their channels last."""

    def __init__(self, network):
        super().__init__()
        self.model, self.maps = network.model, network.forward

    def forward(self, pixels, mean, std):
        images = (pixels.permute(0, 3, 1, 2).float() - mean) / std
        return tuple(cells.permute(0, 2, 3, 1) for cells in self.maps(images))


def traced(network, normalisation):
    unit, file = network.strides[-1], io.BytesIO()
    outputs = [f"map{index}" for index in range(len(network.strides))]
    axes = {name: {0: "images", 1: f"{name}_rows", 2: f"{name}_columns"} for name in ["pixels", *outputs]}
    example = torch.zeros((2, 3 * unit, 5 * unit, 3), dtype=torch.uint8), *torch.from_numpy(normalisation)
    # Folding would mix the weights into new ones. ONNX Runtime folds them when it loads the graph.
    torch.onnx.export(
        Whole(network).eval(), example, file, input_names=["pixels", "pixel_mean", "pixel_std"],
        output_names=outputs, dynamic_axes=axes, opset_version=OPSET, do_constant_folding=False, dynamo=False,
    )  # fmt: skip
    return onnx.load_from_string(file.getvalue())


def remove_weights(graph, tensors):
    """Make each external, under its name in the file, which need not be its name in the class."""
    by_value = {values.tobytes(): name for name, values in tensors.items()}
    names = {slot.name: slot.name for slot in (*graph.input, *graph.output)} | {"": ""}
    for weight in graph.initializer:
        names[weight.name] = by_value[weight.raw_data]
        weight.name = names[weight.name]
        weight.ClearField("raw_data")
    for slot in graph.input[1:]:
        graph.initializer.add(name=slot.name, data_type=onnx.TensorProto.FLOAT, dims=(3, 1, 1))
    for weight in graph.initializer:
        weight.data_location = onnx.TensorProto.EXTERNAL
        weight.external_data.add(key="location", value="absent")
    del graph.input[1:], graph.value_info[:]
    for node in graph.node:
        node.ClearField("name")
        for ends in (node.input, node.output):
            ends[:] = [names.setdefault(name, f"v{len(names)}") for name in ends]


def export(name):
    weights = NAMED[name]
    folder, network = weights.folder(), TorchNetwork(weights, CPU, torch.float32)
    model = traced(network, weights.normalisation(folder))
    remove_weights(model.graph, load_file(folder / TENSORS))
    for output, width in zip(model.graph.output, network.widths, strict=True):
        output.type.tensor_type.shape.dim[3].dim_value = width
    shapes = {weight.name: list(weight.dims) for weight in model.graph.initializer}
    facts = {"strides": network.strides, "widths": network.widths, "shapes": shapes}
    (GRAPHS / f"{name}.json").write_text(json.dumps(facts) + "\n")
    (GRAPHS / f"{name}.onnx").write_bytes(model.SerializeToString())

    unit = network.strides[-1]
    pixels = np.random.default_rng(0).integers(0, 256, (3, 7 * unit, 4 * unit, 3), np.uint8)
    pairs = zip(OnnxNetwork(weights).maps(pixels), network.maps(pixels), strict=True)
    error = max(np.linalg.norm(ours - theirs) / np.linalg.norm(theirs) for ours, theirs in pairs)
    print(f"{name}: {model.ByteSize() / 1000:.0f} KB, within {error:.0e} of PyTorch")


if __name__ == "__main__":
    for name in sys.argv[1:] or NAMED:
        export(name)
