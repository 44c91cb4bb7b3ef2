"""The priors of a regression, in the user's units. The defaults follow rstanarm's, scaled to the data."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayescope.models.errors import InputError
from bayescope.models.families import spread
from bayescope.models.family import LEVELS, Binary, Classes, OrderedClasses
from bayescope.models.formula.design import Block, Grouping, matrix_of
from bayescope.models.formula.terms import term_label
from bayescope.models.formula.values import columns_in
from bayescope.models.priors import Prior, PriorChoices, Shorthand
from bayescope.models.table_model import TableModel

WEAK = 2.5  # prior sd of a standardised coefficient (Gelman, Jakulin, Pittau and Su, 2008)
_COLLINEAR = 1e-11  # a column with a smaller share of its own has only rounding error left
_SLAB = 2.0  # the regularised horseshoe's slab scale, standardised (Piironen and Vehtari, 2017)
_RELEVANT_ODDS = 0.25  # the horseshoe's guess of one relevant predictor to four others, for their equation 3.12


@dataclass(frozen=True)
class RegressionPriors:
    """All the priors of a regression, and the centring that they go with.

    Attributes:
        centres: What is subtracted from each column inside the model: its mean, or 0 with no intercept.
        level: A rough value of the linear predictor, less any offset.
        unit: A rough sd of the linear predictor.
        intercept: Its prior, or that of the thresholds. It holds at the `centres` if `at_centres`, and else at 0.
        gap: The prior of the distance between neighbouring thresholds, when `intercept` is for their average.
        sds, corrs: Those of each group term.
        spiked: Whether the posterior's highest point is an exact fit of the rows, with next to no noise.
    """

    centres: np.ndarray
    level: float
    unit: float
    intercept: Prior | None
    at_centres: bool
    gap: Prior | None
    slopes: dict[str, Prior]
    extras: dict[str, Prior]
    sds: list[dict[str, Prior]]
    corrs: list[Prior]
    spiked: bool

    def in_words(self, model: TableModel) -> dict[str, str]:
        where = " at the predictors' means" if self.at_centres and self.slopes else ""
        words = {}
        if self.gap:
            words["threshold"] = f"{self.intercept} for their average{where}, and {self.gap} for each gap"
        elif self.intercept:
            words[intercept_name(model)] = f"{self.intercept}{where}"
        words |= {f"beta[{name}]": str(prior) for name, prior in self.slopes.items()}
        words |= {name: str(prior) for name, prior in self.extras.items()}
        for grouping, sds, corr in zip(model.design.groupings, self.sds, self.corrs, strict=True):
            words |= {f"sd[{name}]": str(prior) for name, prior in sds.items()}
            words |= {f"corr[{grouping.label}]": str(corr)} if grouping.pairs else {}
        return words


def intercept_name(model: TableModel) -> str:
    return "threshold" if isinstance(model.family, OrderedClasses) else "Intercept"


def choose_priors(model: TableModel, table: pd.DataFrame, x: np.ndarray, choices: PriorChoices) -> RegressionPriors:
    """The stated priors, and defaults for the rest. `x` is the design matrix."""
    design, ordered = model.design, isinstance(model.family, OrderedClasses)
    y = model.outcome.values(design.scope(table))
    level, unit = _level_and_unit(model, table, y)
    # A probability has a natural middle, so its prior is centred there, and only widened to reach a rare outcome.
    on_probability = model.link.log_p is not None or isinstance(model.family, Classes)
    default = Prior("Normal", (0, max(WEAK, abs(level))) if on_probability else (level, WEAK * unit))
    intercept = choices.pick([intercept_name(model)], default, "real") if design.intercept else None
    if ordered and intercept and np.isfinite(intercept.bounds).any():
        raise InputError(f"The prior of the thresholds must have no bounds, unlike {intercept}. Try {default}.")
    at_centres = intercept is default or (intercept == Prior("Flat") and not ordered)
    if intercept is default and choices.for_all and choices.stated["slopes"] == Shorthand("flat"):
        intercept, at_centres = Prior("Flat"), not ordered

    defaults = {name: prior(y) for name, prior in model.family.extras.items()}
    if saturated := bool("sigma" in defaults and design.names and len(design.names) + design.intercept >= len(y)):
        # The columns can fit every row exactly, so only the prior keeps sigma from a funnel at 0.
        defaults["sigma"] = Prior("InverseGamma", (2, defaults["sigma"].typical / 2))
    extras = {name: choices.pick([name], prior, "positive") for name, prior in defaults.items()}
    reserved = {intercept_name(model), *extras, "slopes", *(("sd", "corr") if design.groupings else ())}
    # With no intercept, the columns have to reach the outcome's level as well as its changes.
    reach = unit if design.intercept else float(np.hypot(level, unit))
    centres = np.where(np.ptp(x, axis=0), x.mean(axis=0), x[0]) * design.intercept
    slopes = _slope_priors(design.blocks, x - centres, reach, choices, reserved, tied=not design.intercept)
    sds = [
        _sd_priors(grouping, matrix_of(grouping.blocks, design.scope(table)), unit, choices)
        for grouping in design.groupings
    ]
    uniform = Prior("LKJ", (1,))
    corrs = [
        choices.pick([f"corr[{grouping.label}]", "corr"], uniform, "correlations") if grouping.pairs else uniform
        for grouping in design.groupings
    ]
    choices.check_all_used()
    spiked = saturated and extras["sigma"] is defaults["sigma"]
    gap = Prior("HalfNormal", (2 * WEAK,)) if ordered and at_centres else None
    return RegressionPriors(centres, level, unit, intercept, at_centres, gap, slopes, extras, sds, corrs, spiked)


def _level_and_unit(model: TableModel, table: pd.DataFrame, y: np.ndarray) -> tuple[float, float]:
    family, link, offset = model.family, model.link, model.design.offset(table)
    if isinstance(family, Classes):
        return 0.0, 1.0
    values = family.measured(y).astype(float)
    mean = values.mean()
    if isinstance(family, Binary):
        trials = len(y) if family.support is LEVELS else model.outcome.known(model.design.scope(table))["n"].sum()
        mean = (y.sum() + 0.5) / (trials + 1)
    elif link.name != "identity" and mean <= 0:
        mean = np.abs(values).mean() or 0.5 / len(y)
    if link.name == "identity":
        return (mean - offset.mean(), 0.5 if isinstance(family, Binary) else spread(values - offset))
    if link.name == "inverse":
        return 1 / mean - offset.mean(), spread(values) / mean**2
    if link.name == "log":
        exposure = offset.max() + np.log(np.exp(offset - offset.max()).mean())
        logs = np.log(values[values > 0]) - offset[values > 0]
        return np.log(mean) - exposure, max(1.0, logs.std() if len(logs) else 0.0)
    return link.apply(mean) - offset.mean(), 1.0


def column_sizes(x: np.ndarray) -> np.ndarray:
    """Each column's root mean square, or 1 for a column of zeros."""
    sizes = np.sqrt(np.einsum("ij,ij->j", x, x) / len(x))
    return np.where(sizes > 0, sizes, 1.0)


