"""Naive Bayes: the generative classifier to set beside logistic regression."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayescope.models.errors import InputError
from bayescope.models.families import FAMILIES, spread
from bayescope.models.formula.design import Design, matrix_of, names_of
from bayescope.models.formula.factors import Category
from bayescope.models.notes import attach_notes, notes_of
from bayescope.models.priors import Prior
from bayescope.models.regression_priors import WEAK
from bayescope.models.table_model import Data, TableModel, call_text, code_table
from bayescope.models.tables import read_table

if TYPE_CHECKING:
    import pymc as pm

_SMOOTHING = Prior("Dirichlet", (2,))  # its mode is Laplace's rule of adding one to each count


class Features:
    """The features of a naive Bayes model: the numeric ones, and the categories from the fewest levels to the most."""

    def __init__(self, design: Design) -> None:
        self.design = design
        factors = [block.factors[0][0] for block in design.blocks]
        self.categories = sorted((f for f in factors if isinstance(f, Category)), key=lambda f: len(f.levels))
        self.numeric = [block for block, f in zip(design.blocks, factors, strict=True) if not isinstance(f, Category)]

    def read(self, table: pd.DataFrame) -> tuple[np.ndarray, list[np.ndarray]]:
        """The numeric features, shape (rows, features), and each category's level in each row."""
        scope = self.design.scope(table)
        return matrix_of(self.numeric, scope), [category.codes(scope) for category in self.categories]


def naive_bayes(formula: str, data: Data, encoding: str | None = None) -> pm.Model:
    """A model of the class and, independently within each class, of each feature.

    A numeric feature is normal, with a `mean` and a `sigma` for each class. A feature with levels has their
    probabilities, `p_level`, for each class. The classes themselves have the probabilities `p`.

    Args:
        formula: The class and its features, such as "species ~ length + colour" or "species ~ .".
        data: A DataFrame, or the path of a table.
        encoding: That of a text file, if not UTF-8.
    """
    coded, table, dropped = code_table("naive_bayes", formula, read_table(data, encoding=encoding), "categorical")
    parsed = coded.design.formula
    if parsed.groups or parsed.offsets or not coded.design.blocks or max(map(len, parsed.terms)) > 1:
        raise InputError(
            f"Naive Bayes takes a plain sum of features, as in 'y ~ a + b', but the formula is {formula!r}."
        )
    features = Features(coded.design)
    columns = dict(zip(names_of(features.numeric), features.read(table)[0].T, strict=True))
    means = {name: Prior("Normal", (x.mean(), WEAK * spread(x))) for name, x in columns.items()}
    sigmas = {name: FAMILIES["gaussian"].extras["sigma"](x) for name, x in columns.items()}
    model = _build(coded, means, sigmas, table)
    call = call_text("bs.models.naive_bayes", formula, data, encoding=encoding)
    return attach_notes(model, replace(notes_of(model), call=call, dropped_rows=dropped))


def _build(coded: TableModel, means: dict[str, Prior], sigmas: dict[str, Prior], table: pd.DataFrame) -> pm.Model:
    import pymc as pm
    import pytensor.tensor as pt

    from bayescope.models.prior_variables import free_vector

    features, classes = Features(coded.design), coded.outcome.classes
    y, (x, codes) = coded.outcome.values(coded.design.scope(table)), features.read(table)
    weight = float(_SMOOTHING.values[0])
    with pm.Model(coords={"category": classes}) as model:
        pm.Categorical("y", pm.Dirichlet("p", np.full(len(classes), weight), dims="category"), observed=y)
        if means:
            mean = free_vector("mean", means, ("feature", "category"))
            sigma = free_vector("sigma", sigmas, ("feature", "category"))
            pm.Normal("x", mean.T[y], sigma.T[y], observed=x)
        pieces = []
        # Features with as many levels share a variable, so that the graph does not grow with their number.
        for size in dict.fromkeys(len(category.levels) for category in features.categories):
            alike = [c for c, category in zip(codes, features.categories, strict=True) if len(category.levels) == size]
            p = pm.Dirichlet(f"p_of_{size}_levels", np.full((len(classes), len(alike), size), weight))
            pm.Categorical(f"x_of_{size}_levels", p[y], observed=np.column_stack(alike))
            pieces.append(p.reshape((len(classes), -1)).T)
        if pieces:
            model.add_coord("feature_level", [name for c in features.categories for name in c.names(full=True)])
            pm.Deterministic("p_level", pt.concatenate(pieces), dims=("feature_level", "category"))
    priors = {"p": _SMOOTHING, **{f"mean[{name}]": prior for name, prior in means.items()}}
    priors |= {f"sigma[{name}]": prior for name, prior in sigmas.items()} | ({"p_level": _SMOOTHING} if pieces else {})
    notes = coded.notes(
        table,
        title=f"{coded.spec['formula']} (naive Bayes)",
        reported=tuple(name for name in ("p", "mean", "sigma", "p_level") if name in model.named_vars),
        priors={name: str(prior) for name, prior in priors.items()},
        codings=(),
        rebuild=partial(_build, coded, means, sigmas),
    )
    return attach_notes(model, notes)
