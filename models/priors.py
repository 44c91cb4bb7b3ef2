"""Priors as plain data: read from text, shown as text, and chosen by name."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayescope.models.errors import InputError
from bayescope.models.formula.syntax import Node, bound, parse, suggestion
from bayescope.models.formula.values import Scope, columns_in

RANGES = {"real": (-np.inf, np.inf), "positive": (0.0, np.inf), "unit": (0.0, 1.0)}
SHORTHANDS = ("flat", "ridge", "lasso", "horseshoe")

# PyMC's names for each distribution and its arguments, and its support. An argument marked + must be positive.
_DISTRIBUTIONS = {
    "Normal": ("mu +sigma", "real"),
    "StudentT": ("+nu mu +sigma", "real"),
    "Cauchy": ("alpha +beta", "real"),
    "Laplace": ("mu +b", "real"),
    "Logistic": ("mu +s", "real"),
    "Flat": ("", "real"),
    "Uniform": ("lower upper", "real"),
    "HalfNormal": ("+sigma", "positive"),
    "HalfStudentT": ("+nu +sigma", "positive"),
    "HalfCauchy": ("+beta", "positive"),
    "HalfFlat": ("", "positive"),
    "Exponential": ("+lam", "positive"),
    "Gamma": ("+alpha +beta", "positive"),
    "InverseGamma": ("+alpha +beta", "positive"),
    "LogNormal": ("mu +sigma", "positive"),
    "Beta": ("+alpha +beta", "unit"),
    "LKJ": ("+eta", "correlations"),
    "Dirichlet": ("+a", "probabilities"),
}
_HORSESHOE = "+global_scale +slab_scale"


@dataclass(frozen=True)
class Prior:
    """A distribution by its name in PyMC, with its arguments in the order that `arguments` shows."""

    name: str
    values: tuple[float, ...] = ()

    @property
    def arguments(self) -> dict[str, float]:
        names = _HORSESHOE if self.name == "Horseshoe" else _DISTRIBUTIONS[self.name][0]
        return dict(zip(names.replace("+", "").split(), self.values, strict=True))

    @property
    def bounds(self) -> tuple[float, ...]:
        support = "real" if self.name == "Horseshoe" else _DISTRIBUTIONS[self.name][1]
        return self.values if self.name == "Uniform" else RANGES[support]

    @property
    def typical(self) -> float:
        """A value in the bulk of one of the positive priors that families have as defaults."""
        *shape, last = self.values
        return float(np.prod(shape) / last if self.name in ("Exponential", "Gamma") else last)

    def __str__(self) -> str:
        return f"{self.name}({', '.join(f'{name}={value:.6g}' for name, value in self.arguments.items())})"


@dataclass(frozen=True)
class Shorthand:
    """One of `SHORTHANDS`, with its scale for standardised coefficients if the user gave one."""

    name: str
    scale: float | None = None


class PriorChoices:
    """The priors that a user stated. A builder asks for each parameter's, then checks that none was left over."""

    def __init__(self, priors: str | Mapping[str, Any] | None) -> None:
        if not isinstance(priors, str | Mapping | None):
            raise InputError(f"priors must be one of {', '.join(SHORTHANDS)} or a dict by term, but is {priors!r}.")
        self.for_all = isinstance(priors, str)
        given = {"slopes": priors} if isinstance(priors, str) else priors or {}
        self.texts = {str(key): text if isinstance(text, str) else _as_text(text) for key, text in given.items()}
        self.stated = {key: _read(text) for key, text in self.texts.items()}
        self._by_key = {_squeezed(key): key for key in self.stated}
        self._offered: list[str] = []

    def pick(self, keys: list[str], default: Prior, kind: str) -> Prior:
        """The prior stated under the first of `keys` that has one, for a parameter in the range `kind`."""
        chosen = self.pick_for_slope(keys) or default
        if chosen in (Shorthand("flat"), Prior("Flat")):
            flat = {"real": Prior("Flat"), "positive": Prior("HalfFlat"), "unit": Prior("Uniform", (0, 1))}
            return flat.get(kind, Prior(default.name, (1,)))
        if isinstance(chosen, Shorthand):
            raise InputError(f"{chosen.name} is a prior for slopes, not for {keys[0]}. Write one such as {default}.")
        if not _suits(chosen, kind):
            raise InputError(f"{chosen} does not fit the range of {keys[0]}. Write a prior such as {default}.")
        return chosen

    def pick_for_slope(self, keys: list[str]) -> Prior | Shorthand | None:
        self._offered += keys
        typed = (key if key in self.stated else self._by_key.get(_squeezed(key)) for key in keys)
        return next((self.stated[key] for key in typed if key is not None), None)

    def check_all_used(self) -> None:
        offered = set(map(_squeezed, self._offered))
        for key in self.stated:
            if _squeezed(key) not in offered:
                advice = suggestion(key, list(dict.fromkeys(self._offered)))
                raise InputError(f"A prior is given for {key!r}, which the model does not have. {advice}")


