"""Every check of a result at once, as a report shows them. For a loaded result, nothing here imports PyMC."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from bayescope.inference.checks.cache import CHECKS, NOT_SAVED, as_comparison, attempt, has_model
from bayescope.inference.checks.records import Assessment, Skipped
from bayescope.inference.results import Comparison, Fit
from bayescope.models.errors import InputError


def assess(result: Comparison | Fit) -> Assessment:
    """Run each check that has not been run, and keep it in the result. One that cannot be computed is `Skipped`."""
    comparison = as_comparison(result)
    records = {name: _guarded(partial(attempt, comparison, name)) for name in CHECKS}
    if has_model(comparison):
        comparison.checks.update(records)
    effects = None if comparison.description.spec is None else _guarded(partial(_marginal_effects, comparison))
    return Assessment(**records, marginal_effects=effects, held_out=comparison.checks.get("held_out"))


def _marginal_effects(comparison: Comparison) -> Any:
    if not has_model(comparison):
        return comparison.checks.get("marginal_effects", NOT_SAVED)
    from bayescope.inference.marginal_effects import marginal_effects

    return marginal_effects(comparison)


def _guarded(check: Callable[[], Any]) -> Any:
    try:
        return check()
    except InputError as refusal:
        return Skipped(str(refusal))
    except Exception as error:  # no fault in a check may cost the user the fit that is being saved or reported
        return Skipped(f"The check stopped with {type(error).__name__}: {str(error).partition('\n')[0]}")
