"""One timed job of bayescope's or of a peer's, in this process: `python contestants.py JOB [INPUT]`.

A job prepares its input and returns the work to time. The work returns a function that gives its answer, untimed.
The last line printed is JSON: the `seconds`, and the answer's means and sds by estimator.
"""

import json
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import arviz as az
import numpy as np
import problems
import pymc as pm

QUIET = {"progressbar": False, "random_seed": 1}
MANY = 200


def moments(idata, names):
    draws = np.hstack(
        [
            np.concatenate(idata.posterior[n].to_numpy()).reshape(
                idata.posterior.sizes["chain"] * idata.posterior.sizes["draw"], -1
            )
            for n in names
        ]
    )
    return {"mean": draws.mean(axis=0).tolist(), "sd": draws.std(axis=0).tolist()}


def sampled(idata, names):
    ess = az.ess(idata, var_names=names, method="bulk")
    return {"nuts": moments(idata, names), "ess": min(float(ess[name].min()) for name in names)}


def free(model):
    return [rv.name for rv in model.free_RVs]


def answer_of(result, names):
    if bad := [method for method in ("mle", "map", "nuts") if method in result and result[method].status != "ok"]:
        raise SystemExit(f"{bad} not ok: {result}")
    advi = {"advi": moments(result["advi"].idata, names)} if "advi" in result else {}
    return sampled(result["nuts"].idata, names) | advi


def four_by_hand(model, cores=None):
    """The MLE, the MAP, NUTS and ADVI at PyMC's defaults, but with the four chains that bayescope runs."""
    flat = model.copy()
    for rv in list(flat.free_RVs):
        pm.Potential(f"{rv.name}_flat", -pm.logp(rv, rv), model=flat)
    for variant in (flat, model):
        pm.find_MAP(model=variant, progressbar=False)
    return pm.sample(model=model, chains=4, cores=cores, **QUIET), pm.fit(model=model, **QUIET).sample(
        4000, random_seed=1
    )


def by_hand(name):
    model = problems.glm(problems.table(200_000)) if name == "200,000 rows" else problems.MODELS[name]()

    def work():
        nuts, advi = four_by_hand(model)
        return lambda: sampled(nuts, free(model)) | {"advi": moments(advi, free(model))}

    return work


def compare(name, methods=("mle", "map", "nuts", "advi")):
    from bayescope import compare

    model = problems.MODELS[name]()

    def work():
        result = compare(model, methods, seed=1)
        return lambda: answer_of(result, free(model))

    return work


def nuts(name):
    return compare(name, ["nuts"])


def low_rank(name):
    import nutpie

    model = problems.MODELS[name]()

    def work():
        idata = nutpie.sample(
            nutpie.compile_pymc_model(model), chains=4, seed=1, adaptation="low_rank", progress_bar=False
        )
        return lambda: sampled(idata, free(model))

    return work


def formula_case(name):
    if name in problems.MULTILEVEL_FORMULAS:
        text, family, make = problems.MULTILEVEL_FORMULAS[name]
        return text, family, make()
    rows, family = {"200,000 rows": (200_000, "gaussian"), "20,000 rows": (20_000, "bernoulli")}[name]
    data = problems.table(rows, family=family)
    return problems.formula_of(data), family, data


def formula(name):
    from bayescope import compare, regression

    text, family, data = formula_case(name)
    methods = ["nuts"] if "|" in text else ["mle", "map", "nuts", "advi"]
    names = ["Intercept", "beta", *["sigma"] * (name == "200,000 rows")]

    def work():
        result = compare(regression(text, data, family=family), methods, seed=1)
        return lambda: answer_of(result, names) | {"ess": result["nuts"].diagnostics["ess_bulk"]}

    return work


def bambi(name):
    from bambi import Model

    text, family, data = formula_case(name)
    names = ["Intercept", *data.columns.drop(["y", "g"], errors="ignore")]

    def work():
        idata = Model(text, data, family=family).fit(chains=4, **QUIET)
        return lambda: sampled(idata, list(idata.posterior)) | {"nuts": moments(idata, names)}

    return work


def loo(who):
    import bayescope as bs
    from bayescope.inference.checks import loo as _  # noqa: F401 (imports are not timed)

    model = problems.glm(problems.table(10_000))
    result = bs.compare(model, ["nuts"], seed=1)

    def work():
        if who == "bayescope":
            found = bs.loo(result)
        else:
            found = az.loo(pm.compute_log_likelihood(result["nuts"].idata, model=model, progressbar=False))
        return lambda: {"nuts": {"mean": [float(found.elpd)], "sd": [0.1]}}

    return work


def small_regression(seed):
    return problems.glm(problems.table(60 + seed % 40, 3, seed=seed))


def one_by_hand(seed):
    warnings.simplefilter("ignore")
    return moments(four_by_hand(small_regression(seed), cores=1)[0], ["b"])


def many(who):
    from bayescope import fit_many

    def ours():
        table = fit_many(small_regression, {seed: seed for seed in range(MANY)}, seed=1).table()
        rows = table.xs(("b[0]", "nuts"), level=["parameter", "method"])
        return lambda: {"nuts": {"mean": rows["estimate"].tolist(), "sd": rows["sd"].tolist()}}

    def theirs():
        with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
            rows = list(pool.map(one_by_hand, range(int(who))))
        return lambda: {"nuts": {key: [row[key][0] for row in rows] for key in ("mean", "sd")}}

    return ours if who == "bayescope" else theirs


def drawing(who):
    import matplotlib as mpl

    import bayescope as bs
    from bayescope.inference.checks.assessment import assess

    mpl.use("agg")
    model = problems.unscaled()
    result = bs.compare(model, seed=1)
    assess(result)
    idata, report = result["nuts"].idata.copy(), bs.report
    pm.sample_posterior_predictive(idata, model=model, extend_inferencedata=True, **QUIET)
    plots = az.plot_forest, az.plot_dist, az.plot_trace, az.plot_rank, az.plot_energy, az.plot_pair, az.plot_ppc_dist

    def work():
        if who == "bayescope":
            report(result, "report.html")
        else:
            for plot in plots:
                plot(idata, backend="matplotlib").savefig("plot.svg")
        return dict

    return work


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    work = globals()[sys.argv[1]](sys.argv[2])
    began = time.perf_counter()
    answer = work()
    ended = time.time()
    print(json.dumps({"seconds": time.perf_counter() - began, "ended": ended, **answer()}))
