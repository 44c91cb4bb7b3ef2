"""Where a result keeps its checks, so that each runs once and is saved with it."""

from __future__ import annotations

import zlib
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from bayescope.inference.results import Comparison, Fit
from bayescope.models.errors import InputError

_checks_of_fits: WeakKeyDictionary[Fit, dict[str, Any]] = WeakKeyDictionary()


def as_comparison(result: Comparison | Fit) -> Comparison:
    """A comparison as it is, or a single fit as a comparison of one, whose checks last as long as the fit does."""
    if isinstance(result, Comparison):
        return result
    if not isinstance(result, Fit):
        raise InputError(f"Expected the result of compare, fit or load, but got a {type(result).__name__}.")
    settings = {"methods": [result.method]}
    return Comparison({result.method: result}, settings, {}, {}, _checks_of_fits.setdefault(result, {}))


def generator(result: Comparison, purpose: str, seed: int | None = None) -> np.random.Generator:
    """A stream of its own for each check, from the result's seed unless another is given."""
    seed = result.settings.get("seed", 0) if seed is None else seed
    return np.random.default_rng([seed, zlib.crc32(purpose.encode())])
