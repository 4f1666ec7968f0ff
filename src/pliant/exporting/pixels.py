"""`features.resampling` and `windows.cut` in a graph."""

import math
from functools import partial

from pliant.exporting import geometry
from pliant.exporting.graph import BYTE, FLOAT, INT, Value
from pliant.refinement.windows import OUTSIDE

_HALVINGS = 5  # a window that could use more takes more taps instead


def taps(start: Value | float, step: Value, targets: Value, limit: Value) -> tuple[Value, Value]:
    """The (targets, taps) source indices and weights of the pixels with these numbers."""
    span = step.maximum(1)
    low = ((targets + 0.5) * step + (start - span / 2))[:, None]
    edges = low.op("Floor") + ((span - 1e-6).op("Ceil") + 2).arange()
    covered = (((edges - low) / span).clip(0, 1) * 256 + 0.5).op("Floor") / 256
    return edges[:, :-1].clip(0, limit - 1).astype(INT), covered[:, 1:] - covered[:, :-1]


def blend_rows(source: Value, indices: Value, weights: Value) -> Value:
    """Floats of the shape (targets, columns, channels), from the rows of `source` that `taps` gave."""
    rows = source[indices].reshape(0, 0, -1).astype(FLOAT)
    return (weights[:, None] @ rows).reshape(0, source.shape[1:])


class GraphOctaves:
    """An (H, W, 3) image of bytes, and its halvings. `size` is its width and height."""

    def __init__(self, image: Value) -> None:
        self.graph, self.size = image.graph, image.shape[[1, 0]].astype(FLOAT)
        self._octaves = [image]
        for _ in range(_HALVINGS):
            even = image.op("Pad", self.graph.vector(0, 0, 0, image.shape[:2].op("Mod", 2), 0), mode="edge")
            image = self.graph.op("Resize", even[None], None, [1, 0.5, 0.5, 1], mode="linear")
            image = self.graph.op("Squeeze", image, [0])
            self._octaves.append(image)

    def cut(self, windows: Value, size: Value) -> Value:
        """(N, height, width, 3) pictures of this `size`, of (N, 4) windows, grey beyond the image."""
        graph, corners, steps = self.graph, windows[:, :2], geometry.sides(windows) / size
        octaves = (steps.min(axis=1).op("Log") / math.log(2) + 1e-5).op("Floor").clip(0, _HALVINGS)
        scales = 0.5 ** octaves[:, None]
        firsts = ((0 - corners) / steps).op("Round").clip(0, size - 1)
        ends = ((self.size - corners) / steps).op("Round").clip(firsts + 1, size)
        facts = corners * scales, steps * scales, firsts, ends, (self.size * scales).op("Ceil")
        by_axis = geometry.table(*facts).reshape(0, len(facts), 2).transpose(0, 2, 1)
        befores, afters = (margin[:, [1, 0]].astype(INT) for margin in (firsts, size - ends))

        def picture(number: Value) -> Value:
            spans, passes = [], []
            for axis in (1, 0):
                own = by_axis[number][axis]
                start, step, first, end, limit = (own[at] for at in range(len(facts)))
                indices, weights = taps(start, step, first.op("Range", end, 1), limit)
                spans.append(slice(indices[0, 0], indices[-1, -1] + 1))
                passes.append((indices - spans[-1].start, weights))
            pixels = self._part(octaves[number], tuple(spans))
            # The colours stay behind the columns, which makes each turn the fast transpose of a matrix.
            for (indices, weights), axes in zip(passes, [(1, 2, 0), (2, 0, 1)], strict=True):
                pixels = (blend_rows(pixels, indices, weights) + 0.5).astype(BYTE).transpose(*axes)
            return pixels.pad([befores[number], 0], [afters[number], 0], OUTSIDE)

        return graph.stacked(windows.shape[0], picture)

    def _part(self, octave: Value, spans: tuple[slice, ...], tried: int = 0) -> Value:
        if tried == _HALVINGS:
            return self._octaves[tried][spans]
        further = partial(self._part, octave, spans, tried + 1)
        return self.graph.branch(octave > tried, further, lambda: self._octaves[tried][spans])