def _own_sizes(blocks: Sequence[Block], x: np.ndarray, tied: bool) -> np.ndarray:
    """The size of what each column adds to the other terms that read the same data, or to all others if `tied`.

    In `year * group` the coefficient of `group` is its effect in the year 0. It may well be thousands of times the
    outcome's sd, and a prior scaled by the column's own sd would then be a strong one.
    """
    sizes = column_sizes(x)
    owner = np.repeat(np.arange(len(blocks)), [block.width for block in blocks])
    readers = defaultdict(set)
    for position, block in enumerate(blocks):
        for column in columns_in(block.term):
            readers[column].add(position)
    if tied and len(blocks) > 1 and len(x) > x.shape[1]:  # one factorisation serves every column
        factor = np.linalg.qr(x / sizes, mode="r") / np.sqrt(len(x))
        if np.abs(factor.diagonal()).min() > _COLLINEAR:
            return sizes / np.linalg.norm(np.linalg.inv(factor), axis=1)
    kin = [set().union(*(readers[name] for name in columns_in(block.term))) - {i} for i, block in enumerate(blocks)]
    involved = np.flatnonzero([bool(kin[position]) for position in owner])
    factor, owner = np.linalg.qr(x[:, involved] / sizes[involved], mode="r") / np.sqrt(len(x)), owner[involved]
    for position in np.unique(owner):
        own, others = factor[:, owner == position], factor[:, np.isin(owner, list(kin[position]))]
        share = np.linalg.norm(own - others @ np.linalg.lstsq(others, own)[0], axis=0)
        sizes[involved[owner == position]] *= np.where(share > _COLLINEAR, share, 1.0)
    return sizes


def _slope_priors(
    blocks: Sequence[Block], x: np.ndarray, unit: float, choices: PriorChoices, reserved: set[str], tied: bool
) -> dict[str, Prior]:
    rows, count = x.shape
    names = [(name, term_label(block.term)) for block in blocks for name in block.names]
    priors = {}
    for (name, term), size, own_size in zip(names, column_sizes(x), _own_sizes(blocks, x, tied), strict=True):
        keys = [f"beta[{name}]", *(key for key in (name, term) if key not in reserved), f"beta[{term}]", "slopes"]
        chosen, standard = choices.pick_for_slope(keys), unit / size
        if not isinstance(chosen, Shorthand) or chosen.name == "flat":
            priors[name] = choices.pick(keys, Prior("Normal", (0, WEAK * unit / own_size)), "real")
        elif chosen.name == "horseshoe":
            priors[name] = Prior(
                "Horseshoe", ((chosen.scale or _RELEVANT_ODDS / rows**0.5) * standard, _SLAB * standard)
            )
        else:  # by default the slopes together are expected to account for about the outcome's variance
            scale = (chosen.scale or count**-0.5) * standard
            priors[name] = Prior("Normal" if chosen.name == "ridge" else "Laplace", (0, scale))
    return priors


def _sd_priors(grouping: Grouping, z: np.ndarray, unit: float, choices: PriorChoices) -> dict[str, Prior]:
    priors = {}
    for term, name, size in zip(grouping.terms, grouping.names, _own_sizes(grouping.blocks, z, True), strict=True):
        spellings = [name, f"1|{grouping.label}"] if term == "Intercept" else [name]
        keys = [key for spelling in spellings for key in (f"sd[{spelling}]", spelling)]
        priors[name] = choices.pick([*keys, "sd"], Prior("HalfNormal", (WEAK * unit / size,)), "positive")
    return priors
