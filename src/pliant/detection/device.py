"""Scoring through PyTorch, on a GPU: every template of every class in a few matrix products.

Templates are laid in the middle of one footprint that covers them all. Then the windows of a pyramid are
the rows of one matrix, the gates the rows of another, and the work done in Python does not grow with the
number of classes. The candidates are those of `scanning`, but for how the weights are rounded.
"""

import math
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pliant.detection.class_model import ClassModel
from pliant.detection.locating import Scored, templates_of
from pliant.detection.models import Rigid
from pliant.detection.models.alternatives import Alternatives
from pliant.detection.pyramid import Footprint, Pyramid, Shape
from pliant.detection.scanning import ALWAYS_KEPT, LOWEST_SCORE, Search, Settings, gate_floor
from pliant.detection.view import View
from pliant.features.backbones.devices import CPU, torch_device
from pliant.numerics.arrays import Array

_VALUES_AT_ONCE = {"cpu": 4 << 20, "cuda": 128 << 20}
_thread = threading.local()


class DeviceSearch(Search):
    """A `Search` on `device`. Part models and continuous flows are left to the CPU."""

    def __init__(self, view: View, models: Sequence[ClassModel], settings: Settings, device: str) -> None:
        super().__init__(view, models, settings)
        self._device = torch_device(device)

    def _score(self, pyramid: Pyramid, jobs: int | None) -> Scored:
        linear = all(isinstance(one, Rigid | Alternatives) for one in self.templates.components)
        if not linear or self.settings.continuous:
            return super()._score(pyramid, jobs)
        bank = _bank(tuple(self.models), self._device)
        with torch.inference_mode(), _own_stream(self._device):
            return bank.score(pyramid, self.work(pyramid), self.settings.exact)