def _squeezed(key: str) -> str:
    """A key without what does not change its meaning: spaces, backticks, outer brackets and the order in `a:b`."""
    bare = "".join(key.replace("`", "").split())
    return ":".join(sorted((bare[1:-1] if bare[:1] + bare[-1:] == "()" else bare).split(":")))


def _suits(prior: Prior, kind: str) -> bool:
    support = _DISTRIBUTIONS[prior.name][1]
    if kind not in RANGES or support not in RANGES:
        return support == kind
    return RANGES[kind][0] <= prior.bounds[0] and prior.bounds[1] <= RANGES[kind][1]


def _read(text: str) -> Prior | Shorthand:
    node = parse(text, "prior")
    by_lower_case = {name.lower(): name for name in _DISTRIBUTIONS}
    word = str(node.value).lower() if node.kind in ("name", "call") else text
    if word in SHORTHANDS:
        scale = bound(node, () if word == "flat" else ("scale",), 0).get("scale")
        return Shorthand(word, _number(scale, text, positive=True) if scale else None)
    if word not in by_lower_case:
        advice = suggestion(word, [*SHORTHANDS, *by_lower_case.values()], most=30)
        raise InputError(f"{text!r} is not a prior such as 'Normal(0, 2)'. {advice}")
    marked = _DISTRIBUTIONS[by_lower_case[word]][0].split()
    arguments = bound(node, tuple(name.lstrip("+") for name in marked), len(marked))
    values = tuple(_number(arguments[name.lstrip("+")], text, name.startswith("+")) for name in marked)
    if word == "uniform" and values[0] >= values[1]:
        raise InputError(f"In the prior {text!r}, the lower end must be below the upper.")
    return Prior(by_lower_case[word], values)


def _number(node: Node, text: str, positive: bool) -> float:
    try:
        value = np.nan if columns_in([node]) else float(Scope(pd.DataFrame(index=[0]), {}).numbers(node)[0])
    except InputError:
        value = np.nan
    if not value > (0 if positive else -np.inf):
        raise InputError(f"In the prior {text!r}, {node.source} must be a {'positive ' * positive}number.")
    return value


def _as_text(distribution: Any) -> str:
    """An unnamed PyMC distribution, such as `pm.Normal.dist(0, 2)`, as the text that means the same."""
    node = getattr(distribution, "owner", None)
    name = type(node.op).__name__.removesuffix("RV").replace("InvGamma", "InverseGamma") if node else ""
    name = name.removeprefix("PyMC")
    if node is None or name not in _DISTRIBUTIONS or distribution.ndim or distribution.name:
        raise InputError(f"A prior must be text such as 'Normal(0, 2)', or pm.Normal.dist(0, 2), not {distribution!r}.")
    from pytensor.graph.traversal import ancestors

    parameters = node.op.dist_params(node)
    if any(hasattr(var.owner.op, "dist_params") for var in ancestors(parameters) if var.owner):
        raise InputError(f"The arguments of the {name} prior must be numbers, not distributions.")
    values = [float(parameter.eval(mode="FAST_COMPILE")) for parameter in parameters]
    if name in ("Exponential", "Gamma"):  # PyTensor holds their scale, and PyMC takes the rate
        values[-1] = 1 / values[-1]
    count = len(_DISTRIBUTIONS[name][0].split())  # PyTensor's half distributions have a location first
    return f"{name}({', '.join(map(repr, values[len(values) - count :]))})"
