"""Which model proposes, at which threshold, and which photo comes next.

Every model searches a photo before the person sees it, so the reviewed photo is a fair test of them all.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pliant.datasets.sample import Sample
from pliant.labelling.found import NOTHING, Found, actions, pooled
from pliant.numerics.arrays import Array

THRESHOLDS = np.linspace(0.1, 0.9, 17).round(2)
# In the order of trust, until there is evidence.
MODELS = ("given", "both", "full", "quick")
USUAL_THRESHOLDS = {"given": 0.35, "full": 0.35, "both": 0.35, "quick": 0.6}
MEMORY = 0.88  # of a photo's weight, for each later one
POOLED_DISCOUNT = 0.85  # of the pool's cost: a small lead of one model over a few photos is chance


@dataclass(frozen=True)
class Findings:
    """What each model found in one photo, and the `classes` that it knows. `look` describes the photo."""

    found: dict[str, Found]
    classes: dict[str, list[str]]
    look: Array

    def renamed(self, old: str, new: str) -> "Findings":
        found = {
            model: some._replace(labels=np.where(some.labels == old, new, some.labels))
            for model, some in self.found.items()
        }
        classes = {
            model: [new if name == old else name for name in own] for model, own in self.classes.items()
        }
        return replace(self, found=found, classes=classes)

    def offers(self) -> dict[str, Found]:
        """Each model's proposals. The quick model fills in for the classes that another has not met."""
        quick, offers = self.found.get("quick", NOTHING), dict(self.found)
        for model in offers.keys() - {"quick"}:
            offers[model] = offers[model].joined(quick.where(~np.isin(quick.labels, self.classes[model])))
        if {"quick", "full"} <= offers.keys():
            offers["both"] = pooled(quick, offers["full"])
        return {model: offers[model] for model in MODELS if model in offers}


class Scoreboard:
    """The actions that each model would have cost, at each threshold, on the latest reviewed photos."""

    def __init__(self) -> None:
        self._costs: dict[Path | None, dict[str, Array]] = {}

    def add(self, search: Findings, truth: Sample) -> None:
        self._costs[truth.path] = {
            model: np.array([actions(found.above(threshold), truth) for threshold in THRESHOLDS])
            for model, found in search.offers().items()
        }

    def choose(self, search: Findings) -> tuple[str, Found, float]:
        """The model that has lately saved the most work, its proposals, and its best threshold."""
        offers = search.offers()
        if not offers:
            return "", NOTHING, USUAL_THRESHOLDS["quick"]
        latest = list(self._costs.values())[:-30:-1]
        steps = {}
        for model in offers:
            # Without evidence, the usual threshold wins.
            costs = 30 * (THRESHOLDS - USUAL_THRESHOLDS[model]) ** 2 + _weighed(latest, model)
            steps[model] = int(np.argmin(np.convolve(np.pad(costs, 1, "edge"), [1, 2, 1], "valid")))
        shared = [costs for costs in latest if offers.keys() <= costs.keys()]
        work = {model: _weighed(shared, model)[step] for model, step in steps.items()}
        model = min(offers, key=lambda model: work[model] * (POOLED_DISCOUNT if model == "both" else 1))
        return model, offers[model], float(THRESHOLDS[steps[model]])


def lesson(found: Found, look: Array, known: Array, counts: Mapping[str, int]) -> float:
    """How much a photo should teach: it is unlike the `known` looks, and holds doubtful, rare objects."""
    novelty = 1 - (known @ look).max(initial=0)
    rarity = np.array([(1 + counts.get(label, 0)) ** -0.5 for label in found.labels.tolist()])
    rarity /= (1 + min(counts.values(), default=0)) ** -0.5
    doubts = np.sort(4 * found.confidences * (1 - found.confidences) * np.minimum(rarity, 1))
    return float(np.sqrt(max(novelty, 0)) * (0.5 + doubts[-5:].sum()))


def _weighed(latest: list[dict[str, Array]], model: str) -> Array:
    own = (MEMORY**age * costs[model] for age, costs in enumerate(latest) if model in costs)
    return sum(own, np.zeros(len(THRESHOLDS)))
