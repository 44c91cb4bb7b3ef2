"""R-hat and effective sample sizes (Vehtari et al., 2021), for many parameters at once.

The values are ArviZ's. It takes one parameter at a time, which for a model with groups is longer than sampling takes.
Arrays have shape (parameter, chain, draw).
"""

from __future__ import annotations

import numpy as np
from scipy import fft, special

_TAILS = (0.05, 0.95)


def mixing(draws: np.ndarray) -> dict[str, np.ndarray]:
    """Rank-normalised split R-hat, and the effective sample sizes of the bulk, the tails and the mean."""
    half = draws.shape[2] // 2
    split = np.concatenate([draws[..., :half], draws[..., -half:]], axis=1)
    bulk, folded = _normal_scores(split), _normal_scores(np.abs(split - np.median(split, axis=(1, 2), keepdims=True)))
    tails = [_ess(1.0 * (split <= end)) for end in np.quantile(draws, _TAILS, axis=(1, 2), keepdims=True)]
    return {
        "r_hat": np.fmax(_r_hat(bulk), _r_hat(folded)),
        "ess_bulk": _ess(bulk),
        "ess_tail": np.minimum(*tails),
        "ess_mean": _ess(split),
    }


def _normal_scores(draws: np.ndarray) -> np.ndarray:
    """The normal quantile of each draw's rank. Ties share the mean of their ranks."""
    rows = draws.reshape(len(draws), -1)
    count = rows.shape[1]
    order = (rows.argsort(axis=1) + count * np.arange(len(rows))[:, None]).ravel()
    ordered = rows.ravel()[order]
    new = np.append(True, ordered[1:] != ordered[:-1])
    new[::count] = True
    firsts = np.flatnonzero(new)
    lengths = np.diff(firsts, append=len(order))
    by_doubled_rank = special.ndtri((np.arange(2 * count + 1) / 2 - 3 / 8) / (count + 1 / 4))
    scores = np.empty(len(order))
    scores[order] = np.repeat(by_doubled_rank[2 * (firsts % count) + lengths + 1], lengths)
    return scores.reshape(draws.shape)


def _r_hat(draws: np.ndarray) -> np.ndarray:
    between, within = draws.mean(axis=2).var(axis=1, ddof=1), draws.var(axis=2, ddof=1).mean(axis=1)
    return np.sqrt(between / within + 1 - 1 / draws.shape[2])


def _ess(draws: np.ndarray) -> np.ndarray:
    """From Geyer's initial monotone sequence of sums of adjacent autocorrelations."""
    (_, chains, length), means = draws.shape, draws.mean(axis=2, keepdims=True)
    padded = fft.next_fast_len(2 * length, real=True)
    spectra = fft.rfft(draws - means, padded)
    covariances = fft.irfft((spectra.real**2 + spectra.imag**2).mean(axis=1), padded) / length
    variance = covariances[:, :1] + means.var(axis=1, ddof=1)
    lags = 2 * ((length - 1) // 2)
    correlations = 1 - (covariances[:, :1] * length / (length - 1) - covariances[:, :lags]) / variance
    correlations[:, 0] = 1

    sums = np.minimum.accumulate(correlations[:, ::2] + correlations[:, 1::2], axis=1)[:, :-1]
    following = correlations[np.arange(len(draws)), 2 * np.sum(sums > 0, axis=1)]
    time = -1 + 2 * np.sum(sums, axis=1, where=sums > 0) + np.maximum(following, 0)
    count = chains * length
    return np.where(variance[:, 0] > 0, count / np.maximum(time, 1 / np.log10(count)), count)
