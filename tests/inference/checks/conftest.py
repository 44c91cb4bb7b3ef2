"""Simulated data and the fits of it that several files check."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest

import bayescope as bs


@pytest.fixture(scope="session")
def study():
    """y depends on x and not on z. The rows are named."""
    rng = np.random.default_rng(5)
    table = pd.DataFrame({"x": rng.normal(40, 8, 400), "z": rng.normal(size=400)}, [f"case {i}" for i in range(400)])
    return table.assign(y=3 + 0.2 * table.x + rng.normal(0, 2, 400))


@pytest.fixture(scope="session")
def study_fit(study):
    return bs.compare(bs.regression("y ~ x + z", study), seed=1)


@pytest.fixture(scope="session")
def conjugate():
    """Builds a regression with a noise sd of 2 and normal priors."""

    def build(x, y, centre=0.3, scale=3.0):
        with pm.Model() as model:
            pm.Normal("y", pm.math.dot(x, pm.Normal("beta", centre, scale, shape=x.shape[1])), 2.0, observed=y)
        return model

    return build


@pytest.fixture(scope="session")
def design():
    """Draws a design matrix and outcomes for `conjugate`."""

    def draw(rows, columns=3):
        rng = np.random.default_rng(rows)
        x = rng.normal(size=(rows, columns)) + 0.5
        return x, x @ rng.normal(size=columns) + rng.normal(0, 2, rows)

    return draw
