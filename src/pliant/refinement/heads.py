"""A trained proposer and refiner, and what they make of an image."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pliant.features.networks import Network
from pliant.features.resampling import Octaves
from pliant.io.storage import load_archive
from pliant.numerics import boxes
from pliant.numerics.arrays import Array
from pliant.refinement import decoding, networks, windows
from pliant.refinement.tape import Node, Tape, Weights

START_FILE = Path(__file__).parent / "start.heads"
BACKBONE_WIDTHS = (24, 40, 112, 160, 960)
"""Of the network that the starting weights were trained on."""
MIN_PROPOSAL, FEWEST_PROPOSALS, MAX_PROPOSALS = 0.02, 3, 3000
SAME_PROPOSAL = 0.7
# Each layer's inputs, outputs, the gain of its noise, and its bias.
_FIRST_REFINER = {
    "read": (networks.SUMMARY_LENGTH, 256, 0.6, 0),
    "judge": (256, 256, 0.8, 0),
    "classes": (256, 1, 0.3, -1),
    "shifts": (256, 4, 0.1, 0),
}
PIXELS_AT_ONCE = 100_000  # the network is fastest when its maps stay in the processor's cache


class Proposals(NamedTuple):
    """(N, 4) boxes and their (N, classes) probabilities."""

    boxes: Array
    scores: Array


@dataclass(frozen=True, eq=False)
class Heads:
    """The weights of the networks in `networks`, whose classes are these `labels`.

    A box is the proposer's by `box_share`, and the refiner's by the rest.
    """

    labels: tuple[str, ...]
    proposer: Weights
    refiner: Weights
    box_share: float = 0.25

    @classmethod
    def pretrained(cls, labels: Sequence[str]) -> "Heads":
        """A proposer that takes any object for each of these classes, and a refiner that knows nothing."""
        return _start().with_labels(labels)

    def with_labels(self, labels: Sequence[str]) -> "Heads":
        """These heads for other classes. A new one starts from the pretrained "any object"."""

        def relabelled(own: Weights, start: Weights) -> Weights:
            columns = [self.labels.index(label) if label in self.labels else -1 for label in labels]
            matrix = np.hstack([own["classes"], start["classes"]])[:, columns]
            bias = np.append(own["classes.bias"], start["classes.bias"] - np.log(len(labels) or 1))[columns]
            return own | {"classes": np.ascontiguousarray(matrix), "classes.bias": bias.astype(np.float32)}

        start = _start()
        proposer, refiner = relabelled(self.proposer, start.proposer), relabelled(self.refiner, start.refiner)
        return Heads(tuple(labels), proposer, refiner, self.box_share)

    def propose(self, maps: Sequence[Array]) -> Proposals:
        """The likely cells of one image, from all of the network's maps. Boxes are in its pixels."""
        outputs = Tape(self.proposer).run(networks.proposer, maps)
        logits, sides = decoding.flatten(outputs[::2])[0], decoding.flatten(outputs[1::2])[0]
        best = decoding.sigmoid(logits.max(axis=1))
        chosen = np.argsort(-best, kind="stable")[:MAX_PROPOSALS]
        chosen = chosen[: max(int(np.sum(best > MIN_PROPOSAL)), FEWEST_PROPOSALS)]
        cells = decoding.anchors(*(networks.STRIDES[0] * side for side in outputs[0].shape[1:3]))
        return Proposals(
            decoding.proposed_boxes(sides[chosen], cells[chosen]), decoding.sigmoid(logits[chosen])
        )

    def refine(self, network: Network, image: Octaves, found: Array) -> Proposals:
        """A second look at (N, 4) boxes of the image."""
        seen = decoding.crop_windows(found)
        crops = np.empty((len(found), networks.CROP_SIDE, networks.CROP_SIDE, 3), np.uint8)
        for window, crop in zip(seen, crops, strict=True):
            windows.cut(image, window, crop)
        logits, shifts = run_on_crops(network, crops, networks.look_again, self.refiner)
        return Proposals(windows.from_window(decoding.refined_boxes(shifts), seen), decoding.sigmoid(logits))

    def state(self) -> dict[str, Any]:
        return vars(self) | {"labels": list(self.labels)}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "Heads":
        """Kernels check no bounds, so every array must have the shape of a pretrained one."""
        expected, found = cls.pretrained(state["labels"]), {}
        for head in ("proposer", "refiner"):
            found[head] = {name: np.asarray(value, np.float32) for name, value in state[head].items()}
            for name, value in getattr(expected, head).items():
                if name not in found[head] or found[head][name].shape != value.shape:
                    raise ValueError(f"the {head} must have an array `{name}` of the shape {value.shape}")
        if not 0 <= (box_share := float(state.get("box_share", cls.box_share))) <= 1:
            raise ValueError("the heads' `box_share` must lie between 0 and 1")
        return cls(expected.labels, found["proposer"], found["refiner"], box_share)


def merge(proposals: Proposals) -> Proposals:
    """One proposal an object: the mean of the boxes that agree with its best, and their highest scores."""
    found, scores = proposals
    best = scores.max(axis=1)
    kept = decoding.distinct(found, best, SAME_PROPOSAL)
    owners, members = np.nonzero(boxes.iou(found[kept], found) > SAME_PROPOSAL)
    firsts, weights = np.searchsorted(owners, np.arange(len(kept))), best[members, None] ** 2 + 1e-30
    means = np.add.reduceat(weights * found[members], firsts) / np.add.reduceat(weights, firsts)
    return Proposals(means, np.maximum.reduceat(scores[members], firsts))


def head_maps(network: Network, pixels: Array) -> list[Array]:
    """The maps of (N, H, W, 3) pixels."""
    return list(map(np.concatenate, zip(*map(network.maps, _batches(pixels)), strict=True)))


def run_on_crops(
    network: Network, crops: Array, head: Callable[[Tape, Sequence[Node]], list[Node]], weights: Weights
) -> list[Array]:
    """The outputs, as (N, values), of a head that gives one cell a crop."""
    runs = (Tape(weights).run(head, network.maps(batch)) for batch in _batches(crops))
    return [np.concatenate(outputs)[:, 0, 0] for outputs in zip(*runs, strict=True)]


def summarise(network: Network, crops: Array) -> Array:
    return run_on_crops(network, crops, lambda layers, maps: [networks.crop_summary(layers, maps)], {})[0]


def _batches(pixels: Array) -> list[Array]:
    count = max(PIXELS_AT_ONCE // (pixels.shape[1] * pixels.shape[2]), 1)
    return [pixels[start : start + count] for start in range(0, len(pixels), count)]


@cache
def _start() -> Heads:
    """The refiner starts from noise: one that was pretrained like the proposer ends 2 to 6 AP50 worse."""
    proposer = load_archive(START_FILE, "heads", 1, dict)
    random = np.random.default_rng(0)
    refiner = {
        "summary.mean": np.zeros(networks.SUMMARY_LENGTH),
        "summary.gain": np.ones(networks.SUMMARY_LENGTH),
    }
    for name, (inputs, outputs, gain, bias) in _FIRST_REFINER.items():
        refiner[name] = random.normal(0, gain / inputs**0.5, (inputs, outputs))
        refiner[f"{name}.bias"] = np.full(outputs, bias)
    weights = [{name: value.astype(np.float32) for name, value in own.items()} for own in (proposer, refiner)]
    return Heads((), weights[0], weights[1])
