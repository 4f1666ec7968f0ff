"""The shipped graphs, filled with weights and run by ONNX Runtime.

`tools/export_graphs.py` writes them. A graph's first input is `pixels`. The others stand for the tensors of
those names in `model.safetensors`, and for the colours' `pixel_mean` and `pixel_std`.
"""

import json
from collections.abc import Callable

import numpy as np
import onnx
import onnxruntime
from safetensors.numpy import load_file

from pliant.errors import OptionError
from pliant.features.networks.weights import TENSORS, Weights, shipped_graph
from pliant.numerics.arrays import Array


class OnnxNetwork:
    runtime = "onnxruntime float32"

    def __init__(self, weights: Weights) -> None:
        model = network_graph(weights)
        facts = {entry.key: json.loads(entry.value) for entry in model.metadata_props}
        self.strides, self.widths = tuple(facts["strides"]), tuple(facts["widths"])
        self._run = open_session(model)

    def maps(self, pixels: Array) -> list[Array]:
        return self._run(pixels)


def network_graph(weights: Weights) -> onnx.ModelProto:
    """A new, whole model in standard operators that computes `Network.maps` of its one input, `pixels`."""
    folder = weights.folder()
    if not (path := shipped_graph(folder)):
        raise OptionError(f"the backbone {weights.source} has no ONNX graph: only the named backbones do")
    model, tensors = onnx.load(path), load_file(folder / TENSORS)
    tensors["pixel_mean"], tensors["pixel_std"] = weights.normalisation(folder)
    for slot in model.graph.input[1:]:
        values, shape = tensors[slot.name], tuple(side.dim_value for side in slot.type.tensor_type.shape.dim)
        if values.shape != shape:
            raise ValueError(f"its {slot.name} has the shape {values.shape}, not {shape}")
        model.graph.initializer.append(onnx.numpy_helper.from_array(values.astype(np.float32), slot.name))
    del model.graph.input[1:]
    return model


def open_session(model: onnx.ModelProto) -> Callable[..., list[Array]]:
    """A function from the model's inputs, in order, to its outputs.

    It runs on the calling thread, because ours already fill the cores, and several may call at once.
    """
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    options.enable_mem_pattern = False  # a plan for each shape of image costs memory and saves no time
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    names = [slot.name for slot in session.get_inputs()]
    return lambda *inputs: session.run(None, dict(zip(names, inputs, strict=True)))
