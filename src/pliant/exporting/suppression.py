"""`detection.suppression` in a graph. NonMaxSuppression knows only IoU, and holds no vote."""

import numpy as np

from pliant.detection.suppression import DOUBLED, MAX_LOG_VOTES, SAME_OBJECT
from pliant.exporting import geometry
from pliant.exporting.graph import FLOAT, Value

_LEADERS = 96


def suppress(candidates: Value, overlap: float, temperature: float = 0.0) -> Value:
    """Of an (N, 5) table, in no order.

    Each round looks at the best boxes that are left. Those that lie in no better one of them are sure to
    survive, and so can suppress together.
    """
    graph = candidates.graph
    ranked = candidates[candidates[:, 4].best()]
    ranks = ranked.shape[0].arange()
    allowed = overlap * geometry.areas(ranked)

    def covered(better: Value, others: Value) -> Value:
        inside = geometry.intersections(ranked[others], ranked[better]) > allowed[others][:, None]
        return (inside & (others[:, None] > better)).astype(FLOAT).sum(axis=1)

    def voted(survivors: Value) -> Value:
        own = ranked[survivors]
        voters = (geometry.iou(own, ranked) > SAME_OBJECT) & (ranks >= survivors[:, None])
        gaps = (ranked[:, 4] - own[:, 4:]).minimum(0)
        weights = (gaps / temperature).maximum(-50).op("Exp") * voters.astype(FLOAT)
        total = weights.sum(axis=1)[:, None]
        gains = temperature * total.op("Log").minimum(MAX_LOG_VOTES)
        return geometry.table(weights @ ranked[:, :4] / total, own[:, 4:] + gains)

    def step(left: Value, kept: Value) -> list[Value]:
        leaders = left[:_LEADERS]
        contested = covered(leaders, leaders) > 0
        survivors = leaders[contested.op("Not")]
        left = graph.concatenate([leaders[contested], left[_LEADERS:]])
        left = graph.branch(left.shape[0] > 0, lambda: left[covered(survivors, left) < 1], lambda: left)
        found = voted(survivors) if temperature else ranked[survivors]
        return [left.shape[0] > 0, left, graph.concatenate([kept, found])]

    _, kept = graph.repeat(step, ranks.shape[0] > 0, [ranks, graph.value(np.empty((0, 5)))])
    return suppress(kept, max(overlap, DOUBLED)) if temperature else kept
