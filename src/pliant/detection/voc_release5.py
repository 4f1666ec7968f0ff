"""Reading the star models that voc-release5 saves as MATLAB files.

The start symbol has one rule for each component and then one for its mirror. A rule lists the root and the
parts with their anchors; each of those has a deformation rule that ends in a filter. A rule also has a bias
for each of three ranges of levels, of which the first holds no roots.
"""

from typing import Any

import numpy as np

from pliant.detection.class_model import Boxing, Cascade, ClassModel
from pliant.detection.corrections import Correction
from pliant.detection.models import Rigid
from pliant.detection.models.parts import MAX_PARTS, Parts
from pliant.detection.sizes import Sizes
from pliant.errors import StorageError
from pliant.features import Features
from pliant.io.storage import PathLike
from pliant.numerics.arrays import Array

_GATE_DEVIATIONS = 1.5


def read_voc_release5(path: PathLike, hog: Features) -> ClassModel:
    from scipy.io import loadmat
    from scipy.io.matlab import MatReadError

    try:
        with open(path, "rb") as file:  # noqa: PTH123
            model = loadmat(file, squeeze_me=True, struct_as_record=False, variable_names=["model"])["model"]
        if (model.sbin, model.features.dim, model.features.extra_octave) != (hog.cell_size, hog.channels, 0):
            raise ValueError("its features are not HOG with 8-pixel cells")
        rules = np.atleast_1d(model.rules[model.start - 1])[::2]
        components = tuple(_component(model, rule, hog) for rule in rules)
        gates = tuple(map(_gate, components))
        smallest = hog.cell_size * min(component.side for component in components)
        examples = int(np.sum(model.stats.filter_usage[: 2 * len(components)])) // 2
        return ClassModel(
            str(getattr(model, "class")),
            components,
            True,
            Sizes((smallest, 1000.0), (1.0, 2.0)),
            examples,
            cascade=Cascade(gates, _GATE_DEVIATIONS),
            boxing=Boxing(
                corrections=tuple(_correction(model, index, rule) for index, rule in enumerate(rules))
            ),
        )
    except OSError as error:
        raise StorageError(f"{path}: cannot read: {error.strerror or error}") from error
    except (MatReadError, NotImplementedError, ValueError, TypeError, LookupError, AttributeError) as error:
        cause = error if isinstance(error, MatReadError | ValueError) else "it has no `model` of that layout"
        raise StorageError(f"{path}: is damaged, or not a voc-release5 star model ({cause})") from error


def _component(model: Any, rule: Any, hog: Features) -> Parts:
    def weights(owner: Any) -> Array:
        return np.atleast_1d(model.blocks[owner.blocklabel - 1].w).astype(np.float32)

    placings = [model.rules[symbol - 1] for symbol in rule.rhs]
    if not 1 < len(placings) <= MAX_PARTS + 1:
        raise ValueError(f"a component must have 1 to {MAX_PARTS} parts")
    filters = []
    for placing in placings:
        terminal = model.filters[model.symbols[placing.rhs - 1].filter - 1]
        cells = np.ascontiguousarray(weights(terminal).reshape((*terminal.size, hog.channels), order="F"))
        filters.append(hog.mirror(cells) if terminal.flip else cells)
    # Its displacements run from the part to the anchor, ours from the anchor to the part.
    moves = [getattr(placing, "def") for placing in placings[1:]]
    costs = np.stack([weights(move) * np.array([1, 1 if move.flip else -1, 1, -1], "f") for move in moves])
    bias = (
        model.features.bias * sum(weights(owner.offset) for owner in (rule, *placings)) + weights(rule.loc)[2]
    )
    anchors = np.stack(rule.anchor[1:])[:, :2].astype(np.int64)
    extent = np.array(rule.detwindow[::-1], float)
    return Parts(hog, filters[0], bias.astype(np.float32), extent, np.stack(filters[1:]), anchors, costs)


def _correction(model: Any, number: int, rule: Any) -> Correction:
    by_level = model.blocks[rule.loc.blocklabel - 1].w
    edges = np.zeros((2 * len(rule.rhs) - 1, 4))
    if hasattr(model, "bboxpred"):
        predictor = model.bboxpred[2 * number]
        # The first two inputs place the root, which is the window unless the image clips that.
        edges[:] = np.column_stack([predictor.x1, predictor.y1, predictor.x2, predictor.y2])[2:]
    return Correction(float(by_level[1] - by_level[2]), edges)


def _gate(model: Parts) -> Rigid:
    """The root plus the parts at rest, scaled to score in standard deviations above background."""
    root, ratio = model.root.copy(), model.features.fine_ratio
    for part, (x, y) in zip(model.parts, model.anchors, strict=True):
        rows, columns = np.indices(part.shape[:2])
        np.add.at(root, ((y + rows) // ratio, (x + columns) // ratio), part)
    mean, deviation = model.features.whitening.score_moments(root)
    return Rigid(model.features, root / deviation, np.array([-mean / deviation], np.float32), model.extent)
