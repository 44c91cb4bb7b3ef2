"""The results that the report's tests share. All data are simulated."""

import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from report_reading import NAMES, Html

import bayescope as bs

EXAMPLES = Path(__file__).parents[2] / "examples"


def fitted(model, **options):
    return bs.compare(model, seed=1, progress=False, **options)


def logistic(formula="dizzy ~ arm + age + baseline", **options):
    return fitted(bs.regression(formula, EXAMPLES / "trial.csv", family="bernoulli"), **options)


def separated():
    table = pd.read_csv(EXAMPLES / "trial.csv").head(40)
    table["dizzy"] = table["age"] > table["age"].median()
    table.loc[3, "baseline"] = np.nan
    return fitted(bs.regression("dizzy ~ arm + age + baseline", table, family="bernoulli"))


def lasso():
    rng = np.random.default_rng(1)
    table = pd.DataFrame(rng.normal(size=(60, 8)), columns=list("abcdefgh"))
    table["y"] = 2 * table["a"] - table["b"] + 2 * rng.normal(size=60)
    return fitted(bs.regression("y ~ .", table, priors="lasso"))


def odd_names():
    rng = np.random.default_rng(1)
    x = rng.normal(size=(50, len(NAMES)))
    with pm.Model(coords={"name": NAMES}) as model:
        slopes, sigma = pm.Normal("系数", 0, 1, dims="name"), pm.HalfNormal("=<b>$x$_$", 1)
        pm.Normal("结果<u>", x @ slopes, sigma, observed=x[:, 0] + rng.normal(size=50))
    return fitted(model)


def thousand():
    with pm.Model() as model:
        theta = pm.Normal("theta", 0, 1, shape=1000)
        pm.Normal("y", theta, 1, observed=np.random.default_rng(1).normal(size=(2, 1000)))
    return fitted(model, methods=["mle", "map", "advi"], draws=250)


def many():
    def build(heads):
        if heads is None:
            raise OSError("cannot open '/home/a researcher/private/tosses.csv'")
        return bs.models.coin(heads, 10)

    with ThreadPoolExecutor(1) as executor:
        datasets = {NAMES[0]: 7, NAMES[1]: 0, NAMES[2]: 4, "lost": None}
        return bs.fit_many(build, datasets, executor=executor, seed=1, progress=False)


def calibration():
    with ThreadPoolExecutor(1) as executor:
        options = {"simulations": 20, "methods": ["map", "nuts"], "seed": 1, "progress": False}
        return bs.calibrate(bs.models.coin(7, 10), executor=executor, **options)


BUILDERS = {
    "coin": lambda: fitted(bs.models.coin(7, 10)),
    "logistic": logistic,
    "multilevel": lambda: fitted(bs.regression("score ~ hours + (1 | school)", EXAMPLES / "schools.csv")),
    "lasso": lasso,
    "separated": separated,
    "odd_names": odd_names,
    "thousand": thousand,
    "single": lambda: bs.fit(bs.models.coin(7, 10), "mle", seed=1, progress=False),
    "ranking": lambda: bs.rank({NAMES[0]: built("logistic"), NAMES[1]: logistic("dizzy ~ arm + age")}),
    "many": many,
    "calibration": calibration,
}


@cache
def built(name):
    with warnings.catch_warnings(action="ignore", category=bs.FitWarning):
        return BUILDERS[name]()


@pytest.fixture(scope="session")
def result():
    """Gives a shared result by its name."""
    return built


@pytest.fixture(scope="session")
def page(tmp_path_factory):
    """Gives the report of a shared result by its name."""
    folder = tmp_path_factory.mktemp("reports")
    return cache(lambda name: Html(bs.report(built(name), folder / f"{name}.html")))


@pytest.fixture(params=BUILDERS)
def each_page(request, page):
    return page(request.param)


@pytest.fixture
def page_of(tmp_path):
    """Gives the report of any result."""
    return lambda result: Html(bs.report(result, tmp_path / "report.html"))
