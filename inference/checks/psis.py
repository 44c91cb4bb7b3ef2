"""Pareto-smoothed importance sampling for many observations at once (Vehtari, Simpson, Gelman, Yao and Gabry, 2024).

It gives the values of ArviZ's `psislw`, which sorts and fits one observation at a time, and raises on a constant one.
"""

from __future__ import annotations

import numpy as np
from scipy.special import softmax

_PRIOR_DRAWS = 10  # the weight of the prior that pulls k towards 0.5


def leave_one_out(log_likelihood: np.ndarray, relative_ess: float) -> np.ndarray:
    """From shape (observations, draws): each observation's elpd, Pareto k and log predictive density in the sample.

    k is NaN where the weights have no tail to fit. Where a draw rules the observation out, elpd is -inf and k is inf.
    """
    draws = log_likelihood.shape[1]
    length = int(3 * np.sqrt(draws / relative_ess)) if draws * relative_ess > 225 else draws // 5
    length = min(length, draws // 2)
    terms = np.array(log_likelihood, dtype=float, order="C")
    if np.isnan(terms.sum()):
        terms[np.isnan(terms)] = -np.inf
    # A weight is 1 / likelihood, so the lowest terms are the tail. They are put in the order of rising weight.
    terms.partition(length, axis=1)
    tail = np.sort(terms[:, :length], axis=1)[:, ::-1]
    lowest, highest = tail[:, -1:], terms.max(axis=1, keepdims=True)
    raw, cutoff = lowest - tail, np.exp(lowest - terms[:, length : length + 1])
    k, scale = _pareto_fit(np.exp(raw) - cutoff)
    quantiles = np.expm1(-k * np.log1p(-(np.arange(length) + 0.5) / length)) / k
    smoothed = np.where(np.isfinite(k), np.minimum(np.log(cutoff + scale * quantiles), 0), raw)

    total = np.exp(lowest - terms[:, length:]).sum(axis=1) + np.exp(smoothed).sum(axis=1)
    # Outside the tail, weight times likelihood is the same for every draw.
    log_weighted = np.logaddexp(np.log(draws - length), np.logaddexp.reduce(smoothed - raw, axis=1))
    elpd = lowest[:, 0] + log_weighted - np.log(total)
    fitted = highest[:, 0] + np.log(np.exp(terms - highest).mean(axis=1))
    impossible = np.isneginf(lowest[:, 0])
    # Weights so uneven that most of the tail underflows cannot be fitted either, and are the worst of all.
    hopeless = impossible | (np.isnan(k[:, 0]) & (raw[:, length // 4] < np.log(np.finfo(float).tiny)))
    return np.stack([np.where(impossible, -np.inf, elpd), np.where(hopeless, np.inf, k[:, 0]), fitted])


def _pareto_fit(excesses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Columns of the shape and the scale of each sorted row, by the posterior mean of Zhang and Stephens (2009)."""
    count = excesses.shape[1]
    points = 30 + int(np.sqrt(count))
    quartile = excesses[:, [int(count / 4 - 0.5)]]
    grid = 1 / excesses[:, -1:] + (1 - np.sqrt(points / (np.arange(points) + 0.5))) / (3 * quartile)
    shapes = np.column_stack([np.log1p(-theta[:, None] * excesses).mean(axis=1) for theta in grid.T])
    theta = np.sum(grid * softmax(count * (np.log(-grid / shapes) - shapes - 1), axis=1), axis=1, keepdims=True)
    shape = np.log1p(-theta * excesses).mean(axis=1, keepdims=True)
    k = np.nan_to_num((count * shape + _PRIOR_DRAWS / 2) / (count + _PRIOR_DRAWS), nan=np.inf, posinf=np.inf)
    return np.where(quartile > excesses[:, :1], k, np.nan), -shape / theta
