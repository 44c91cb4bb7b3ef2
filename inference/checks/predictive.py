"""Predictive checks: do data simulated from the prior, or from the posterior, look like the data?"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayescope.inference.checks import panels
from bayescope.inference.checks.draws import Draws, Values, density_of, spaced
from bayescope.inference.checks.observations import Observed
from bayescope.inference.checks.priors import PriorDraws
from bayescope.inference.checks.records import Panel, Predictive
from bayescope.inference.checks.simulation import Conditionals
from bayescope.inference.findings import Finding, listed
from bayescope.inference.results import Comparison
from bayescope.models.errors import InputError
from bayescope.models.table_model import TableModel

DATA_SETS, MAX_VALUES, MAX_OUTCOMES = 500, 5_000, 12
_FEW_OBSERVATIONS, _MAX_CALIBRATED, _PROBABILITY_DRAWS = 12, 6, 200
_SURPRISING = 0.01  # a two-sided p-value, shared among the outcomes
_CLASS_OPS = ("Bernoulli", "Categorical", "Softmax", "Cumulative")


@dataclass(frozen=True)
class _Outcome:
    """A variable or one of its columns: some of its flat positions, their values and the simulations of those."""

    variable: Observed
    title: str
    cells: np.ndarray
    y: np.ndarray
    simulated: np.ndarray


def prior_predictive(result: Comparison, rng: np.random.Generator) -> Predictive:
    model = Conditionals(density_of(result))
    prior = PriorDraws(model, DATA_SETS, rng)
    if objection := prior.objection():
        raise InputError(f"No data can be simulated from the prior: {objection}.")
    return _check(model, prior.values, rng, (), posterior=False)


def posterior_predictive(result: Comparison, rng: np.random.Generator) -> Predictive:
    draws = Draws(result, "The predictive check", ("nuts", "advi", "map", "mle"))
    values = draws.values(spaced(len(draws.points), DATA_SETS))
    return _check(Conditionals(draws.density), values, rng, draws.findings, posterior=True)


def _check(
    model: Conditionals, values: Values, rng: np.random.Generator, doubts: tuple[Finding, ...], posterior: bool
) -> Predictive:
    density = model.density
    if not density.roles.observed:
        raise InputError("A predictive check needs an observed variable, and the model has none.")
    # A draw of the prior may be too wild to learn the graph's shapes from.
    example = values if posterior else density.values(np.nan_to_num(density.start)[None] + 0.01)
    variables = [Observed(model, rv, example) for rv in density.roles.observed[:MAX_OUTCOMES]]
    outcomes: list[_Outcome] = []
    for variable in variables:
        try:
            outcomes += _outcomes(variable, values, rng)
        except NotImplementedError:
            message = f"No values of {variable.name!r} can be simulated, as its distribution has no usable sampler."
            doubts += (Finding("no_sampler", (), message, "Give a CustomDist its random= or dist= function."),)
    if not (outcomes := outcomes[:MAX_OUTCOMES]):
        raise InputError(f"{doubts[-1].message} {doubts[-1].advice}")
    pictures, tables = [], {}
    for outcome in outcomes:
        own, statistics = _compared(outcome, values if posterior else None)
        pictures += own
        if not posterior:  # it is measured from the fitted means, which a prior does not have
            statistics.pop("dispersion", None)
        numbers = np.column_stack(list(statistics.values()))
        table = panels.band(numbers, pd.Index(list(statistics), name="statistic"))
        above, below = (numbers[1:] >= numbers[0]).mean(axis=0), (numbers[1:] <= numbers[0]).mean(axis=0)
        # Miscalibration is a distance, so only a large one is a misfit.
        below[table.index.str.startswith("miscalibration")] = 1
        tables[outcome.title] = table.assign(p_value=np.minimum(1, 2 * np.minimum(above, below)))
    statistics = pd.concat(tables, names=["outcome"])
    asked, made = len(next(iter(values.values()))), min(len(outcome.simulated) for outcome in outcomes)
    findings = (*doubts, *_findings(statistics, 1 - made / asked, posterior))
    return Predictive(tuple(pictures), statistics, made, max(len(outcome.y) for outcome in outcomes), findings)


def _outcomes(variable: Observed, values: Values, rng: np.random.Generator) -> Iterator[_Outcome]:
    """A matrix with few columns is an outcome per column. Simulations that overflow are left out."""
    assert variable.values is not None
    observed = np.atleast_1d(variable.values)
    width = observed[0].size
    columns = width if observed.ndim == 2 and width <= MAX_OUTCOMES < len(observed) else 1
    chosen = np.sort(rng.permutation(observed.size // columns)[:MAX_VALUES])
    cells = chosen[:, None] * columns + np.arange(columns)
    simulated = variable.simulate(values, cells.ravel(), rng).astype(float).reshape(-1, *cells.shape)
    coded = _coded(variable)
    title = coded.outcome.node.label if coded else variable.name
    for column, label in enumerate(variable.axis(1, columns)):
        y = observed.ravel()[cells[:, column]].astype(float)
        if (present := ~np.isnan(y)).any():
            own = simulated[:, present, column]
            if len(own := own[(np.abs(own) < 1e100).all(axis=1)]) < 2:
                raise InputError(f"The simulations of {title!r} overflow, so the priors are far too wide.")
            name = f"{title}[{label}]" if columns > 1 else title
            yield _Outcome(variable, name, cells[present, column], y[present], own)


def _coded(variable: Observed) -> TableModel | None:
    """The model of a table, if this is its outcome."""
    spec = variable.model.density.notes.spec
    return TableModel.from_spec(spec) if spec and variable.name == "y" else None


def _compared(outcome: _Outcome, posterior: Values | None) -> tuple[list[Panel], panels.Statistics]:
    variable, arguments = outcome.variable, (outcome.title, outcome.y, outcome.simulated)
    if any(word in type(variable.outcome.owner.op).__name__ for word in _CLASS_OPS):
        return _by_class(outcome, posterior)
    if len(outcome.y) <= _FEW_OBSERVATIONS:
        assert variable.values is not None
        panel, statistics = panels.intervals(*arguments, variable.labels(outcome.cells, variable.values.shape))
    else:
        panel, statistics = (panels.density if variable.outcome.dtype.startswith("float") else panels.counts)(
            *arguments
        )
    return [panel], statistics


def _by_class(outcome: _Outcome, posterior: Values | None) -> tuple[list[Panel], panels.Statistics]:
    sets, coded = np.vstack([outcome.y, outcome.simulated]), _coded(outcome.variable)
    names = (coded and coded.outcome.classes) or tuple(map(str, range(max(2, int(sets.max()) + 1))))
    if coded and coded.outcome.category and (success := coded.outcome.success):
        names = (*(level for level in coded.outcome.category.levels if level != success), success)
        names = names if len(names) == 2 else (f"not {success}", success)
    panel, statistics = panels.classes(outcome.title, outcome.y, outcome.simulated, names)
    pictures = [panel]
    if posterior is not None and len(outcome.y) > _FEW_OBSERVATIONS:
        few = {name: values[spaced(len(values), _PROBABILITY_DRAWS)] for name, values in posterior.items()}
        commonest = np.argsort(-panel.table["observed"].to_numpy(), kind="stable")[:_MAX_CALIBRATED]
        for value in sorted(commonest) if len(names) > 2 else [1]:
            probability = np.exp(outcome.variable.log_likelihood(few, value)(outcome.cells)).mean(axis=0)
            if found := panels.calibration(f"{outcome.title} = {names[value]}", sets == value, probability):
                pictures.append(found[0])
                statistics[f"miscalibration of {names[value]}"] = found[1]
    return pictures, statistics


def _findings(statistics: pd.DataFrame, overflowed: float, posterior: bool) -> Iterator[Finding]:
    limit = _SURPRISING / len(statistics.index.unique("outcome"))
    if not posterior:  # a prior should reach the data's level and spread, but may be wider and of another shape
        names = statistics.index.get_level_values("statistic")
        narrow = (names == "sd") & (statistics["observed"] > statistics["median"])
        statistics = statistics[narrow | names.str.match("value|mean|share of (?!zeros)")]
    for title, rows in statistics[statistics["p_value"] < limit].groupby("outcome", sort=False):
        details = listed(
            [
                f"its {name} is {row['observed']:.4g} (simulated: {row['lower']:.4g} to {row['upper']:.4g})"
                for (_, name), row in rows.iterrows()
            ]
        )
        if posterior:
            message = f"The fitted model does not reproduce {title}: {details}."
            advice = "Try another family, a transformed outcome, or further terms."
            yield Finding("predictive_misfit", (), message, advice, "suspect")
        else:
            message = f"The priors all but rule out data like {title}: {details}."
            yield Finding("prior_excludes_data", (), message, "Check the priors' units, or widen them.", "suspect")
    if overflowed:
        source = "posterior" if posterior else "prior"
        message = f"{overflowed:.1%} of the data sets simulated from the {source} overflowed, and are left out."
        yield Finding("simulations_overflow", (), message, "Narrow the priors to values that are possible.")
