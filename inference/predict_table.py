"""What a table model says about rows, from its spec and its parameters alone, with no PyMC and no training data."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayescope.inference.results import Fit
from bayescope.models.classifiers import Features
from bayescope.models.family import OrderedClasses
from bayescope.models.formula.design import matrix_of, predictor_columns
from bayescope.models.formula.values import columns_in
from bayescope.models.links import NUMPY
from bayescope.models.table_model import TableModel

CHUNK_VALUES = 2_000_000  # of rows x draws x classes that are held at once: 16 MB an array

Draws = dict[str, np.ndarray]
"""Each variable's values, with a first axis of draws."""


def count_of(draws: Draws | None) -> int:
    return len(next(iter(draws.values()))) if draws else 0


class Predictor:
    """A table model. Its results have shape (rows, draws), with a last axis of classes for class probabilities."""

    def __init__(self, spec: Mapping[str, Any]) -> None:
        self.model = TableModel.from_spec(spec)
        self.classes = self.model.outcome.classes
        self.columns = predictor_columns(self.model.design.formula)

    def plug_in(self, fit: Fit) -> Draws | None:
        """The optimum as one draw, in which a new group has no effect. None if the fit has no optimum."""
        return self._draws(fit, "estimate", None)

    def posterior(self, fit: Fit, rng: np.random.Generator) -> Draws | None:
        """The fit's draws, each with effects for a new group. None if it has none."""
        return self._draws(fit, "posterior", rng)

    def with_noise(self, draws: Draws, rng: np.random.Generator) -> Draws:
        """`draws`, with the noise of a new outcome if one value per draw can serve every row.

        Evenly spaced quantiles in random order leave far less Monte Carlo error in an interval than random values do.
        """
        family, count = self.model.family, count_of(draws)
        if family.moved is None:
            return draws
        shares = (rng.permutation(count) + 0.5) / count
        return draws | {"noise": family.standard(shares, {name: draws[name] for name in family.extras})}

    def chunks(self, rows: int, draws: int) -> Iterator[slice]:
        step = max(1, CHUNK_VALUES // max(draws * max(1, len(self.classes)), len(self.model.design.names)))
        return (slice(start, start + step) for start in range(0, rows, step))

    def rows(self, table: pd.DataFrame) -> Rows:
        """Code `table` once, for any number of sets of draws."""
        return Rows(self.model, table)

    def _draws(self, fit: Fit, group: str, rng: np.random.Generator | None) -> Draws | None:
        if not fit.has_estimates or group not in fit.idata.children:
            return None
        variables = fit.idata[group].data_vars.items()
        draws = {str(name): v.values.reshape(-1, *v.shape[2:]) for name, v in variables if "whitened" not in str(name)}
        return draws | (_effects_by_group(self.model, draws, rng) if self.model.design.groupings else {})


class Rows:
    """Some coded rows. `linear` gives their linear predictor under a set of draws."""

    def __init__(self, model: TableModel, table: pd.DataFrame) -> None:
        self.model, self.scope, self.linear = model, model.design.scope(table), _linear(model, table)

    def mean(self, draws: Draws, eta: np.ndarray | None = None) -> np.ndarray:
        """The outcome's mean, which for a binomial outcome is the probability of success. `eta` replaces `linear`."""
        with np.errstate(all="ignore"):
            eta = self.linear(draws) if eta is None else eta
            return self.model.family.mean(eta, self.model.link, self._extras(draws))

    def with_column(self, column: str, values: Any) -> Callable[[Draws, np.ndarray], np.ndarray]:
        """From draws and their `linear`, what that would be with other values in one column.

        Where only slopes read the column, only their terms are coded again, so the cost does not grow with the others.
        """
        model, design, table = self.model, self.model.design, self.scope.table
        if model.spec["kind"] != "regression" or column in design.beyond_slopes:
            linear = _linear(model, assigned(table, column, values))
            return lambda draws, eta: linear(draws)
        blocks, positions = design.readers[column]
        changed = assigned(table[columns_in(node for block in blocks for node in block.term)], column, values)
        step = matrix_of(blocks, design.scope(changed)) - matrix_of(blocks, self.scope)
        return lambda draws, eta: eta + _as_linear(model, _times_slopes(step, draws["beta"][:, positions]))

    def trials(self) -> np.ndarray | float:
        return self._known().get("n", 1.0)

    def outcomes(self, draws: Draws, rng: np.random.Generator) -> np.ndarray:
        """A new outcome for each of the draws `with_noise`, and NaN where its mean is outside the family's range."""
        family, link = self.model.family, self.model.link
        with np.errstate(all="ignore"):
            if family.moved:
                return family.moved(link.inverse(NUMPY, self.linear(draws)), draws["noise"])
            return family.draw(self.linear(draws), link, self._extras(draws) | self._known(), rng)

    def log_density(self, draws: Draws) -> np.ndarray:
        """That of the rows' own outcomes."""
        y, extras = self.model.outcome.values(self.scope)[:, None], self._extras(draws) | self._known()
        with np.errstate(all="ignore"):
            return self.model.family.log_density(y, self.linear(draws), self.model.link, extras)

    def _extras(self, draws: Draws) -> dict[str, Any]:
        family = self.model.family
        names = ["threshold"] if isinstance(family, OrderedClasses) else family.extras
        return {name: draws[name] for name in names} | ({"n": 1} if self.model.outcome.trials else {})

    def _known(self) -> dict[str, np.ndarray]:
        return {name: values[:, None] for name, values in self.model.outcome.known(self.scope).items()}


def assigned(table: pd.DataFrame, column: str, values: Any) -> pd.DataFrame:
    """`table.assign`, for any name."""
    changed = table.copy(deep=False)
    changed[column] = values
    return changed


def _linear(model: TableModel, table: pd.DataFrame) -> Callable[[Draws], np.ndarray]:
    kinds = {"regression": _regression, "naive_bayes": _naive_bayes, "distribution": _distribution}
    return kinds[model.spec["kind"]](model, table)


def _times_slopes(x: np.ndarray, beta: np.ndarray) -> np.ndarray:
    """Shape (rows, draws, linear predictors)."""
    return np.tensordot(x, np.atleast_3d(beta), (1, 1))


def _as_linear(model: TableModel, eta: np.ndarray) -> np.ndarray:
    """With the reference class's logit of 0, or with no axis of classes."""
    return np.pad(eta, ((0, 0), (0, 0), (1, 0))) if model.logit_classes else eta[..., 0]


def _regression(model: TableModel, table: pd.DataFrame) -> Callable[[Draws], np.ndarray]:
    design, scope = model.design, model.design.scope(table)
    x, offset = design.slopes(table), design.offset(table)
    groups = [(matrix_of(g.blocks, scope), np.minimum(g.index(scope), len(g.cells))) for g in design.groupings]
    width = max(1, len(model.logit_classes))

    def linear(draws: Draws) -> np.ndarray:
        eta = _times_slopes(x, draws["beta"]) if design.names else np.zeros((len(x), count_of(draws), width))
        eta += np.reshape(draws.get("Intercept", 0.0), (-1, width if "Intercept" in draws else 1))
        if design.formula.offsets:
            eta += offset[:, None, None]
        for position, (z, index) in enumerate(groups):
            for term, effects in enumerate(draws[f"effects {position}"].transpose(2, 3, 0, 1)):
                eta += z[:, term, None, None] * effects[index]
        return _as_linear(model, eta)

    return linear


def _effects_by_group(model: TableModel, draws: Draws, rng: np.random.Generator | None) -> Draws:
    """Each group term's effects, shape (draws, classes, terms, groups + 1). The last group is a new one."""
    count, width, found = len(draws["effect"]), max(1, len(model.logit_classes)), {}
    effect, sd, corr = (draws.get(name, np.empty((count, 0))) for name in ("effect", "sd", "corr"))
    effect, sd, corr = (values.reshape(count, width, values.shape[1] // width) for values in (effect, sd, corr))
    for position, grouping in enumerate(model.design.groupings):
        terms, groups = len(grouping.terms), len(grouping.cells)
        own, effect = np.split(effect, [terms * groups], axis=-1)
        own_sd, sd = np.split(sd, [terms], axis=-1)
        own_corr, corr = np.split(corr, [len(grouping.pairs)], axis=-1)
        by_group = np.zeros((terms, groups + 1, count, width)).transpose(2, 3, 0, 1)  # rows look up whole groups
        by_group[..., :-1] = own.reshape(count, width, terms, groups)
        if rng is not None:
            matrix = np.tile(np.eye(terms), (count, width, 1, 1))
            for pair, (above, below) in enumerate(grouping.pairs):
                matrix[..., below, above] = np.nan_to_num(own_corr[..., pair])
            values, vectors = np.linalg.eigh(matrix)  # unlike Cholesky's, this root exists at a correlation of 1
            noise = np.sqrt(values.clip(0)) * rng.standard_normal(values.shape)
            by_group[..., -1] = own_sd * (vectors @ noise[..., None])[..., 0]
        found[f"effects {position}"] = by_group
    return found


def _naive_bayes(model: TableModel, table: pd.DataFrame) -> Callable[[Draws], np.ndarray]:
    features = Features(model.design)
    x, codes = features.read(table)
    starts = np.cumsum([0, *(len(category.levels) for category in features.categories)])

    @np.errstate(divide="ignore", invalid="ignore")  # the MLE of a probability may be 0
    def log_joint(draws: Draws) -> np.ndarray:
        total = np.tile(np.log(draws["p"]), (len(table), 1, 1))
        for feature, values in enumerate(x.T):
            mean, sigma = draws["mean"][:, feature], draws["sigma"][:, feature]
            total -= np.log(sigma) + 0.5 * ((values[:, None, None] - mean) / sigma) ** 2
        for start, stop, levels in zip(starts, starts[1:], codes, strict=False):
            total += np.log(draws["p_level"][:, start:stop]).transpose(1, 0, 2)[levels]
        return total

    return log_joint


def _distribution(model: TableModel, table: pd.DataFrame) -> Callable[[Draws], np.ndarray]:
    @np.errstate(divide="ignore")
    def linear(draws: Draws) -> np.ndarray:
        eta = model.link.apply(draws[model.family.mu_name])
        return np.broadcast_to(eta, (len(table), *eta.shape))

    return linear
