"""The families of outcomes, with Bambi's names and parameterisations. To add one, add an entry to `FAMILIES`.

An entry serves regressions, the distribution of one column and prediction. It imports no library itself: it is handed
`pymc` or `scipy.stats` when one is needed, so that bad input is refused, and a saved fit predicts, without PyMC.
"""

import numpy as np

from bayescope.models.errors import InputError
from bayescope.models.family import (
    COUNTS,
    FRACTIONS,
    LEVELS,
    POSITIVES,
    REALS,
    WAITS,
    Binary,
    Classes,
    Family,
    OrderedClasses,
    Support,
)
from bayescope.models.formula.syntax import suggestion
from bayescope.models.priors import Prior


def spread(values: np.ndarray) -> float:
    """The sd, or for a constant its size, or for zeros 1: always a usable unit."""
    return float(values.std() if np.ptp(values) else abs(values[0]) or 1.0)


def _noise(y: np.ndarray) -> Prior:
    return Prior("Exponential", (1 / spread(y),))


def _concentration(moment_estimate: float) -> Prior:
    """Predictors only raise a concentration above what the outcomes show alone, so the tail is heavy."""
    return Prior("HalfCauchy", (max(1.0, moment_estimate),))


def _scaled(mu: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.where(mu > 0, mu, np.nan) * y


_OF_REALS = ("identity", "log", "inverse")
_OF_POSITIVES = ("log", "identity", "inverse")
_OF_FRACTIONS = ("logit", "probit", "cloglog")

FAMILIES = {
    family.name: family
    for family in (
        Family(
            "gaussian",
            _OF_REALS,
            REALS,
            lambda pm, mu, sigma: (pm.Normal, {"mu": mu, "sigma": sigma}),
            lambda stats, mu, sigma: stats.norm(mu, sigma),
            {"sigma": _noise},
            moved=np.add,
        ),
        Family(
            "t",
            _OF_REALS,
            REALS,
            lambda pm, mu, sigma, nu: (pm.StudentT, {"nu": nu, "mu": mu, "sigma": sigma}),
            lambda stats, mu, sigma, nu: stats.t(nu, mu, sigma),
            {"sigma": _noise, "nu": lambda y: Prior("Gamma", (2, 0.1))},  # Juárez and Steel (2010)
            moved=np.add,
        ),
        Family(
            "lognormal",
            ("identity",),
            Support(POSITIVES.words, POSITIVES.holds, "real"),
            lambda pm, mu, sigma: (pm.LogNormal, {"mu": mu, "sigma": sigma}),
            lambda stats, mu, sigma: stats.lognorm(sigma, scale=np.exp(mu)),
            {"sigma": lambda y: _noise(np.log(y))},
            mu_name="mu",
            expected=lambda mu, sigma: np.exp(mu + sigma**2 / 2),
            measured=np.log,
            moved=lambda mu, y: np.exp(mu) * y,
        ),
        Family(
            "exponential",
            _OF_POSITIVES,
            WAITS,
            lambda pm, mu: (pm.Exponential, {"scale": mu}),
            lambda stats, mu: stats.expon(scale=mu),
            derived=lambda mu: {"rate": 1 / mu},
            moved=_scaled,
        ),
        Family(
            "gamma",
            _OF_POSITIVES,
            POSITIVES,
            lambda pm, mu, alpha: (pm.Gamma, {"alpha": alpha, "beta": alpha / mu}),
            lambda stats, mu, alpha: stats.gamma(alpha, scale=mu / alpha),
            {"alpha": lambda y: _concentration((y.mean() / spread(y)) ** 2)},
            derived=lambda mu, alpha: {"rate": alpha / mu},
            moved=_scaled,
        ),
        Family(
            "beta",
            (*_OF_FRACTIONS, "identity"),
            FRACTIONS,
            lambda pm, mu, kappa: (pm.Beta, {"alpha": mu * kappa, "beta": (1 - mu) * kappa}),
            lambda stats, mu, kappa: stats.beta(mu * kappa, (1 - mu) * kappa),
            {"kappa": lambda y: _concentration(y.mean() * (1 - y.mean()) / spread(y) ** 2 - 1)},
            derived=lambda mu, kappa: {"alpha": mu * kappa, "beta": (1 - mu) * kappa},
        ),
        Family(
            "poisson",
            ("log", "identity"),
            COUNTS,
            lambda pm, mu: (pm.Poisson, {"mu": mu}),
            lambda stats, mu: stats.poisson(mu),
            mu_name="rate",
        ),
        Family(
            "negativebinomial",
            ("log", "identity"),
            COUNTS,
            lambda pm, mu, alpha: (pm.NegativeBinomial, {"mu": mu, "alpha": alpha}),
            lambda stats, mu, alpha: stats.nbinom(alpha, alpha / (alpha + mu)),
            # No data bound an alpha far above the mean count, so a heavy tail would leave it with no posterior mean.
            {"alpha": lambda y: Prior("Gamma", (0.5, 0.1 / max(1.0, y.mean())))},
        ),
        Binary(
            "bernoulli",
            (*_OF_FRACTIONS, "identity"),
            LEVELS,
            lambda pm, mu: (pm.Bernoulli, {"p": mu}),
            lambda stats, mu: stats.bernoulli(mu),
            mu_name="p",
        ),
        Binary(
            "binomial",
            (*_OF_FRACTIONS, "identity"),
            Support(COUNTS.words, COUNTS.holds, "unit", True),
            lambda pm, mu, n: (pm.Binomial, {"n": n, "p": mu}),
            lambda stats, mu, n: stats.binom(n, mu),
            mu_name="p",
        ),
        Classes("categorical", ("softmax",), LEVELS, mu_name="p"),
        OrderedClasses("cumulative", _OF_FRACTIONS, LEVELS),
    )
}


# What other packages call them, for the error's advice.
_ELSEWHERE = {
    "logistic": "bernoulli",
    "logit": "bernoulli",
    "student": "t",
    "negbin": "negativebinomial",
    "multinomial": "categorical",
    "ordinal": "cumulative",
}


def family_named(name: str) -> Family:
    key = "gaussian" if str(name).lower() == "normal" else str(name).lower()
    if key not in FAMILIES:
        raise InputError(f"There is no family {name!r}. {suggestion(_ELSEWHERE.get(key, key), list(FAMILIES))}")
    return FAMILIES[key]
