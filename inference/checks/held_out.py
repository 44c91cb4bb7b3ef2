"""Prediction quality by estimator: the log loss on rows that were held out, by k-fold cross-validation."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from numbers import Integral

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from bayescope.inference.checks.cache import as_comparison
from bayescope.inference.findings import Finding, FitWarning
from bayescope.inference.predict import seed_for, training_notes
from bayescope.inference.predict_table import Predictor, count_of
from bayescope.inference.results import Comparison, Fit
from bayescope.models.errors import InputError
from bayescope.models.family import LEVELS


def held_out(result: Comparison | Fit, folds: int = 10, seed: int | None = None) -> pd.DataFrame:
    """Refit a table model `folds` times, and score each row by the fit that did not see it.

    The MLE and the MAP predict with their optimum plugged in, and NUTS and ADVI with the posterior predictive.

    Returns:
        By method: `log_loss`, the mean over rows of minus the log probability or density, in nats (for a classifier,
        the cross-entropy), with its standard error `se`; and its `difference` from that of NUTS, or without NUTS from
        the best, with `difference_se`. A method that has no estimate in some fold gets NaN, and `attrs["findings"]`
        says so.
    """
    comparison = as_comparison(result)
    known = comparison.checks.get("held_out")
    if known is not None and known.attrs.get("folds") == folds and seed in (None, known.attrs.get("seed")):
        return known.copy()
    notes = training_notes(comparison, "bs.held_out")
    assert notes.spec is not None
    assert notes.table is not None
    assert notes.rebuild is not None
    table, predictor, methods = notes.table, Predictor(notes.spec), list(comparison)
    if not isinstance(folds, Integral) or not 2 <= folds <= len(table):
        raise InputError(f"folds must be a whole number from 2 to the {len(table):,} rows, but is {folds!r}.")

    from bayescope.inference.comparison import compare

    settings, seed = comparison.settings, seed_for(comparison, seed)
    options = {name: settings[name] for name in ("draws", "advi", "latent") if name in settings}
    rng = np.random.default_rng(seed)
    fold_of = _assign(predictor, table, folds, rng)
    losses = pd.DataFrame(np.nan, range(len(table)), pd.Index(methods, name="method"))
    refits: dict[str, list[tuple[str, str]]] = {method: [] for method in methods}
    for fold in range(folds):
        left_out = fold_of == fold
        with warnings.catch_warnings(action="ignore", category=FitWarning):  # they are gathered as findings below
            model = notes.rebuild(table[~left_out])
            refitted = compare(model, methods, seed=int(rng.integers(2**31)), progress=False, **options)
        for method, fit in refitted.items():
            losses.loc[left_out, method] = _log_loss(predictor, fit, table[left_out], rng)
            refits[method] += [(fit.status, f.message) for f in fit.findings if f.status == fit.status != "ok"][:1]

    scores = _scores(losses)
    findings = tuple(_findings(losses, refits, folds))
    scores.attrs = {"folds": int(folds), "seed": seed, "findings": findings}
    comparison.checks["held_out"] = scores
    return scores.copy()


def _assign(predictor: Predictor, table: pd.DataFrame, folds: int, rng: np.random.Generator) -> np.ndarray:
    """Each row's fold, at random, with the classes of a classifier spread evenly over the folds."""
    model, order = predictor.model, rng.permutation(len(table))
    if model.family.support is LEVELS:
        order = order[np.argsort(model.outcome.values(model.design.scope(table))[order], kind="stable")]
    return np.argsort(order) % folds


def _log_loss(predictor: Predictor, fit: Fit, table: pd.DataFrame, rng: np.random.Generator) -> np.ndarray:
    draws = predictor.plug_in(fit) or predictor.posterior(fit, rng)
    if draws is None:
        return np.full(len(table), np.nan)
    count = count_of(draws)
    pieces = (predictor.rows(table.iloc[chunk]).log_density(draws) for chunk in predictor.chunks(len(table), count))
    # A draw under which a row's mean is out of range, as an identity link allows, gives that row no probability.
    return np.concatenate([np.log(count) - logsumexp(np.where(np.isnan(p), -np.inf, p), axis=1) for p in pieces])


def _scores(losses: pd.DataFrame) -> pd.DataFrame:
    with np.errstate(invalid="ignore"):
        means = losses.mean(skipna=False)
        baseline = "nuts" if np.isfinite(means.get("nuts", np.nan)) else means.fillna(np.inf).idxmin()
        differences = losses.sub(losses[baseline], axis=0)
        return pd.DataFrame(
            {
                "log_loss": means,
                "se": losses.sem(skipna=False),
                "difference": differences.mean(skipna=False),
                "difference_se": differences.sem(skipna=False),
            }
        )


def _findings(losses: pd.DataFrame, refits: dict[str, list[tuple[str, str]]], folds: int) -> Iterator[Finding]:
    for method, troubles in refits.items():
        if absent := [message for status, message in troubles if status != "suspect"]:
            message = (
                f"{method} has no held-out loss, having no estimate in {len(absent)} of {folds} folds. {absent[0]}"
            )
            yield Finding("held_out_no_estimate", (), message, "Compare the other methods.", "undefined")
        elif troubles:
            message = f"The fit by {method} was suspect in {len(troubles)} of {folds} folds. {troubles[0][1]}"
            yield Finding("held_out_suspect", (), message, "Treat its held-out loss as approximate.", "suspect")
        if impossible := int(np.isinf(losses[method]).sum()):
            message = (
                f"{method} gave probability 0 to {impossible:,} of the held-out rows, so its log loss is infinite."
            )
            yield Finding("held_out_impossible", (), message, "Predict with the posterior, which rules nothing out.")
