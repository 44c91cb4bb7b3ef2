"""Whether Markov chains can be trusted. The thresholds are those of Vehtari et al. (2021) and Betancourt (2017)."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats

from bayescope.inference.findings import Finding, listed
from bayescope.inference.posterior.mixing import mixing

MAX_R_HAT = 1.01
MIN_ESS = 400
MIN_BFMI = 0.3
# The share of draws that may reach the deepest tree before it is worth a remark.
MAX_SATURATED = 0.01
# The largest Monte Carlo error of an sd, as a share of it. A posterior that has no variance never gets below this.
MAX_SD_ERROR = 0.15
# A tail of Pareto shape 0.5 or more has no variance. The margin allows for the error of its estimate.
MAX_TAIL_INDEX = 0.6

_COLUMNS = ("r_hat", "ess_bulk", "ess_tail", "mcse_mean", "mcse_sd", "tail_index")
_VALUES_AT_ONCE = 100_000
_REPARAMETERISE = "Give weakly determined parameters a more informative prior, or reparameterise the model."


def by_parameter(draws: np.ndarray, labels: pd.Index, cores: int) -> pd.DataFrame:
    """R-hat, bulk and tail ESS and Monte Carlo errors of draws (chain, draw, parameter). Constants get NaN."""
    step = max(1, _VALUES_AT_ONCE // draws[..., 0].size)
    with ThreadPoolExecutor(cores) as pool:
        blocks = pool.map(_checked, (draws[..., first : first + step] for first in range(0, len(labels), step)))
        return pd.DataFrame(np.concatenate(list(blocks)), labels, _COLUMNS)


@np.errstate(all="ignore")
def _checked(draws: np.ndarray) -> np.ndarray:
    draws = np.ascontiguousarray(np.moveaxis(draws, -1, 0))
    mixed, sd = mixing(draws), draws.std(axis=(1, 2), ddof=1)
    standard = (draws - draws.mean(axis=(1, 2), keepdims=True)) / sd[:, None, None]
    error_of_sd = np.sqrt(np.var(standard**2, axis=(1, 2)) / (4 * mixed["ess_bulk"]))
    varies = sd > 1e-14 * np.abs(draws[:, 0, 0])
    # The tail index is only worth its cost where the sd is visibly unsteady.
    tail_index = np.full(len(draws), np.nan)
    for i in np.flatnonzero(varies & (error_of_sd > 0.05)):
        with suppress(ValueError):  # a chain that is stuck leaves no tail to fit, and fails the other checks
            tail_index[i] = array_stats.pareto_khat(standard[i], r_eff=1.0, tail="both")
    columns = mixed | {
        "mcse_mean": sd / np.sqrt(mixed["ess_mean"]),
        "mcse_sd": sd * error_of_sd,
        "tail_index": tail_index,
    }
    return np.where(varies, [columns[name] for name in _COLUMNS], np.nan).T


def overall(table: pd.DataFrame, statistics: Mapping[str, np.ndarray]) -> dict[str, Any]:
    measured = {
        "r_hat": float(table["r_hat"].max()),
        "ess_bulk": float(table["ess_bulk"].min()),
        "ess_tail": float(table["ess_tail"].min()),
    }
    if "diverging" in statistics:
        measured |= {
            "divergences": int(statistics["diverging"].sum()),
            "edge_hits": int(np.sum(statistics.get("hit_edge", 0))),
            "tree_depth": int(statistics["tree_depth"].max()),
            "saturated": float(statistics["reached_max_treedepth"].mean()),
            "bfmi": float(array_stats.bfmi(statistics["energy"]).min()),
        }
    return measured


def findings_of(table: pd.DataFrame, sd: np.ndarray, measured: Mapping[str, Any]) -> Iterator[Finding]:
    def worst(values: pd.Series, limit: float) -> tuple[str, ...]:
        return tuple(values[values > limit].sort_values(ascending=False).index)

    if names := worst(table["r_hat"], MAX_R_HAT):
        message = f"The chains disagree on {listed(names)}: R-hat reaches {measured['r_hat']:.3f}, above {MAX_R_HAT}."
        yield Finding("r_hat", names, message, f"Look for several modes in the trace. {_REPARAMETERISE}", "suspect")
    ess = table[["ess_bulk", "ess_tail"]].min(axis=1)
    if names := worst(-ess, -MIN_ESS):
        message = f"The draws of {listed(names)} are worth as few as {ess.min():.0f} independent ones, under {MIN_ESS}."
        yield Finding("low_ess", names, message, f"Ask for more draws. {_REPARAMETERISE}", "suspect")
    elif names := worst(np.fmax(table["mcse_sd"] / sd / MAX_SD_ERROR, table["tail_index"] / MAX_TAIL_INDEX), 1):
        message = f"The posterior of {listed(names)} has such heavy tails that its sd is unsteady, or infinite."
        advice = "Use the interval, which still holds, or a prior with lighter tails."
        yield Finding("heavy_tails", names, message, advice, "suspect")
    if count := measured.get("divergences"):
        message = (
            f"{count:,} transition{'s' * (count > 1)} diverged, so the chains may have missed part of the posterior."
        )
        advice = f"Look for a funnel in the pair plot. {_REPARAMETERISE}"
        yield Finding("divergences", (), message, advice, "suspect")
    if count := measured.get("edge_hits"):
        message = (
            f"{count:,} trajectories ended where the density is zero, which slows the chains but does not bias them."
        )
        yield Finding("hard_edge", (), message, "A prior with the right bounds, such as a truncated one, avoids this.")
    if measured.get("bfmi", 1) < MIN_BFMI:
        message = f"E-BFMI is {measured['bfmi']:.2f}, under {MIN_BFMI}: the chains explore the tails too slowly."
        yield Finding("low_bfmi", (), message, _REPARAMETERISE, "suspect")
    if measured.get("saturated", 0) > MAX_SATURATED:
        message = f"{measured['saturated']:.0%} of the trajectories were cut short, which costs time but not accuracy."
        yield Finding("tree_depth", (), message, _REPARAMETERISE)
