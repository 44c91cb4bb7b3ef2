"""The sparse curvature of group effects: small independent blocks, and a dense border that may touch them all.

One grouping factor gives a block per group, and nested factors a block per outer group. With crossed factors, all but
the largest form the border.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

# The chance of perturbing each coordinate, in rounds that tell blocks of up to a few hundred coordinates apart.
_DENSITIES = np.repeat([1 / 2, 1 / 4, 1 / 8, 1 / 32, 1 / 128], [24, 24, 24, 24, 16])
_MAX_DIAMETER = 6


@dataclass(frozen=True, eq=False)
class Pattern:
    """Which of `size` coordinates form each block, shape (blocks, width) and padded with `size`, and the border."""

    size: int
    slots: np.ndarray
    border: np.ndarray

    @cached_property
    def colours(self) -> np.ndarray:
        """Rows of 0 and 1: one with a coordinate of every block for each place in a block, then one per border cell."""
        width = self.slots.shape[1]
        colours = np.zeros((width + len(self.border), self.size + 1))
        colours[np.arange(width), self.slots] = 1
        colours[width + np.arange(len(self.border)), self.border] = 1
        return colours[:, :-1]

    def gather(self, vectors: np.ndarray) -> np.ndarray:
        """Vectors of shape (n, size) by block: (blocks, width, n)."""
        return np.concatenate([vectors.T, np.zeros((1, len(vectors)))])[self.slots]

    def scatter(self, blocks: np.ndarray, border: np.ndarray) -> np.ndarray:
        vectors = np.empty((self.size + 1, border.shape[1]))
        vectors[self.slots], vectors[self.border] = blocks, border
        return vectors[:-1].T


class Factor:
    """A root R of the inverse of a positive definite matrix A of that pattern, so that R R' is the inverse.

    Args:
        products: A times each of the pattern's colours.

    Raises:
        LinAlgError: If A, with `damping` added to its diagonal, is not positive definite.
    """

    def __init__(self, pattern: Pattern, products: np.ndarray, damping: float = 0) -> None:
        self.pattern, width = pattern, pattern.slots.shape[1]
        blocks = pattern.gather(products[:width])
        blocks = (blocks + blocks.mT) / 2 + np.eye(width) * (damping + (pattern.slots == pattern.size))[:, None]
        if width == 1:  # LAPACK takes a microsecond per matrix, however small
            if not (blocks > 0).all():
                raise np.linalg.LinAlgError
            self._blocks = blocks**-0.5
        else:
            self._blocks = np.linalg.inv(np.linalg.cholesky(blocks))
        self._cross = self._blocks @ pattern.gather(products[width:])
        self._flat = self._cross.reshape(pattern.slots.size, len(pattern.border))
        corner = products[width:, pattern.border]
        schur = (corner + corner.T) / 2 + damping * np.eye(len(corner)) - self._flat.T @ self._flat
        self._corner = linalg.lapack.dtrtri(np.linalg.cholesky(schur), lower=1)[0] if len(corner) else schur
        diagonals = np.diagonal(self._blocks, axis1=1, axis2=2), np.diagonal(self._corner)
        self.log_determinant = float(-2 * sum(np.log(diagonal).sum() for diagonal in diagonals))

    def root(self, vectors: np.ndarray) -> np.ndarray:
        """R times each row."""
        border = self._corner.T @ vectors[:, self.pattern.border].T
        blocks = self.pattern.gather(vectors) - (self._flat @ border).reshape(*self.pattern.slots.shape, len(vectors))
        return self.pattern.scatter(self._blocks.mT @ blocks, border)

    def solve(self, vectors: np.ndarray) -> np.ndarray:
        """The inverse of A times each row."""
        blocks = self._blocks @ self.pattern.gather(vectors)
        border = vectors[:, self.pattern.border].T - self._flat.T @ blocks.reshape(len(self._flat), len(vectors))
        return self.root(self.pattern.scatter(blocks, self._corner @ border))


def find_pattern(
    gradients: Callable[[np.ndarray], np.ndarray], point: np.ndarray, variables: Sequence[np.ndarray]
) -> Pattern:
    """The narrowest pattern of a function's Hessian, found by seeing which gradients change when coordinates move.

    Args:
        gradients: Maps points (n, size) to the function's gradients.
        variables: The coordinates of each variable. The smaller variables are tried in the border.
    """
    size, rng = len(point), np.random.default_rng(0)
    point = point + 1e-3 * rng.standard_normal(size)
    best, border = Pattern(size, np.empty((0, 0), dtype=int), np.arange(size)), np.zeros(size, dtype=bool)
    for variable in sorted(variables, key=len):
        if border.sum() >= len(best.border) + best.slots.shape[1]:
            break
        labels = _components(gradients, point, ~border, rng)
        if labels is not None:
            best = min(best, _narrowest(labels, border), key=lambda one: len(one.border) + one.slots.shape[1])
        border = border.copy()
        border[variable] = True
    return best


def _components(
    gradients: Callable[[np.ndarray], np.ndarray], point: np.ndarray, among: np.ndarray, rng: np.random.Generator
) -> np.ndarray | None:
    """A label per coordinate, shared by all that are linked through `among`. None if the links form long chains.

    A random set of coordinates is grown until no other gradient responds to it. It is then a union of components, and
    a hundred such unions tell all the components apart, however many there are.
    """
    unmoved = gradients(point[None])
    reached = (rng.random((len(_DENSITIES), len(point))) < _DENSITIES[:, None]) & among
    for _ in range(_MAX_DIAMETER):
        moves = 1e-3 * reached * rng.uniform(1, 2, reached.shape)
        grown = reached | ((gradients(point + moves) != unmoved) & among)
        if (grown == reached).all():
            return np.unique(np.packbits(reached, axis=0), axis=1, return_inverse=True)[1].ravel()
        reached = grown
    return None


def _narrowest(labels: np.ndarray, border: np.ndarray) -> Pattern:
    """The components as blocks, except that a few large ones go to the border where that needs fewer colours."""
    sizes = np.bincount(labels, ~border).astype(int)[labels] * ~border
    width = min([0, *np.unique(sizes)], key=lambda width: width + np.sum(sizes > width))
    border = border | (sizes > width)
    members = np.flatnonzero(~border)
    members = members[np.argsort(labels[members], kind="stable")]
    _, firsts, block = np.unique(labels[members], return_index=True, return_inverse=True)
    slots = np.full((len(firsts), width), len(labels))
    slots[block, np.arange(len(members)) - firsts[block]] = members
    return Pattern(len(labels), slots, np.flatnonzero(border))
