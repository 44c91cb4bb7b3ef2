"""Regressions on awkward tables, and group terms against the exact likelihood of a linear mixed model."""

import tracemalloc

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from cases import compare, estimates, fit, found
from pytensor.compile import Mode
from scipy import optimize, stats

import bayescope as bs
from bayescope.inference.density import kernel


def line(rows, columns=2):
    rng = np.random.default_rng(rows)
    table = pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix("x")
    return table.assign(y=table.x0 + rng.normal(size=rows))


@pytest.mark.parametrize("name", ["收入", "dose (mg/kg)", "sigma", "Intercept", "chain", "term", "a`b"])
def test_any_column_name_is_shown_as_typed(name):
    table = line(30)
    ours = fit(bs.regression(f"y ~ `{name.replace('`', '``')}` + x1", table.rename(columns={"x0": name})), "mle")
    assert estimates(ours, f"beta[{name}]") == estimates(fit(bs.regression("y ~ .", table), "mle"), "beta[x0]")


def test_only_used_columns_drop_rows_and_every_method_says_so():
    table = line(30).assign(note=None)
    table.loc[3, "x0"] = table.loc[7, "y"] = np.nan
    result = compare(bs.regression("y ~ x0 + x1", table))
    assert result.description.dropped_rows == (3, 7)
    assert result.description.observations == 28
    assert all("dropped_rows" in found(one) for one in result.values())


def test_a_table_of_another_size_compiles_nothing():
    fit(bs.regression("y ~ .", line(30)), "mle")
    compiled = len(kernel._compiled)
    fit(bs.regression("y ~ .", line(70, columns=4)), "mle")
    assert len(kernel._compiled) == compiled


def grouped(groups, size, sd, seed=0):
    rng = np.random.default_rng(seed)
    g, x = np.repeat(np.arange(groups), size), rng.uniform(0, 9, groups * size)
    effects = sd * rng.multivariate_normal([0, 0], [[1, 0.1], [0.1, 0.06]], groups)[g]
    table = pd.DataFrame({"g": g, "h": np.tile(np.arange(size) % 4, groups), "x": x})
    y = 2 * x + effects[:, 0] + effects[:, 1] * x + rng.normal(size=len(x))
    return table.assign(y=y + sd * rng.normal(size=4)[table.h] + sd / 2 * rng.normal(size=(groups, 4))[g, table.h])


TABLE = grouped(12, 12, 2.0)
SAME_G, SAME_H = (np.equal.outer(TABLE[name].to_numpy(), TABLE[name].to_numpy()) for name in "gh")
X = TABLE.x.to_numpy()
COVARIANCES = {
    "(1 | g) + (1 | h)": lambda g, h: g**2 * SAME_G + h**2 * SAME_H,
    "(1 | g/h)": lambda g, h: g**2 * SAME_G + h**2 * (SAME_G & SAME_H),
    "(x || g)": lambda one, x: SAME_G * (one**2 + x**2 * np.outer(X, X)),
    "(x | g)": lambda one, x, r: SAME_G * (one**2 + x**2 * np.outer(X, X) + r * one * x * np.add.outer(X, X)),
}


@pytest.mark.parametrize("terms", COVARIANCES)
def test_the_mle_maximises_the_exact_likelihood_and_nuts_mixes(terms):
    def loss(values):
        intercept, slope, sigma, *scales = values
        covariance = sigma**2 * np.eye(len(X)) + COVARIANCES[terms](*scales)
        return -stats.multivariate_normal.logpdf(
            TABLE.y, intercept + slope * X, stats.Covariance.from_cholesky(np.linalg.cholesky(covariance))
        )

    result = compare(bs.regression(f"y ~ x + {terms}", TABLE), "mle", "nuts")
    table = result["mle"].table().filter(regex="^(?!effect)", axis=0)
    assert result["mle"].log_likelihood == pytest.approx(-loss(table["estimate"]), abs=1e-6)
    assert np.abs(optimize.approx_fprime(table["estimate"], loss, 1e-6) * table["sd"]).max() < 1e-3
    assert result["nuts"].status == "ok"
    assert result["nuts"].diagnostics["ess_bulk"] > 1000


@pytest.mark.parametrize(("groups", "size", "sd"), [(5, 2, 0.2), (40, 2, 0.3), (8, 200, 10.0)])
def test_one_form_samples_groups_with_little_data_or_much(groups, size, sd):
    ours = fit(bs.regression("y ~ x + (1 | g)", grouped(groups, size, sd)), "nuts")
    assert ours.status == "ok"
    assert ours.diagnostics["ess_bulk"] > 1000


def test_whitening_leaves_the_effects_normal_with_lkj_correlations():
    model = bs.regression("y ~ x + (x + h | g)", TABLE, priors={"corr": "LKJ(2)"})
    sd, corr, effect = pm.draw(
        [model["sd"], model["corr"], model["effect"]], 2000, random_seed=1, mode=Mode("py", None)
    )
    standard = effect.reshape(-1, 3, 12) / sd[..., None]
    for pair, (a, b) in enumerate([(0, 1), (0, 2), (1, 2)]):
        r = corr[:, pair, None]
        assert stats.kstest((r.ravel() + 1) / 2, stats.beta(2.5, 2.5).cdf).pvalue > 0.003
        given = (standard[:, b] - r * standard[:, a]) / np.sqrt(1 - r**2)
        assert stats.kstest(given.ravel(), stats.norm.cdf).pvalue > 0.003


def test_many_groups_need_no_matrix_over_the_groups():
    table = grouped(5_000, 4, 1.0)
    bs.regression("y ~ x + (x | g)", TABLE)  # so that imports are not counted
    tracemalloc.start()
    bs.regression("y ~ x + (x | g)", table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5_000**2  # a byte for each pair of groups
