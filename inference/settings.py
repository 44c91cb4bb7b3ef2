"""The options and the library versions that decide a comparison's result. Importing this does not import PyMC."""

import secrets
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.metadata import version
from numbers import Integral
from typing import Any

from bayescope.inference.findings import listed
from bayescope.inference.results import METHODS
from bayescope.models.errors import InputError

DRAWS = 1000
_MIN_DRAWS = 100
_ADVI_FAMILIES = ("auto", "full_rank", "mean_field")


def checked_settings(
    methods: Sequence[str] = METHODS,
    seed: int | None = None,
    draws: int = DRAWS,
    advi: str = "auto",
    potentials: Mapping[str, str] | None = None,
    latent: Sequence[str] | None = None,
) -> dict[str, Any]:
    """The options of `compare` as plain JSON data, with a new seed if there was none."""
    methods = list(dict.fromkeys([methods] if isinstance(methods, str) else methods))
    if not methods or not set(methods) <= set(METHODS):
        raise InputError(f"methods must be some of {listed(METHODS)}, but is {methods!r}.")
    if advi not in _ADVI_FAMILIES:
        raise InputError(f"advi must be one of {listed(_ADVI_FAMILIES)}, but is {advi!r}.")
    return {
        "methods": methods,
        "seed": whole_number("seed", secrets.randbits(31) if seed is None else seed, 0),
        "draws": whole_number("draws", draws, _MIN_DRAWS),
        "advi": advi,
        "potentials": dict(potentials) if potentials else None,
        "latent": None if latent is None else [latent] if isinstance(latent, str) else list(latent),
    }


def whole_number(name: str, value: object, least: int) -> int:
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number, {least} or more, but is {value!r}.")
    return int(value)


@cache
def library_versions() -> dict[str, str]:
    return {name: version(name) for name in ("bayescope", "pymc", "pytensor", "nutpie", "arviz", "numpy", "scipy")}
