"""Where a result keeps its checks, so that each runs once and is saved with it. Importing it does not import PyMC."""

from __future__ import annotations

import copy
import zlib
from importlib import import_module
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from bayescope.inference.checks.records import Skipped
from bayescope.inference.quiet import quietly
from bayescope.inference.results import Comparison, Fit
from bayescope.inference.settings import whole_number
from bayescope.models.errors import InputError

# The module of each check, whose function of the same name takes a comparison and a generator. They import PyMC.
CHECKS = {
    "evidence": "evidence",
    "loo": "loo",
    "prior_predictive": "predictive",
    "posterior_predictive": "predictive",
    "sensitivity": "sensitivity",
    "prior_influence": "influence",
    "prior_curves": "prior_curves",
}
NOT_SAVED = Skipped("This check needs the model, and was not run before the result was saved. Fit the model again.")

_checks_of_fits: WeakKeyDictionary[Fit, dict[str, Any]] = WeakKeyDictionary()


def as_comparison(result: Comparison | Fit) -> Comparison:
    """A comparison as it is, or a single fit as a comparison of one, whose checks last as long as the fit does."""
    if isinstance(result, Comparison):
        return result
    if not isinstance(result, Fit):
        raise InputError(f"Expected the result of compare, fit or load, but got a {type(result).__name__}.")
    return Comparison({result.method: result}, {}, _checks_of_fits.setdefault(result, {}))


def has_model(result: Comparison) -> bool:
    return any(fit.source for fit in result.values())


def attempt(result: Comparison | Fit, name: str, seed: int | None = None, **options: Any) -> Any:
    """A check's record, or `Skipped`. Only a run with the result's own seed and no options is kept."""
    comparison = as_comparison(result)
    own = comparison.settings["seed"]
    seed = whole_number("seed", own if seed is None else seed, 0)
    if not has_model(comparison):
        return NOT_SAVED if options else comparison.checks.get(name, NOT_SAVED)
    kept = comparison.checks if seed == own and not options else {}
    if name not in kept:
        check = getattr(import_module(f"bayescope.inference.checks.{CHECKS[name]}"), name)
        try:
            with quietly():
                kept[name] = check(comparison, np.random.default_rng([seed, zlib.crc32(name.encode())]), **options)
        except InputError as refusal:
            kept[name] = Skipped(str(refusal))
    return kept[name]


def answer(result: Comparison | Fit, name: str, seed: int | None = None, **options: Any) -> Any:
    """A copy of a check's record, or an InputError that says why there is none."""
    record = attempt(result, name, seed, **options)
    if isinstance(record, Skipped):
        raise InputError(record.reason)
    return copy.deepcopy(record)
