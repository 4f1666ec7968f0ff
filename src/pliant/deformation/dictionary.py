"""From many noisy flows to a few smooth ones: PCA, then k-means (section 4.1 of the paper)."""

from dataclasses import dataclass

import numpy as np

from pliant.numerics.arrays import Array


@dataclass(frozen=True)
class Basis:
    """A mean flow (rows, columns, 2) and k orthonormal directions (k, rows, columns, 2) around it."""

    mean: Array
    axes: Array

    @classmethod
    def of(cls, flows: Array, count: int) -> "Basis":
        """The leading principal axes of (N, rows, columns, 2) flows: `count`, or as many as they span."""
        mean = flows.mean(axis=0)
        _, spreads, axes = np.linalg.svd((flows - mean).reshape(len(flows), -1), full_matrices=False)
        axes = axes[spreads > 1e-6][:count]
        return cls(mean.astype(np.float32), axes.reshape(-1, *mean.shape).astype(np.float32))

    def coefficients(self, flows: Array) -> Array:
        return np.tensordot(flows - self.mean, self.axes, ([1, 2, 3], [1, 2, 3]))

    def flows(self, coefficients: Array) -> Array:
        return (self.mean + np.tensordot(coefficients, self.axes, 1)).astype(np.float32)


def cluster_flows(flows: Array, basis: Basis, count: int, seed: int, starts: int = 20) -> tuple[Array, Array]:
    """The dictionary (at most `count` flows, the most used first) and the entry of each given flow."""
    from sklearn.cluster import KMeans

    coefficients = basis.coefficients(flows)
    count = min(count, len(np.unique(coefficients.round(4), axis=0)))
    if count <= 1:
        return basis.flows(coefficients.mean(axis=0, keepdims=True)), np.zeros(len(flows), np.int64)
    clusters = KMeans(count, n_init=starts, random_state=seed).fit(coefficients)
    order = np.argsort(-np.bincount(clusters.labels_, minlength=count), kind="stable")
    return basis.flows(clusters.cluster_centers_[order]), np.argsort(order)[clusters.labels_]
