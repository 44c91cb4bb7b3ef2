"""The posterior draws that a check works on."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bayescope.inference.density.model import Density
from bayescope.inference.findings import Finding, listed
from bayescope.inference.posterior.mixing import mixing
from bayescope.inference.results import Comparison, Fit
from bayescope.models.errors import InputError

Values = dict[str, np.ndarray]
"""Variables by name, each with a leading axis of draws."""

_ESS_COLUMNS = 100


class Draws:
    """The draws of the first of `methods` that has any. `check` is the check's name, as a sentence starts with it."""

    def __init__(self, result: Comparison, check: str, methods: Sequence[str] = ("nuts", "advi")) -> None:
        fits = [result[method] for method in methods if method in result]
        fit = next((fit for fit in fits if fit.has_estimates), None)
        if fit is None:
            cause = "it has none for this model" if "nuts" in result else 'it was not run. Add "nuts" to the methods'
            raise InputError(f"{check} needs the draws of NUTS, and {cause}.")
        assert fit.source is not None
        assert fit.source.points is not None
        self.fit, self.density, self.findings = fit, fit.source.density, _doubts(fit, check)
        self.chains, self.points = fit.source.points, fit.source.points.reshape(-1, self.density.size)

    def values(self, chosen: np.ndarray | slice = slice(None)) -> Values:
        """The free variables and the reported ones."""
        posterior = self.fit.idata["posterior"].data_vars
        return {str(name): v.values.reshape(len(self.points), *v.shape[2:])[chosen] for name, v in posterior.items()}

    def relative_ess(self) -> float:
        """The effective share of the draws, averaged over the parameters as ArviZ's `loo` does."""
        if len(self.chains) == 1:
            return 1.0
        columns = [column for v in self.values().values() for column in v.reshape(len(v), -1).T]
        chosen = np.array([columns[i] for i in spaced(len(columns), _ESS_COLUMNS)], dtype=float)
        shares = mixing(chosen.reshape(-1, *self.chains.shape[:2]))["ess_mean"] / len(self.points)
        return float(np.nan_to_num(np.nanmean(shares), nan=1.0))


def density_of(result: Comparison) -> Density:
    return next(fit.source.density for fit in result.values() if fit.source)


def role_doubts(density: Density, check: str) -> tuple[Finding, ...]:
    """For a check that tells the prior from the likelihood."""
    if not (names := tuple(potential.name for potential in density.roles.unassigned)):
        return ()
    message = f"{check} took the Potential {listed(names)} for a prior, but it may be part of the likelihood."
    advice = f"Say which, with potentials={{{names[0]!r}: 'prior'}} or potentials={{{names[0]!r}: 'likelihood'}}."
    return (Finding("potential_role", names, message, advice, "suspect"),)


def spaced(total: int, count: float) -> np.ndarray:
    """At most `count` of the positions below `total`, evenly spread."""
    kept = int(min(total, count))
    return np.arange(kept) * total // max(kept, 1)


def _doubts(fit: Fit, check: str) -> tuple[Finding, ...]:
    if fit.method != "nuts":
        message = f"{check} rests on the approximate posterior of {fit.method.upper()}, as there are no draws of NUTS."
        return (Finding("approximate_draws", (), message, 'Add "nuts" to the methods.', "suspect"),)
    if fit.status != "ok":
        message = f"{check} rests on draws that failed their own checks."
        return (Finding("suspect_draws", (), message, "See the findings of NUTS.", "suspect"),)
    return ()
