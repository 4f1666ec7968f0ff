"""Scoring through PyTorch, on a GPU: every template of every class in a few matrix products.

Templates are laid in the middle of one footprint that covers them all. Then the windows of a pyramid are
the rows of one matrix, the gates the rows of another, and the work done in Python does not grow with the
number of classes. The candidates are those of `scanning`, but for rounding to half precision.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pliant import boxes
from pliant.arrays import Array
from pliant.detection.box_regression import shifted, slant
from pliant.detection.class_model import ClassModel
from pliant.detection.correlation import Windows
from pliant.detection.models import Rigid
from pliant.detection.models.alternatives import Alternatives
from pliant.detection.pyramid import Footprint, Pyramid, Shape, Tile
from pliant.detection.scanning import _ALWAYS_KEPT, CANDIDATE, LOWEST_SCORE, Search, Settings
from pliant.detection.view import View
from pliant.features.backbones.devices import CPU, torch_device
from pliant.parallel import map_work

_VALUES_AT_ONCE = {"cpu": 4 << 20, "cuda": 128 << 20}
_thread = threading.local()


class _Hits(NamedTuple):
    """Parallel arrays, in the order of the templates."""

    templates: Array
    places: Array
    scores: Array
    choices: Array
    shifts: Array


class DeviceSearch(Search):
    """A `Search` on `device`. Part models and continuous flows are left to the CPU."""

    def __init__(self, view: View, models: Sequence[ClassModel], settings: Settings, device: str) -> None:
        super().__init__(view, models, settings)
        self._device = torch_device(device)

    def candidates(self, jobs: int | None = 1) -> list[Array]:
        linear = all(isinstance(one, Rigid | Alternatives) for m in self.models for one in m.components)
        if not linear or self.settings.continuous:
            return super().candidates(jobs)
        bank = _bank(tuple(self.models), self._device)

        def scan_piece(tiles: list[Tile]) -> list[Array]:
            pyramid = Pyramid(self.view, tiles, self.footprint, jobs)
            with torch.inference_mode(), _own_stream(self._device):
                hits = bank.score(pyramid, self.work(pyramid), self.settings.exact)
            return bank.locate(pyramid, hits)

        self.view.source  # noqa: B018  # prepared once, before the threads share it
        found = list(map_work(scan_piece, self.pieces, jobs if len(self.pieces) > 3 else 1))
        return found[0] if len(found) == 1 else [np.concatenate(some) for some in zip(*found, strict=True)]


class Bank:
    """The filters of some classes on a device. A *template* is a component or its mirrored twin."""

    def __init__(self, models: Sequence[ClassModel], device: str) -> None:
        self.device, self.dtype = torch.device(device), torch.float32 if device == CPU else torch.float16
        self.footprint = Footprint.covering(model.footprint for model in models)
        keys = [
            (index, number, twin)
            for index, model in enumerate(models)
            for number in range(len(model.components))
            for twin in range(1 + model.mirror)
        ]
        self.owners, self.numbers, self.twins = np.array(keys).T
        self._firsts = {key[:2]: at for at, key in enumerate(keys) if not key[2]}
        self._sides = [1 + model.mirror for model in models]
        components = [models[index].components[number] for index, number, _ in keys]
        self.shapes = np.array([one.shape for one in components])
        self.extents = np.array([one.extent for one in components])

        count, options = len(keys), max(len(one.biases) for one in components)
        features, ratio = components[0].features, self.footprint.ratio
        gates = np.zeros((count, *self.footprint.shape, features.channels), np.float32)
        roots = np.zeros((count, 5, *gates.shape[1:]), np.float32)  # the root, then the box's four edges
        fine = np.zeros((count, options, *self.footprint.fine_shape, features.channels), np.float32)
        thresholds, biases = np.full((count, 1), -np.inf), np.full((count, options, 1), -np.inf)
        self.offsets, self.growths = np.zeros((count, 4)), np.zeros((count, 2))
        for at, ((index, number, twin), component) in enumerate(zip(keys, components, strict=True)):
            model, facing = models[index], features.mirror if twin else np.asarray
            corner = np.array(self.footprint.shape) // 2 - self.shapes[at] // 2
            if model.gates or isinstance(component, Rigid):
                gate = model.gate(number)
                _lay(facing(gate.root), corner, gates[at])
                thresholds[at] = (model.gate_threshold if model.gates else LOWEST_SCORE) - gate.biases[0]
            _lay(facing(component.root), corner, roots[at, 0])
            biases[at, : len(component.biases), 0] = component.biases
            if isinstance(component, Alternatives):
                _lay(facing(component.deformed()), corner * ratio, fine[at, : len(component.biases)])
            if model.regressors:
                filters, self.offsets[at] = model.regressors[number].facing(bool(twin))
                self.growths[at] = model.regressors[number].growth
                _lay(filters, corner, roots[at, 1:])
        self.gates, self.roots, self.fine = (
            torch.from_numpy(one).flatten(-3).flatten(0, -2).to(device, self.dtype)
            for one in (gates, roots, fine)
        )
        self.thresholds, self.biases = (
            torch.from_numpy(one).float().to(device) for one in (thresholds, biases)
        )

    def score(self, pyramid: Pyramid, work: list[tuple[int, int, slice]], exact: bool) -> _Hits:
        """The windows that become candidates. `work` gives each component's places."""
        spans = np.zeros((2, len(self.owners), 1), np.int64)
        for index, number, places in work:
            first = self._firsts[index, number]
            spans[:, first : first + self._sides[index], 0] = (places.start,), (places.stop,)
        root, fine = pyramid.placements(slice(None), self.footprint.shape)
        cells = torch.from_numpy(root.cells).to(self.device).to(self.dtype)
        table = np.stack([np.arange(len(root)), root.starts, root.strides, fine.starts, fine.strides])
        corners, (starts, stops) = (
            torch.from_numpy(table).to(self.device),
            torch.from_numpy(spans).to(self.device),
        )

        alive = (corners[0] >= starts) & (corners[0] < stops)
        if not exact:
            gated = self._correlate(self.gates, cells, root, corners[1:3], self.footprint.shape)
            alive = _above(gated, self.thresholds, alive)
        wanted = alive.any(dim=0).nonzero()[:, 0]
        corners, alive = corners[:, wanted], alive[:, wanted]
        responses = self._correlate(self.roots, cells, root, corners[1:3], self.footprint.shape).unflatten(
            0, (-1, 5)
        )
        scores = responses[:, :1] + self.biases
        if self.footprint.ratio:
            scores += self._correlate(self.fine, cells, fine, corners[3:], self.footprint.fine_shape).view_as(
                scores
            )
        scores, choices = scores.max(dim=1)
        templates, at = _above(scores, LOWEST_SCORE, alive).nonzero().unbind(1)
        whole = torch.stack([templates, wanted[at], choices[templates, at]]).cpu().numpy()
        real = torch.column_stack([scores[templates, at], responses[templates, 1:, at]]).cpu().numpy()
        return _Hits(whole[0], whole[1], real[:, 0], whole[2], real[:, 1:])

    def locate(self, pyramid: Pyramid, hits: _Hits) -> list[Array]:
        """For each model, the `CANDIDATE` records of its hits."""
        view, at = pyramid.view, hits.templates
        windows = pyramid.boxes(hits.places, self.shapes[at], self.extents[at])
        found = boxes.clip(windows, *view.image_size)
        visible = boxes.areas(found) > (0.25 * boxes.areas(windows) if view.angle else 0)
        if view.angle:
            shifts = slant(view.angle) * np.hstack([-self.growths[at], self.growths[at]]) / 2
        else:
            shifts = hits.shifts + self.offsets[at]
        found = boxes.clip(shifted(found, shifts), *view.image_size)
        records = np.empty(len(at), CANDIDATE)
        records["box"], records["score"], records["choice"] = found, hits.scores, hits.choices
        records["component"], records["mirrored"], records["angle"] = (
            self.numbers[at],
            self.twins[at],
            view.angle,
        )
        kept = visible & (boxes.areas(found) > 0)
        return np.split(records[kept], np.searchsorted(self.owners[at][kept], np.arange(1, len(self._sides))))

    def _correlate(
        self, filters: Tensor, cells: Tensor, like: Windows, corners: Tensor, shape: Shape
    ) -> Tensor:
        """(filters, windows) dot products, for windows at (2, windows) starts and strides."""
        (rows, columns), channels = shape, like.channels
        # A row of a window is contiguous. Copying it 16 bytes at a time is several times faster.
        words = cells[: len(cells) // channels * channels].view(-1, channels)
        if channels * words.element_size() % 16 == 0:
            words = words.view(torch.complex128)
        width = words.shape[1]
        lines = words.as_strided((len(words) - columns + 1, columns * width), (width, 1))
        firsts = torch.addcmul(
            corners[0, :, None], corners[1, :, None], torch.arange(rows, device=self.device)
        )
        chunks = firsts.split(max(_VALUES_AT_ONCE[self.device.type] // filters.shape[1], 1))
        return torch.cat([lines[chunk].flatten(1).view(self.dtype) @ filters.T for chunk in chunks]).T


_bank = lru_cache(maxsize=4)(Bank)


def _above(scores: Tensor, thresholds: Tensor | float, allowed: Tensor) -> Tensor:
    """In each row, the allowed scores above the threshold, and its few best in any case."""
    scores = torch.where(allowed, scores, -torch.inf)
    best = scores.topk(min(_ALWAYS_KEPT, scores.shape[1]), sorted=False).indices
    return (scores > thresholds).scatter_(1, best, True) & allowed


def _lay(filters: Array, corner: Array, target: Array) -> None:
    (top, left), (rows, columns) = corner, filters.shape[-3:-1]
    target[..., top : top + rows, left : left + columns, :] = filters


@contextmanager
def _own_stream(device: str) -> Iterator[None]:
    """So that one thread's image is copied while another's is scored."""
    streams: dict[str, Any] = vars(_thread)
    if device != CPU and device not in streams:
        streams[device] = torch.cuda.Stream(device)  # type: ignore[no-untyped-call]
    if device == CPU:
        yield
    else:
        with torch.cuda.stream(streams[device]):
            yield