class Bank:
    """The filters of some classes on a device. A *template* is a component or its mirrored twin."""

    def __init__(self, models: Sequence[ClassModel], device: str) -> None:
        self.device, self.dtype = torch.device(device), torch.float32 if device == CPU else torch.float16
        self.footprint = Footprint.covering(model.footprint for model in models)
        self._templates = templates_of(tuple(models))
        keys, components = self._templates.keys, self._templates.components
        self._sides = [1 + model.mirror for model in models]

        count, options = len(keys), max(len(one.biases) for one in components)
        features, ratio = components[0].features, self.footprint.ratio
        gates = np.zeros((count, *self.footprint.shape, features.channels), np.float32)
        roots = np.zeros((count, 5, *gates.shape[1:]), np.float32)  # the root, then the box's four edges
        fine = np.zeros((count, options, *self.footprint.fine_shape, features.channels), np.float32)
        thresholds, biases = np.full((count, 1), -np.inf), np.full((count, options, 1), -np.inf)
        for at, ((index, number, twin), component) in enumerate(zip(keys, components, strict=True)):
            model, facing = models[index], features.mirror if twin else np.asarray
            corner = np.array(self.footprint.shape) // 2 - np.array(component.shape) // 2
            if model.gates or isinstance(component, Rigid):
                gate = model.gate(number)
                _lay(facing(gate.root), corner, gates[at])
                thresholds[at] = gate_floor(model) - gate.biases[0]
            _lay(facing(component.root), corner, roots[at, 0])
            biases[at, : len(component.biases), 0] = component.biases
            if isinstance(component, Alternatives):
                _lay(facing(component.deformed()), corner * ratio, fine[at, : len(component.biases)])
            if model.regressors:
                _lay(model.regressors[number].facing(bool(twin))[0], corner, roots[at, 1:])
        self.gates, self.roots, self.fine = map(self._filters, (gates, roots, fine))
        self._zeros, self._steps = (
            torch.from_numpy(one).to(device, self.dtype)
            for one in (features.rounding.zeros, features.rounding.steps)
        )
        self.thresholds, self.biases = (
            torch.from_numpy(one).float().to(device) for one in (thresholds, biases)
        )

    def score(self, pyramid: Pyramid, work: list[tuple[int, int, slice]], exact: bool) -> Scored:
        """The windows that become candidates. `work` gives each component's places."""
        spans = np.zeros((2, len(self._templates.keys), 1), np.int64)
        for index, number, places in work:
            first = self._templates.number[index, number, 0]
            spans[:, first : first + self._sides[index], 0] = (places.start,), (places.stop,)
        root, fine = pyramid.placements(slice(None), self.footprint.shape)
        whole_cells = root.cells[: len(root.cells) // root.channels * root.channels]
        cells = torch.from_numpy(whole_cells).to(self.device).to(self.dtype).view(-1, root.channels)
        if not exact:
            cells = (cells - self._zeros) * self._steps
        table = np.stack([np.arange(len(root)), root.starts, root.strides, fine.starts, fine.strides])
        corners, (starts, stops) = (
            torch.from_numpy(table).to(self.device),
            torch.from_numpy(spans).to(self.device),
        )

        alive = (corners[0] >= starts) & (corners[0] < stops)
        if not exact:
            gated = self._correlate(self.gates, cells, corners[1:3], self.footprint.shape)
            alive = _above(gated, self.thresholds, alive)
        wanted = alive.any(dim=0).nonzero()[:, 0]
        corners, alive = corners[:, wanted], alive[:, wanted]
        responses = self._correlate(self.roots, cells, corners[1:3], self.footprint.shape).unflatten(
            0, (-1, 5)
        )
        scores = responses[:, :1] + self.biases
        if self.footprint.ratio:
            scores += self._correlate(self.fine, cells, corners[3:], self.footprint.fine_shape).view_as(
                scores
            )
        scores, choices = scores.max(dim=1)
        templates, at = _above(scores, LOWEST_SCORE, alive).nonzero().unbind(1)
        whole = torch.stack([templates, wanted[at], choices[templates, at]]).cpu().numpy()
        real = torch.column_stack([scores[templates, at], responses[templates, 1:, at]]).cpu().numpy()
        return Scored(whole[0], whole[1], real[:, 0], whole[2], real[:, 1:])

    def _filters(self, filters: Array) -> tuple[Tensor, int]:
        """(..., rows, columns, channels) filters as rows, and their number. Tensor cores want eights."""
        rows = filters.reshape(math.prod(filters.shape[:-3]), math.prod(filters.shape[-3:]))
        padded = np.pad(rows, ((0, -len(rows) % 8), (0, 0)))
        return torch.from_numpy(padded).to(self.device, self.dtype), len(rows)

    def _correlate(self, bank: tuple[Tensor, int], cells: Tensor, corners: Tensor, shape: Shape) -> Tensor:
        """(filters, windows) dot products, for windows at (2, windows) starts and strides."""
        (filters, count), (rows, columns) = bank, shape
        # A row of a window is contiguous. Copying it 16 bytes at a time is several times faster.
        words = cells.view(torch.complex128) if cells[0].nbytes % 16 == 0 else cells
        width = words.shape[1]
        lines = words.as_strided((len(words) - columns + 1, columns * width), (width, 1))
        firsts = torch.addcmul(
            corners[0, :, None], corners[1, :, None], torch.arange(rows, device=self.device)
        )
        chunks = firsts.split(max(_VALUES_AT_ONCE[self.device.type] // filters.shape[1], 1))
        return torch.cat([lines[chunk].flatten(1).view(self.dtype) @ filters.T for chunk in chunks]).T[:count]


_bank = lru_cache(maxsize=4)(Bank)


def _above(scores: Tensor, thresholds: Tensor | float, allowed: Tensor) -> Tensor:
    """In each row, the allowed scores above the threshold, and its few best in any case."""
    scores = torch.where(allowed, scores, -torch.inf)
    best = scores.topk(min(ALWAYS_KEPT, scores.shape[1]), sorted=False).indices
    return (scores > thresholds).scatter_(1, best, True) & allowed


def _lay(filters: Array, corner: Array, target: Array) -> None:
    (top, left), (rows, columns) = corner, filters.shape[-3:-1]
    target[..., top : top + rows, left : left + columns, :] = filters


@contextmanager
def _own_stream(device: str) -> Iterator[None]:
    """So that one thread's image is copied while another's is scored."""
    streams: dict[str, Any] = vars(_thread)
    if device != CPU and device not in streams:
        streams[device] = torch.cuda.Stream(device)
    if device == CPU:
        yield
    else:
        with torch.cuda.stream(streams[device]):
            yield
