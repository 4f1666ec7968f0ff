"""The shipped graphs, filled with weights and run by ONNX Runtime.

`tools/export_graphs.py` writes them. A graph's one input is `pixels`. Its initializers are external: they
stand for the tensors of those names in `model.safetensors`, and for the colours' `pixel_mean` and
`pixel_std`. A JSON file beside it lists their shapes, so that running it needs no slow import of `onnx`.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import onnxruntime
from safetensors.numpy import load_file

from pliant.errors import OptionError
from pliant.features.networks.weights import TENSORS, Weights, shipped_graph
from pliant.numerics.arrays import Array

if TYPE_CHECKING:
    import onnx


class OnnxNetwork:
    runtime = "onnxruntime float32"

    def __init__(self, weights: Weights) -> None:
        graph, tensors = _graph_and_tensors(weights)
        facts = json.loads(graph.with_suffix(".json").read_bytes())
        self.strides, self.widths = tuple(facts["strides"]), tuple(facts["widths"])
        self._run = _session(graph.read_bytes(), tensors)

    def maps(self, pixels: Array) -> list[Array]:
        return self._run(pixels)


def network_graph(weights: Weights) -> "onnx.ModelProto":
    """A new, whole model in standard operators that computes `Network.maps` of its one input, `pixels`."""
    import onnx

    graph, tensors = _graph_and_tensors(weights)
    model = onnx.load(graph, load_external_data=False)
    for slot in model.graph.initializer:
        slot.CopyFrom(onnx.numpy_helper.from_array(tensors[slot.name], slot.name))
    return model


def open_session(model: "onnx.ModelProto") -> Callable[..., list[Array]]:
    """A function from the model's inputs, in order, to its outputs.

    It runs on the calling thread, because ours already fill the cores, and several may call at once.
    """
    return _session(model.SerializeToString(), {})


def _graph_and_tensors(weights: Weights) -> tuple[Path, dict[str, Array]]:
    folder = weights.folder()
    if not (graph := shipped_graph(folder)):
        raise OptionError(f"the backbone {weights.source} has no ONNX graph: only the named backbones do")
    shapes = json.loads(graph.with_suffix(".json").read_bytes())["shapes"]
    tensors = load_file(folder / TENSORS)
    tensors["pixel_mean"], tensors["pixel_std"] = weights.normalisation(folder)
    for name, shape in shapes.items():
        if tensors[name].shape != tuple(shape):
            raise ValueError(f"its {name} has the shape {tensors[name].shape}, not {tuple(shape)}")
    return graph, {name: np.asarray(tensors[name], np.float32) for name in shapes}


def _session(model: bytes, tensors: dict[str, Array]) -> Callable[..., list[Array]]:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    options.enable_mem_pattern = False  # a plan for each shape of image costs memory and saves no time
    values = [onnxruntime.OrtValue.ortvalue_from_numpy(tensor) for tensor in tensors.values()]
    options.add_external_initializers(list(tensors), values)
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    names = [slot.name for slot in session.get_inputs()]

    def run(*inputs: Array) -> list[Array]:
        return session.run(None, dict(zip(names, inputs, strict=True)))

    vars(run)["borrowed"] = tensors, values  # the session may go on pointing at their memory
    return run
