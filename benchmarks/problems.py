"""The benchmark's inputs. All are simulated from fixed seeds, and the models are written as people write them."""

import numpy as np
import pandas as pd
import pymc as pm
from scipy.special import expit


def table(rows, columns=10, family="gaussian", seed=0, correlation=0.0):
    rng = np.random.default_rng(seed)
    x = np.sqrt(1 - correlation) * rng.normal(size=(rows, columns)) + np.sqrt(correlation) * rng.normal(size=(rows, 1))
    eta = 0.3 + x @ rng.normal(0, columns**-0.5, columns)
    outcome = {
        "gaussian": lambda: eta + rng.normal(size=rows),
        "bernoulli": lambda: rng.binomial(1, expit(eta)),
        "poisson": lambda: rng.poisson(np.exp(eta / 2 + 1)),
    }[family]()
    return pd.DataFrame(x, columns=[f"x{i}" for i in range(columns)]).assign(y=outcome)


def formula_of(data):
    return "y ~ " + " + ".join(data.columns.drop("y"))


def groups(count, each, slope_sd=0.0, family="gaussian", seed=0):
    rng = np.random.default_rng(seed)
    g, x = np.repeat(np.arange(count), each), rng.uniform(0, 4, count * each)
    eta = rng.normal(-1, 1, count)[g] + rng.normal(0.5, slope_sd, count)[g] * x
    y = eta + rng.normal(0, 0.8, len(g)) if family == "gaussian" else rng.binomial(1, expit(eta))
    return pd.DataFrame({"g": g, "x": x, "y": y})


def glm(data, family="gaussian", prior_sd=10):
    x, y = data.drop(columns="y").to_numpy(), data["y"].to_numpy()
    with pm.Model() as model:
        eta = pm.Normal("a", 0, 10 * prior_sd) + pm.math.dot(x, pm.Normal("b", 0, prior_sd, shape=x.shape[1]))
        if family == "gaussian":
            pm.Normal("y", eta, pm.HalfNormal("sigma", prior_sd), observed=y)
        elif family == "bernoulli":
            pm.Bernoulli("y", logit_p=eta, observed=y)
        else:
            pm.Poisson("y", pm.math.exp(eta), observed=y)
    return model


def unscaled():
    rng = np.random.default_rng(0)
    score, finished = rng.normal(100, 15, 450), rng.binomial(1, 0.8, 450)
    data = pd.DataFrame({"score": score, "finished": finished, "both": score * finished})
    return glm(data.assign(y=data.to_numpy() @ [0.9, 40, -0.4] + rng.normal(0, 18, 450)), prior_sd=50)


def multilevel():
    data = groups(60, 10)
    with pm.Model() as model:
        u = pm.HalfNormal("tau", 2) * pm.Normal("z", shape=60)
        mean = pm.Normal("a", 0, 10) + pm.Normal("b", 0, 10) * data["x"].to_numpy() + u[data["g"].to_numpy()]
        pm.Normal("y", mean, pm.HalfNormal("sigma", 2), observed=data["y"])
    return model


def nonlinear():
    rng = np.random.default_rng(0)
    days = rng.uniform(0, 60, 200)
    y = 320 * expit((days - 25) / 7) + rng.normal(0, 15, 200)
    with pm.Model() as model:
        top, middle, width = pm.HalfNormal("top", 500), pm.Normal("middle", 30, 20), pm.HalfNormal("width", 20)
        pm.Normal("y", top / (1 + pm.math.exp((middle - days) / width)), pm.HalfNormal("sigma", 50), observed=y)
    return model


MODELS = {
    "small": lambda: glm(table(100, 3)),
    "unscaled": unscaled,
    "correlated": lambda: glm(table(2000, 20, correlation=0.95)),
    "logistic": lambda: glm(table(3000, 5, "bernoulli"), "bernoulli"),
    "poisson": lambda: glm(table(1000, 6, "poisson"), "poisson"),
    "multilevel": multilevel,
    "nonlinear": nonlinear,
    "tall": lambda: glm(table(20_000, 10)),
    "wide": lambda: glm(table(1500, 300)),
}
SMALL_AND_MEDIUM = list(MODELS)[:7]

MULTILEVEL_FORMULAS = {
    "intercepts": ("y ~ x + (1 | g)", "gaussian", lambda: groups(80, 12)),
    "slopes": ("y ~ x + (x | g)", "gaussian", lambda: groups(20, 10, slope_sd=0.4)),
    "binary": ("y ~ x + (1 | g)", "bernoulli", lambda: groups(60, 15, family="bernoulli")),
}
