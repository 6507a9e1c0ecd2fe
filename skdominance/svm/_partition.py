"""Split samples into compact partitions of similar size, by a tree of hyperplanes."""

import math
from dataclasses import dataclass

import numpy as np

from skdominance._numerics.kernels import compute_squared_norms

_DIRECTION_SAMPLE_SIZE = 512  # samples that a split direction is estimated from
_N_POWER_ITERATIONS = 6  # towards the first principal component
_N_TWO_MEANS_ITERATIONS = 4  # rotate the hyperplane to pass between clusters


@dataclass(frozen=True)
class SplitNode:
    """The hyperplane ``x @ direction = threshold``. A leaf is a partition's index."""

    direction: np.ndarray
    threshold: float
    below: "SplitNode | int"
    above: "SplitNode | int"


@dataclass(frozen=True)
class Partition:
    """Indices of the samples inside, and of the nearest ones outside (the halo).

    Fitting on the halo too reduces the error at the partition's boundary.
    """

    indices: np.ndarray
    halo: np.ndarray


def partition_samples(
    X: np.ndarray, max_size: int, halo_ratio: float
) -> tuple[SplitNode | int, list[Partition]]:
    """Bisect `X` recursively until no partition has more than `max_size` samples.

    Returns the tree and its partitions. A halo has at most `halo_ratio` times as many
    samples as its partition.
    """
    partitions: list[Partition] = []

    def build_tree(
        indices: np.ndarray, halo: np.ndarray, halo_distances: np.ndarray
    ) -> SplitNode | int:
        """`halo_distances` sum the squared distances beyond ancestors' hyperplanes."""
        n_samples = len(indices)
        max_halo_size = int(halo_ratio * n_samples)
        if len(halo) > max_halo_size:
            nearest = np.argpartition(halo_distances, max_halo_size)[:max_halo_size]
            halo = halo[nearest]
            halo_distances = halo_distances[nearest]
        n_partitions = math.ceil(n_samples / max_size)
        if n_partitions == 1:
            partitions.append(Partition(indices, np.sort(halo)))
            return len(partitions) - 1
        step = math.ceil(n_samples / _DIRECTION_SAMPLE_SIZE)
        direction = _find_split_direction(X[indices[::step]])
        candidates = np.r_[indices, halo]
        projections = _project_samples(X[candidates], direction)
        n_below = n_samples * (n_partitions // 2) // n_partitions
        order = np.argpartition(projections[:n_samples], [n_below - 1, n_below])
        threshold = float(projections[order[n_below - 1 : n_below + 1]].mean())
        projections -= threshold
        children = []
        for inside, sign in (order[:n_below], 1), (order[n_below:], -1):
            is_outside = np.ones(len(candidates), dtype=bool)
            is_outside[inside] = False
            distances = np.r_[np.zeros(n_samples), halo_distances]
            distances += np.maximum(sign * projections, 0) ** 2
            children.append(
                build_tree(
                    candidates[~is_outside],
                    candidates[is_outside],
                    distances[is_outside],
                )
            )
        return SplitNode(direction, threshold, *children)

    return build_tree(np.arange(len(X)), np.arange(0), np.zeros(0)), partitions


def assign_partitions(
    node: SplitNode | int, X: np.ndarray, indices: np.ndarray
) -> dict[int, np.ndarray]:
    """Group `indices` of `X` by partition index, omitting empty partitions."""
    if not len(indices):
        return {}
    if isinstance(node, int):
        return {node: indices}
    is_above = _project_samples(X[indices], node.direction) > node.threshold
    below = assign_partitions(node.below, X, indices[~is_above])
    return below | assign_partitions(node.above, X, indices[is_above])


def _project_samples(X: np.ndarray, direction: np.ndarray) -> np.ndarray:
    # Not BLAS, whose rounding depends on the batch and could change a partition.
    return (X * direction).sum(axis=1)


def _find_split_direction(X: np.ndarray) -> np.ndarray:
    """Return a unit vector: the principal component, refined by balanced 2-means."""
    centred = X - X.mean(axis=0)
    direction = centred[compute_squared_norms(centred).argmax()]
    for _ in range(_N_POWER_ITERATIONS):
        direction = (centred @ direction) @ centred
        direction /= np.abs(direction).max() or 1.0
    for _ in range(_N_TWO_MEANS_ITERATIONS):
        projections = centred @ direction
        direction = np.sign(projections - np.median(projections)) @ centred
    direction /= np.linalg.norm(direction) or 1.0
    return direction
