"""The heads' layers as ONNX operators."""

from collections.abc import Sequence

from pliant.exporting.graph import Value
from pliant.refinement.tape import Weights


class OnnxLayers:
    """`networks.Layers` with the channels first, as ONNX has them. What `join` gives is (images, values)."""

    def __init__(self, weights: Weights) -> None:
        self._weights = weights
        self._joined: set[Value] = set()

    def standardise(self, maps: Value, name: str) -> Value:
        shape = (-1,) if maps in self._joined else (-1, 1, 1)
        mean, gain = (self._weights[f"{name}.{part}"].reshape(shape) for part in ("mean", "gain"))
        return self._like(maps, (maps - mean) * gain)

    def root(self, maps: Value) -> Value:
        return signed_root(maps)

    def dense(self, cells: Value, name: str, relu: bool = False) -> Value:
        matrix, bias = self._weights[name], self._weights[f"{name}.bias"]
        if cells in self._joined:
            outputs = cells.op("Gemm", matrix, bias)
        else:
            outputs = cells.op("Conv", matrix.T[:, :, None, None], bias)
        return self._like(cells, outputs.op("Relu") if relu else outputs)

    def depthwise(self, cells: Value, name: str) -> Value:
        taps = self._weights[name].transpose(2, 0, 1)[:, None]
        return cells.op("Conv", taps, group=len(taps), pads=[taps.shape[2] // 2] * 4)

    def add(self, first: Value, second: Value) -> Value:
        return self._like(first, first + second)

    def upsample(self, cells: Value) -> Value:
        rule = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        return cells.graph.op("Resize", cells, None, [1.0, 1, 2, 2], **rule)

    def pool(self, cells: Value) -> Value:
        return cells.op("AveragePool", kernel_shape=[2, 2], strides=[2, 2])

    def stack(self, cells: Value, side: int) -> Value:
        return cells.op("SpaceToDepth", blocksize=side)

    def mean(self, maps: Value, axis: int, start: int, stop: int) -> Value:
        band = maps[:, :, start:stop] if axis == 1 else maps[:, :, :, start:stop]
        return band.op("AveragePool", kernel_shape=[stop - start, 1] if axis == 1 else [1, stop - start])

    def join(self, parts: Sequence[Value]) -> Value:
        joined = parts[0].graph.concatenate([channels_last(part).op("Flatten") for part in parts], axis=1)
        self._joined.add(joined)
        return joined

    def _like(self, given: Value, made: Value) -> Value:
        if given in self._joined:
            self._joined.add(made)
        return made


def signed_root(cells: Value) -> Value:
    return cells / (cells.op("Abs") + 1e-20).op("Sqrt")


def channels_first(cells: Value) -> Value:
    return cells.transpose(0, 3, 1, 2)


def channels_last(cells: Value) -> Value:
    return cells.transpose(0, 2, 3, 1)
