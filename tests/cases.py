"""Models and helpers that several test files share. Data of any size reuse a structure's compiled code."""

import warnings

import numpy as np
import pymc as pm

import bayescope as bs


def compare(model, *methods, **options):
    """`bs.compare` for tests that read a fit's status themselves."""
    with warnings.catch_warnings(action="ignore", category=bs.FitWarning):
        return bs.compare(model, methods or ("mle", "map", "nuts", "advi"), **{"seed": 1, **options})


def fit(model, method, **options):
    return compare(model, method, **options)[method]


def found(fitted):
    """The parameters that each finding names, by its code."""
    return {finding.code: set(finding.parameters) for finding in fitted.findings}


def estimates(fitted, *labels):
    return fitted.table()["estimate"][list(labels)].to_numpy()


def awkward_design(rows=120, seed=0):
    """An intercept, a calendar year, an income and their product: unscaled and nearly collinear."""
    rng = np.random.default_rng(seed)
    year, income = rng.uniform(1990, 2020, rows), rng.lognormal(10, 0.4, rows)
    x = np.column_stack([np.ones(rows), year, income, year * income])
    return x, x @ [-300, 0.2, 1e-3, -4e-7] + rng.normal(0, 3, rows)


def linear(x, y):
    """Flat priors, so that the posterior is known exactly."""
    with pm.Model() as model:
        pm.Normal("y", pm.math.dot(x, pm.Flat("beta", shape=x.shape[1])), pm.HalfFlat("sigma"), observed=y)
    return model


def logistic(x, y):
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=pm.math.dot(x, pm.Normal("beta", 0, 2.5, shape=x.shape[1])), observed=y)
    return model


def bent_coin(heads, tosses, alpha=2.0, beta=3.0):
    with pm.Model() as model:
        pm.Binomial("heads", n=tosses, p=pm.Beta("p", alpha, beta), observed=heads)
    return model


def grouped(groups=20, each=6, group_sd=1.5, seed=0):
    rng = np.random.default_rng(seed)
    group, x = np.repeat(np.arange(groups), each), rng.normal(size=groups * each)
    return group, x, 3 + 0.8 * x + rng.normal(0, group_sd, groups)[group] + rng.normal(size=len(x))


def varying_intercepts(group, x, y, centred=True):
    count = int(group.max()) + 1
    with pm.Model() as model:
        tau = pm.HalfNormal("tau", 3)
        u = pm.Normal("u", 0, tau, shape=count) if centred else pm.Deterministic("u", tau * pm.Normal("z", shape=count))
        mean = pm.Normal("a", 0, 10) + pm.Normal("b", 0, 10) * x + u[group]
        pm.Normal("y", mean, pm.HalfNormal("sigma", 3), observed=y)
    return model
