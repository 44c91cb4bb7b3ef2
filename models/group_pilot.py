"""A rough fit of a multilevel model, which says how much the data know about each group's effects."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from bayescope.models.pilot import Pilot


@dataclass(eq=False)
class Piece:
    """Some terms of one group term, and the Gaussian approximation to each group's likelihood of their effects u.

    The approximation is exp(r'u - u'Wu / 2), with the effects of finer pieces inside this one integrated out.

    Attributes:
        z: The terms' columns, shape (rows, terms).
        index: Each row's group.
        information: W, shape (groups, terms, terms).
        score: r, shape (groups, terms), where the fixed effects and those of the `outer` pieces are 0.
        by_fixed: How much r falls per unit of each fixed effect, shape (groups, terms, fixed), or None to ignore them.
        outer: For each piece that this one lies inside: it, each group's group there, and the like of `by_fixed`.
        innermost: Whether no piece lies inside this one, so that W and r are proportional to a Gaussian's precision.
    """

    z: np.ndarray
    index: np.ndarray
    groups: int
    variances: np.ndarray = field(init=False)
    effects: np.ndarray = field(init=False)
    information: np.ndarray = field(init=False)
    score: np.ndarray = field(init=False)
    by_fixed: np.ndarray | None = None
    outer: list[tuple[Piece, np.ndarray, np.ndarray]] = field(default_factory=list)
    innermost: bool = False

    def totals(self, columns: np.ndarray) -> np.ndarray:
        """z' columns within each group, shape (groups, terms, columns)."""
        sums = [[np.bincount(self.index, z * column, self.groups) for column in columns.T] for z in self.z.T]
        return np.reshape(sums, (self.z.shape[1], columns.shape[1], self.groups)).transpose(2, 0, 1)

    def spread(self, per_group: np.ndarray) -> np.ndarray:
        """From shape (groups, terms, columns) to the (rows, columns) that such effects add."""
        return np.einsum("rt,rtc->rc", self.z, per_group[self.index])

    def covariance(self) -> np.ndarray:
        return np.linalg.inv(self.information + np.diag(1 / self.variances))

    def groups_in(self, other: Piece) -> np.ndarray | None:
        """The group of `other` that each of these groups lies in, or None if any straddles two."""
        within = np.zeros(self.groups, dtype=int)
        within[self.index] = other.index
        return within if np.array_equal(within[self.index], other.index) else None


def fill_in(pieces: Sequence[Piece], pilot: Pilot) -> None:
    """Fit the pieces, given from the fewest groups to the most, by quasi-likelihood (Breslow and Clayton, 1993)."""
    chains, fixed = _chains(pieces), pilot.fixed
    for piece in pieces:
        piece.variances = pilot.unit**2 / np.maximum((piece.z**2).mean(axis=0), np.finfo(float).tiny ** 0.25)
        piece.effects = np.zeros((piece.groups, piece.z.shape[1], 1))
    coefficients = np.zeros(fixed.shape[1])

    def sweep() -> tuple[np.ndarray, np.ndarray]:
        coefficients[:], fitted, doubt = _sweep(chains, fixed, pilot.weights, pilot.target)
        return fitted, doubt

    pilot.run(sweep)
    # Only one set of effects can make up for a change in the fixed effects: the one whose average is least certain.
    leader = max(chains, key=lambda chain: sum(p.variances @ (p.z**2).mean(axis=0) / p.groups for p in chain))
    for chain in chains:
        rest = pilot.target - sum(p.spread(p.effects)[:, 0] for p in pieces if p not in chain)
        if chain is leader:
            _approximate(chain, pilot.weights, rest, fixed)
        else:
            _approximate(chain, pilot.weights, rest - fixed @ coefficients, fixed[:, :0])


def _chains(pieces: Sequence[Piece]) -> list[list[Piece]]:
    """The pieces in chains, within which each lies inside the one before. Different chains are crossed."""
    chains: list[list[Piece]] = []
    for piece in pieces:
        chain = next((chain for chain in chains if piece.groups_in(chain[-1]) is not None), None)
        if chain is None:
            chains.append(chain := [])
        chain.append(piece)
    return chains


def _sweep(
    chains: list[list[Piece]], fixed: np.ndarray, weights: np.ndarray, target: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """One round of backfitting and of EM. Returns the fixed effects, and each row's fitted value and its variance."""
    pieces = [piece for chain in chains for piece in chain]
    left = target - sum(piece.spread(piece.effects)[:, 0] for piece in pieces)
    sizes = np.sqrt(weights @ fixed**2) + np.finfo(float).tiny
    gram = (fixed.T * weights) @ fixed / sizes / sizes[:, None] + 1e-8 * np.eye(len(sizes))
    coefficients = np.linalg.solve(gram, (weights * left) @ fixed / sizes) / sizes
    left -= fixed @ coefficients
    doubt = np.zeros(len(left))
    for piece in pieces:
        left += piece.spread(piece.effects)[:, 0]
        piece.information = piece.totals(weights[:, None] * piece.z)
        covariance = piece.covariance()
        piece.effects = covariance @ piece.totals((weights * left)[:, None])
        piece.variances = (piece.effects[:, :, 0] ** 2 + covariance.diagonal(axis1=1, axis2=2)).mean(axis=0)
        left -= piece.spread(piece.effects)[:, 0]
        doubt += (piece.spread(covariance) * piece.z).sum(axis=1)
    return coefficients, target - left, doubt


def _approximate(chain: list[Piece], weights: np.ndarray, target: np.ndarray, fixed: np.ndarray) -> None:
    """Give each piece its approximation, integrating out one piece after another from the innermost."""
    columns = np.column_stack([target, fixed, *(piece.z for piece in chain)])
    edges = np.cumsum([1, fixed.shape[1], *(piece.z.shape[1] for piece in chain)])
    weighted = weights[:, None] * columns
    chain[-1].innermost = True
    for depth, piece in reversed(list(enumerate(chain))):
        totals = piece.totals(weighted)
        score, by_fixed, *by_outer, piece.information = np.split(totals, edges[: depth + 2], axis=2)
        piece.score, piece.by_fixed = score[:, :, 0], by_fixed if by_fixed.size else None
        for other, by_other in zip(chain[:depth], by_outer, strict=True):
            within = piece.groups_in(other)
            assert within is not None
            piece.outer.append((other, within, by_other))
        if depth:
            own, weighted = weighted[:, edges[depth + 1] :], weighted[:, : edges[depth + 1]]
            solved = piece.covariance() @ totals[:, :, : edges[depth + 1]]
            weighted = weighted - sum(z[:, None] * solved[piece.index, term] for term, z in enumerate(own.T))
