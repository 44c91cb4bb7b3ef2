"""A rough fit of a multilevel model, which says how much the data know about each group's effects.

It only chooses the coordinates that `group_effects` samples in. A poor pilot costs efficiency and never changes the model.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

_SWEEPS = 12  # enough for the variances to settle within a factor of about two, which is all that matters here
_STEP = 1e-3  # of the finite differences, in units of the linear predictor's spread
_LONGEST_MOVE = 3.0  # of the linear predictor in one sweep, in the same units

LogDensity = Callable[[np.ndarray, dict[str, np.ndarray]], np.ndarray]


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
        return sum(z[:, None] * per_group[self.index, term] for term, z in enumerate(self.z.T))

    def covariance(self) -> np.ndarray:
        return np.linalg.inv(self.information + np.diag(1 / self.variances))

    def groups_in(self, other: Piece) -> np.ndarray | None:
        """The group of `other` that each of these groups lies in, or None if any straddles two."""
        within = np.zeros(self.groups, dtype=int)
        within[self.index] = other.index
        return within if np.array_equal(within[self.index], other.index) else None


def run_pilot(
    pieces: Sequence[Piece],
    fixed: np.ndarray,
    offset: np.ndarray,
    log_density: LogDensity,
    extras: dict[str, np.ndarray],
    level: float,
    unit: float,
) -> dict[str, np.ndarray]:
    """Fill in the pieces by penalised quasi-likelihood (Breslow and Clayton, 1993), and return the fitted extras.

    Args:
        pieces: From the fewest groups to the most.
        fixed: The columns of the fixed effects, shape (rows, fixed).
        log_density: Of each row, given the linear predictor and the extras.
        extras: Starting values of the family's other parameters.
        level, unit: A rough value and sd of the linear predictor.
    """
    chains = _chains(pieces)
    for piece in pieces:
        piece.variances = unit**2 / np.maximum((piece.z**2).mean(axis=0), np.finfo(float).tiny ** 0.25)
        piece.effects = np.zeros((piece.groups, piece.z.shape[1], 1))
    eta, extras = np.full(len(offset), level), dict(extras)
    with np.errstate(all="ignore"):
        for _ in range(_SWEEPS):
            weights, target = _working_response(log_density, eta + offset, extras, unit)
            target -= offset
            coefficients, fitted, doubt = _sweep(chains, fixed, weights, target)
            eta += np.clip(fitted - eta, -_LONGEST_MOVE * unit, _LONGEST_MOVE * unit)
            _update_extras(log_density, eta + offset, np.sqrt(doubt), extras, last := dict(extras))

    # Only one set of effects can make up for a change in the fixed effects: the one whose average is least certain.
    leader = max(chains, key=lambda chain: sum(p.variances @ (p.z**2).mean(axis=0) / p.groups for p in chain))
    for chain in chains:
        rest = target - sum(p.spread(p.effects)[:, 0] for p in pieces if p not in chain)
        if chain is leader:
            _approximate(chain, weights, rest, fixed)
        else:
            _approximate(chain, weights, rest - fixed @ coefficients, fixed[:, :0])
    return last


def _chains(pieces: Sequence[Piece]) -> list[list[Piece]]:
    """The pieces in chains, within which each lies inside the one before. Different chains are crossed."""
    chains: list[list[Piece]] = []
    for piece in pieces:
        chain = next((chain for chain in chains if piece.groups_in(chain[-1]) is not None), None)
        if chain is None:
            chains.append(chain := [])
        chain.append(piece)
    return chains


def _working_response(
    log_density: LogDensity, eta: np.ndarray, extras: dict[str, np.ndarray], unit: float
) -> tuple[np.ndarray, np.ndarray]:
    """The weight and the target of each row in a quadratic approximation to its log density."""
    step = _STEP * unit
    below, here, above = (log_density(eta + shift, extras) for shift in (-step, 0, step))
    slope, weights = (above - below) / (2 * step), (2 * here - above - below) / step**2
    usable = np.isfinite(slope + weights)
    # Where the density is flat or convex, as in a t's tails, a floor keeps the row's pull and bounds its target.
    weights = np.where(usable, np.maximum(weights, 1e-6 / unit**2 + np.abs(slope) / (100 * unit)), 0.0)
    return weights, eta + np.where(usable, slope / weights, 0.0)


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


def _update_extras(
    log_density: LogDensity, eta: np.ndarray, sd: np.ndarray, extras: dict[str, np.ndarray], last: dict[str, np.ndarray]
) -> None:
    """One bounded Newton step on the log of each extra. Averaging over `eta` +- `sd` offsets the effects' overfitting."""
    for name, value in last.items():
        below, here, above = (
            np.nansum([log_density(eta + side, extras | {name: value * np.exp(shift)}) for side in (-sd, sd)])
            for shift in (-0.1, 0, 0.1)
        )
        step = 0.1 * (above - below) / 2 / max(2 * here - above - below, 1e-9)
        extras[name] = value * np.exp(np.clip(np.nan_to_num(step), -1, 1))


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
