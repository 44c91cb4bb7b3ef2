"""A certified peak on the user's scale: the estimates, their standard errors and the normal approximation."""

from __future__ import annotations

from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr

from bayescope.inference.modes.certificate import Certificate
from bayescope.inference.modes.corners import kinks_of
from bayescope.inference.modes.frame import rounding
from bayescope.inference.modes.marginal import Marginal
from bayescope.inference.modes.objective import Objective
from bayescope.inference.modes.profile import CRITICAL
from bayescope.inference.posterior.gaussian import matched_normals
from bayescope.inference.results import COLUMNS

_DRAWS = 1000
# Far enough towards a boundary, in multiples of the way already gone, for floating point to be on it.
_LIMIT = 400
# Sign patterns over the blocks of group effects. One is exact for a quantity of one block; sums over blocks need many.
_SIGN_PATTERNS = 400


class Optimum:
    """What a certificate says about the reported parameters. Masks have a value per label.

    Attributes:
        objective: The objective that was searched, in which kinks and walls are not yet held.
        mode: The optimum as a point of the density, with any group effects at their conditional modes.
        directions: Rows that each move the mode by one standard error, independently, the group effects following.
        held: The density's coordinates that lie on a kink or against a wall.
    """

    def __init__(self, objective: Objective, certificate: Certificate) -> None:
        self.objective, self.certificate, self.density = objective, certificate, objective.density
        peak, inner = certificate.peak, certificate.peak.objective
        basis = peak.frame.basis[:, certificate.sound & (certificate.kind != "uncertified")].T
        self.held = np.setdiff1d(objective.free, inner.free)
        self.conditional = inner.conditional(peak.point) if isinstance(inner, Marginal) else None
        if self.conditional is not None and isinstance(inner, Marginal):
            self.mode, self.directions = self.conditional.full, inner.response(self.conditional, basis)
        else:
            self.mode, self.directions = peak.full, self._lifted(basis)
        self._step = max(1e-4, min(rounding(peak.point, peak.frame.units) ** 0.5, 0.01))
        self._latent = self.density.space.mask(self.density.roles.latent)

    def reach(self, coordinates: np.ndarray) -> np.ndarray:
        return self.density.reach(coordinates, self.mode) if len(coordinates) else np.zeros(len(self.labels), bool)

    def names(self, mask: np.ndarray) -> tuple[str, ...]:
        return tuple(self.labels[mask])

    @property
    def labels(self) -> pd.Index:
        return self.density.layout.labels

    @cached_property
    def effects(self) -> np.ndarray:
        """The parameters that depend on group effects."""
        return self.reach(np.flatnonzero(self._latent))

    @cached_property
    def involved(self) -> np.ndarray:
        """The parameters that take part in the directions that the certificate found flat, rising or rough."""
        reached = self.reach(self.certificate.peak.objective.free[self.certificate.involved]) & ~self.effects
        if self.certificate.kind != "ridge":
            return reached
        # What the ridge leaves unchanged, such as the sum of two redundant parameters, is determined after all.
        scrambled = self._flat * np.random.default_rng(0).uniform(0.1, 1, self._flat.shape)
        along, across = (np.linalg.norm(self._slopes(moves), axis=0) for moves in (self._flat, scrambled))
        return reached & ~(along < 1e-3 * across)

    @cached_property
    def _flat(self) -> np.ndarray:
        frame = self.certificate.peak.frame
        return self._lifted((frame.units[:, None] * frame.axes[:, ~self.certificate.sound]).T)

    @cached_property
    def zeros(self) -> np.ndarray:
        """The parameters that sit on the kink of a Laplace prior."""
        return self._fixed_by(np.intersect1d(self.held, self.objective.free[np.isfinite(kinks_of(self.objective))]))

    @cached_property
    def walled(self) -> np.ndarray:
        return self._fixed_by(self.held) & ~self.zeros

    @cached_property
    def uninformed(self) -> np.ndarray:
        """The parameters that the objective says nothing about."""
        density = self.density
        fixed = np.setdiff1d(np.flatnonzero(~self._latent), self.objective.free)
        shaping = density.space.mask([rv for rv in density.roles.free if rv.name in density.notes.prior_only])
        return self._fixed_by(fixed) | self.reach(fixed[~shaping[fixed]])

    @cached_property
    def limits(self) -> np.ndarray:
        """Each parameter on a boundary: its value there, which may be infinite. NaN for the others."""
        if self.certificate.kind != "boundary":
            return np.full(len(self.labels), np.nan)
        outward = self._lifted(np.atleast_2d(np.asarray(self.certificate.outward)))[0]
        values = self.density.parameters(
            np.vstack([self._inside, self.mode + np.outer([0, 0.3, 0.6, _LIMIT], outward)])
        )
        before, here, near, further, far = values
        growing = np.abs(further - near) > 2 * np.abs(near - here) + 1e-6 * np.abs(here - before)
        settled = (self.sd < 1e-3 * np.abs(here - before)) & (np.abs(further - here) < 1e-2 * np.abs(here - before))
        limits = np.where(growing & (np.abs(near) > 5 * np.abs(here)), np.sign(near) * np.inf, np.nan)
        return np.where(self.involved, np.where(settled, np.where(np.isfinite(far), far, further), limits), np.nan)

    @cached_property
    def pinned(self) -> np.ndarray:
        return ~np.isnan(self.limits)

    @cached_property
    def undetermined(self) -> np.ndarray:
        """The parameters that lose their meaning on the boundary, as a correlation does when an sd is 0."""
        if self.certificate.kind != "boundary":
            return np.zeros(len(self.labels), dtype=bool)
        moves = np.linalg.norm(self._slopes(self._flat), axis=0) > 0.01 * self.sd + 1e-300
        return moves & self.involved & ~self.pinned

    @cached_property
    def collapsed(self) -> np.ndarray:
        """The group effects whose scale is on the boundary at 0. Their curvature would claim that they are known."""
        if self.certificate.kind != "boundary" or self.conditional is None:
            return np.zeros(len(self.labels), dtype=bool)
        nudges = self._effect_moves(np.random.default_rng(0).standard_normal((8, self._latent.sum())))
        here, inside = (self.density.parameters(point + nudges).std(axis=0) for point in (self.mode, self._inside))
        return self.effects & (here < 0.02 * inside)

    @cached_property
    def _inside(self) -> np.ndarray:
        """The mode, moved in from its boundary."""
        inside = self.certificate.peak.objective.embed(np.asarray(self.certificate.inside))
        return np.where(self._latent, self.mode, inside)

    @cached_property
    def slopes(self) -> np.ndarray:
        """The change in each parameter along each of `directions`."""
        return self._slopes(self.directions)

    @cached_property
    def sd(self) -> np.ndarray:
        """Standard errors by the delta method, which at an optimum is the observed information on the user's scale."""
        variance = np.sum(self.slopes**2, axis=0)
        if self.conditional is not None:
            pattern = self.conditional.factor.pattern
            width, rng = pattern.slots.shape[1], np.random.default_rng(0)

            def spread(rows: np.ndarray) -> np.ndarray:
                return np.sum(self._slopes(self._effect_moves(rows)) ** 2, axis=0)

            if pattern.size <= _SIGN_PATTERNS * max(width, 1):
                return np.sqrt(variance + spread(np.eye(pattern.size)))
            variance = variance + spread(pattern.colours[width:])
            for _ in range(_SIGN_PATTERNS // 50):
                signs = rng.choice([-1.0, 1.0], (50, 1, pattern.size))
                variance = (
                    variance + spread((signs * pattern.colours[:width]).reshape(-1, pattern.size)) / _SIGN_PATTERNS
                )
        return np.sqrt(variance)

    @cached_property
    def points(self) -> np.ndarray:
        """Draws from the normal approximation in unconstrained space."""
        count = len(self.directions)
        z = matched_normals(np.random.default_rng(0), _DRAWS // 2, count + self._latent.sum(), count)
        points = self.mode + z[:, :count] @ self.directions
        return points if self.conditional is None else points + self._effect_moves(z[:, count:])

    @cached_property
    def _draws(self) -> dict[str, np.ndarray]:
        return self.density.values(self.points)

    def table(self) -> pd.DataFrame:
        """The estimates with Wald intervals, taken in unconstrained space so that they stay inside the support."""
        estimate, sd = self.density.parameters(self.mode[None])[0], self.sd.copy()
        sd[~self.reach(np.arange(self.density.size))] = 0  # constants, such as a correlation matrix's diagonal
        ends = estimate + CRITICAL * np.outer([-1, 1], sd)
        curved = np.flatnonzero(~self.effects & (sd > 0))
        if len(curved):
            steepest = CRITICAL * (self.slopes[:, curved] / sd[curved]).T @ self.directions
            for end, sign in zip(ends, (-1, 1), strict=True):
                end[curved] = self.density.parameters(self.mode + sign * steepest)[np.arange(len(curved)), curved]
        if (self.density.space.bounded & self._latent).any():
            ends[:, self.effects] = np.quantile(self.density.layout.columns(self._draws), [0.025, 0.975], 0)[
                :, self.effects
            ]
        lower, upper = np.minimum(ends.min(axis=0), estimate), np.maximum(ends.max(axis=0), estimate)

        table = pd.DataFrame(dict(zip(COLUMNS, (estimate, sd, lower, upper), strict=True)), self.labels)
        table.loc[self.pinned, "estimate"] = self.limits[self.pinned]
        rough = self.certificate.kind == "uncertified" or self.density.kinked
        no_curvature = self.pinned | self.collapsed | self.zeros | self.walled | rough
        table.loc[no_curvature, ["sd", "lower", "upper"]] = np.nan
        table.loc[self.uninformed | self.undetermined] = np.nan
        return table

    def idata(self) -> xr.DataTree:
        layout, values, first = self.density.layout, self.density.values(self.mode[None]), 0
        for name, labels in layout.reported.items():
            limits = self.limits[first : first + len(labels)].reshape(values[name].shape)
            values[name], first = np.where(np.isfinite(limits), limits, values[name]), first + len(labels)
        return xr.DataTree.from_dict(
            {"estimate": layout.dataset(values, 1), "posterior": layout.dataset(self._draws, 1)}
        )

    def _fixed_by(self, coordinates: np.ndarray) -> np.ndarray:
        return self.reach(coordinates) & (self.sd == 0)

    def _slopes(self, moves: np.ndarray) -> np.ndarray:
        if not len(moves):
            return np.zeros((0, len(self.labels)))
        values = self.density.parameters(self.mode + self._step * np.concatenate([moves, -moves]))
        return (values[: len(moves)] - values[len(moves) :]) / (2 * self._step)

    def _lifted(self, rows: np.ndarray) -> np.ndarray:
        full = np.zeros((len(rows), self.density.size))
        full[:, self.certificate.peak.objective.free] = rows
        return full

    def _effect_moves(self, z: np.ndarray) -> np.ndarray:
        assert self.conditional is not None
        moves = np.zeros((len(z), self.density.size))
        moves[:, self._latent] = self.conditional.root(z)
        return moves
