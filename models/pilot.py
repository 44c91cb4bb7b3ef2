"""A regression's likelihood in NumPy, for the rough fits that say how much the data know about each coefficient.

A pilot only chooses the coordinates that are sampled in. A poor one costs efficiency and never changes the model.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from bayescope.models.families import FAMILIES
from bayescope.models.family import OrderedClasses
from bayescope.models.regression_priors import RegressionPriors
from bayescope.models.table_model import TableModel

_SWEEPS = 12  # enough for variances to settle within a factor of about two, which is all that matters here
_STEP = 1e-3  # of the finite differences, in units of the linear predictor's spread
_LONGEST_MOVE = 3.0  # of the linear predictor in one sweep, in the same units


class Pilot:
    """The likelihood of one linear predictor, which for a categorical outcome is that of class `category` + 1.

    Attributes:
        unit: A rough sd of the linear predictor.
        extras: The family's other parameters, as they were for the last `weights` and `target`.
        weights, target: Each row's quadratic approximation to its log density, the offset taken out.
    """

    def __init__(
        self,
        coded: TableModel,
        priors: RegressionPriors,
        table: pd.DataFrame,
        x: np.ndarray,
        y: np.ndarray,
        category: int,
    ) -> None:
        self._x, self._intercept = x, coded.design.intercept
        self.unit, self._level = priors.unit, priors.level
        self.extras: dict[str, Any] = {name: prior(y).typical for name, prior in coded.family.extras.items()}
        self._family, self._link, self._y = coded.family, coded.link, y
        self._counted: np.ndarray = np.ones(len(y))
        self._known, self._offset = coded.outcome.known(coded.design.scope(table)), coded.design.offset(table)
        if isinstance(coded.family, OrderedClasses):
            thresholds = coded.marginal_thresholds(y)
            self.extras["threshold"], self._level = thresholds - thresholds.mean(), -thresholds.mean()
        elif coded.logit_classes:  # one class against the reference (Begg and Gray, 1984)
            self._family, self._y, self._counted = FAMILIES["bernoulli"], y > 0, np.isin(y, (0, category + 1))
            self._link = self._family.link(None)

    @property
    def fixed(self) -> np.ndarray:
        """The columns of the intercept, if there is one, and of the centred slopes `x`."""
        return np.column_stack([np.ones(len(self._x)), self._x]) if self._intercept else self._x

    def run(self, sweep: Callable[[], tuple[np.ndarray, np.ndarray]]) -> None:
        """Iteratively reweighted least squares. `sweep` returns each row's fitted `target` and its variance."""
        eta = np.full(len(self._y), self._level)
        with np.errstate(all="ignore"):
            for sweeps_left in reversed(range(_SWEEPS)):
                self._approximate(eta)
                fitted, doubt = sweep()
                eta += np.clip(fitted - eta, -_LONGEST_MOVE * self.unit, _LONGEST_MOVE * self.unit)
                if sweeps_left:
                    self._update_extras(eta, np.sqrt(doubt))

    def _log_density(self, eta: np.ndarray, **changed: np.ndarray) -> np.ndarray:
        extras = self.extras | changed | self._known
        return self._counted * self._family.log_density(self._y, eta + self._offset, self._link, extras)

    def _approximate(self, eta: np.ndarray) -> None:
        step = _STEP * self.unit
        below, here, above = (self._log_density(eta + shift) for shift in (-step, 0, step))
        slope, curvature = (above - below) / (2 * step), (2 * here - above - below) / step**2
        usable = np.isfinite(slope + curvature)
        # Where the density is flat or convex, as in a t's tails, a floor keeps the row's pull and bounds its target.
        floor = 1e-6 / self.unit**2 + np.abs(slope) / (100 * self.unit)
        self.weights = np.where(usable, np.maximum(curvature, floor), 0.0)
        self.target = eta + np.where(usable, slope / self.weights, 0.0)

    def _update_extras(self, eta: np.ndarray, sd: np.ndarray) -> None:
        """One bounded Newton step on the log of each extra. Averaging over `eta` +- `sd` offsets overfitting."""
        for name, value in self.extras.items():
            below, here, above = (
                np.nansum([self._log_density(eta + side, **{name: value * np.exp(shift)}) for side in (-sd, sd)])
                for shift in (-0.1, 0, 0.1)
            )
            step = 0.1 * (above - below) / 2 / max(2 * here - above - below, 1e-9)
            self.extras[name] = value * np.exp(np.clip(np.nan_to_num(step), -1, 1))
