"""The heads' layers in NumPy, with reverse-mode differentiation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from pliant.features.backbones.maps import signed_root
from pliant.numerics.arrays import Array
from pliant.numerics.kernels import kernel
from pliant.numerics.simd import load, store

Weights = dict[str, Array]
_LANES = 32  # the heads' widths are multiples of it
_TAPS, _MARGIN = 5, 2


@dataclass(eq=False)
class Node:
    """A tensor, and the gradient that has reached it. Nothing is learned before a `constant` one."""

    value: Array
    constant: bool = False
    gradient: Array | None = None

    def take(self, gradient: Array) -> None:
        # Never in place: the terms of a sum are given the same array.
        self.gradient = gradient if self.gradient is None else self.gradient + gradient


class Tape:
    """`networks.Layers` that compute at once. If `recording`, `backward` then gives gradients."""

    def __init__(self, weights: Weights, recording: bool = False) -> None:
        self._weights, self._recording = weights, recording
        self._steps: list[tuple[Node, Callable[[Array], None]]] = []
        self._gradients: Weights = {}

    def run(
        self, network: Callable[["Tape", Sequence[Node]], list[Node]], maps: Sequence[Array]
    ) -> list[Array]:
        self._outputs = network(self, [Node(cells, constant=True) for cells in maps])
        return [node.value for node in self._outputs]

    def backward(self, gradients: Sequence[Array]) -> Weights:
        """From the gradients of the first outputs of `run`."""
        for node, gradient in zip(self._outputs, gradients, strict=False):
            node.take(np.ascontiguousarray(gradient, np.float32).reshape(node.value.shape))
        while self._steps:
            node, step = self._steps.pop()
            if node.gradient is not None:
                step(node.gradient)
        return self._gradients

    def standardise(self, maps: Node, name: str) -> Node:
        cells = maps.value - self._weights[f"{name}.mean"]
        cells *= self._weights[f"{name}.gain"]
        return Node(cells, constant=True)

    def root(self, maps: Node) -> Node:
        return Node(signed_root(maps.value), constant=True)

    def dense(self, cells: Node, name: str, relu: bool = False) -> Node:
        inputs, matrix = _rows(cells.value), self._weights[name]
        outputs = inputs @ matrix
        _add_bias(outputs, self._weights[f"{name}.bias"], 0 if relu else -np.inf)

        def step(gradient: Array) -> None:
            rows = _rows(gradient)
            self._learn(f"{name}.bias", _sum_passed(rows, outputs, relu))
            self._learn(name, inputs.T @ rows)
            if not cells.constant:
                cells.take((rows @ matrix.T).reshape(cells.value.shape))

        return self._node(outputs.reshape(*cells.value.shape[:3], -1), step)

    def depthwise(self, cells: Node, name: str) -> Node:
        taps = self._weights[name]

        def step(gradient: Array) -> None:
            self._learn(name, _tap_gradients(cells.value, gradient))
            cells.take(_convolve(gradient, np.ascontiguousarray(taps[::-1, ::-1])))

        return self._node(_convolve(cells.value, taps), step)

    def add(self, first: Node, second: Node) -> Node:
        def step(gradient: Array) -> None:
            first.take(gradient)
            second.take(gradient)

        return self._node(first.value + second.value, step)

    def upsample(self, cells: Node) -> Node:
        return self._node(_repeat(cells.value), lambda gradient: cells.take(_sum_squares(gradient)))

    def pool(self, cells: Node) -> Node:
        return self._node(_sum_squares(cells.value) / 4, lambda gradient: cells.take(_repeat(gradient / 4)))

    def stack(self, cells: Node, side: int) -> Node:
        count, rows, columns, channels = cells.value.shape
        blocks = cells.value.reshape(count, rows // side, side, columns // side, side * channels).swapaxes(
            2, 3
        )
        stacked = blocks.reshape(*blocks.shape[:3], -1)
        if cells.constant:
            return Node(stacked, constant=True)
        return self._node(
            stacked,
            lambda back: cells.take(back.reshape(blocks.shape).swapaxes(2, 3).reshape(cells.value.shape)),
        )

    def mean(self, maps: Node, axis: int, start: int, stop: int) -> Node:
        band = maps.value[:, start:stop] if axis == 1 else maps.value[:, :, start:stop]
        total = np.einsum("nrcd->ncd" if axis == 1 else "nrcd->nrd", band)  # several times as fast as `mean`
        return Node(np.expand_dims(total / (stop - start), axis), constant=True)

    def join(self, parts: Sequence[Node]) -> Node:
        return Node(
            np.concatenate([part.value.reshape(len(part.value), 1, 1, -1) for part in parts], axis=3), True
        )

    def _node(self, value: Array, step: Callable[[Array], None]) -> Node:
        node = Node(value)
        if self._recording:
            self._steps.append((node, step))
        return node

    def _learn(self, name: str, gradient: Array) -> None:
        self._gradients[name] = self._gradients[name] + gradient if name in self._gradients else gradient


def _rows(cells: Array) -> Array:
    return np.ascontiguousarray(cells).reshape(-1, cells.shape[-1])


def _repeat(cells: Array) -> Array:
    return cells.repeat(2, axis=2).repeat(2, axis=1)


def _sum_squares(cells: Array) -> Array:
    rows = cells[:, ::2] + cells[:, 1::2]
    return rows[:, :, ::2] + rows[:, :, 1::2]


@kernel
def _add_bias(rows: Array, bias: Array, floor: float) -> None:
    lowest = np.float32(floor)
    for row in range(len(rows)):
        for i in range(len(bias)):
            value = rows[row, i] + bias[i]
            rows[row, i] = value if value > lowest else lowest


@kernel
def _sum_passed(gradients: Array, outputs: Array, relu: bool) -> Array:
    """Zero the gradients that a ReLU stopped, whose one consumer owns them, and sum over the rows."""
    sums = np.zeros(gradients.shape[1], np.float32)
    for row in range(len(gradients)):
        if relu:
            for i in range(len(sums)):
                gradients[row, i] *= np.float32(outputs[row, i] > 0)
        for i in range(len(sums)):
            sums[i] += gradients[row, i]
    return sums


@kernel
def _convolve(cells: Array, taps: Array) -> Array:
    count, rows, columns, channels = cells.shape
    out = np.empty_like(cells)
    source, weights, target = cells.reshape(-1), taps.reshape(-1), out.reshape(-1)
    for line in range(count * rows):
        row = line % rows
        for column in range(columns):
            at = (line * columns + column) * channels
            for lane in range(0, channels, _LANES):
                total = load(weights, lane, _LANES) * 0
                for down in range(max(-_MARGIN, -row), min(_MARGIN + 1, rows - row)):
                    for across in range(max(-_MARGIN, -column), min(_MARGIN + 1, columns - column)):
                        tap = ((down + _MARGIN) * _TAPS + across + _MARGIN) * channels + lane
                        seen = load(source, at + (down * columns + across) * channels + lane, _LANES)
                        total = total + seen * load(weights, tap, _LANES)
                store(target, at + lane, total)
    return out


@kernel
def _tap_gradients(cells: Array, gradients: Array) -> Array:
    count, rows, columns, channels = cells.shape
    out = np.zeros((_TAPS, _TAPS, channels), np.float32)
    source, pulls, target = cells.reshape(-1), gradients.reshape(-1), out.reshape(-1)
    for line in range(count * rows):
        row = line % rows
        for down in range(max(-_MARGIN, -row), min(_MARGIN + 1, rows - row)):
            for across in range(-_MARGIN, _MARGIN + 1):
                tap, shift = (
                    ((down + _MARGIN) * _TAPS + across + _MARGIN) * channels,
                    (down * columns + across) * channels,
                )
                for lane in range(0, channels, _LANES):
                    total = load(target, tap + lane, _LANES)
                    for column in range(max(-across, 0), min(columns, columns - across)):
                        at = (line * columns + column) * channels + lane
                        total = total + load(source, at + shift, _LANES) * load(pulls, at, _LANES)
                    store(target, tap + lane, total)
    return out
