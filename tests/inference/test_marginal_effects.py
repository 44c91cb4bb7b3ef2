"""Average marginal effects against statsmodels and closed forms."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from cases import compare, estimates, fit
from scipy import special

import bayescope as bs


def simulated(rows):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"x": rng.uniform(1, 5, rows), "d": rng.integers(2, size=rows), "a": rng.choice(list("pqr"), rows)}
    )
    eta = 0.5 * table.x * (1 + table.d) - 2 + (table.a == "q")
    return table.assign(y=rng.normal(eta), won=rng.binomial(1, special.expit(eta)), count=rng.poisson(table.x**2))


TABLE = simulated(300)


def effects(result, method="mle"):
    return bs.marginal_effects(result).xs(method, level="method")


# With more rows than are sampled, the interval's width has that sample's error, about 1 / sqrt(1,000).
@pytest.mark.parametrize(("rows", "error"), [(300, 1e-3), (4_000, 0.03)])
def test_a_logistic_model_matches_statsmodels(rows, error):
    table = simulated(rows)
    theirs = smf.logit("won ~ x + d", table).fit(disp=False).get_margeff(dummy=True)
    ours = effects(fit(bs.regression("won ~ x + d", table, "bernoulli"), "mle"))
    assert ours["estimate"].to_numpy() == pytest.approx(theirs.margeff, rel=1e-6)
    assert (ours["upper"] - ours["lower"]).to_numpy() == pytest.approx(np.ptp(theirs.conf_int(), axis=1), rel=error)


def test_an_effect_goes_through_every_term_that_reads_its_column():
    result = compare(bs.regression("y ~ x * d + log(x) + a", TABLE), "mle", "nuts")
    weights = {"x": 1, "x:d": TABLE.d.mean(), "log(x)": (1 / TABLE.x).mean()}
    ours = effects(result)["estimate"]
    assert ours["x"] == pytest.approx(estimates(result["mle"], *(f"beta[{t}]" for t in weights)) @ [*weights.values()])
    assert ours["d"] == pytest.approx(estimates(result["mle"], "beta[d]", "beta[x:d]") @ [1, TABLE.x.mean()])
    assert ours["a[q vs p]"] == pytest.approx(estimates(result["mle"], "beta[a[q]]").item())
    draws = result["nuts"].idata["posterior"]["beta"].sel(term=list(weights)).values @ [*weights.values()]
    assert effects(result, "nuts").loc["x"].tolist() == pytest.approx(
        [draws.mean(), *np.quantile(draws, [0.025, 0.975])]
    )


def test_an_offset_that_reads_the_column_counts_too():
    ours = fit(bs.regression("count ~ x + d + offset(log(x))", TABLE, "poisson"), "mle")
    mean = bs.predict(ours, TABLE)["estimate"].to_numpy()
    expected = np.mean(mean * (estimates(ours, "beta[x]") + 1 / TABLE.x))
    assert effects(ours).loc["x", "estimate"] == pytest.approx(expected)


def test_effects_on_classes_match_statsmodels():
    table = TABLE.assign(kind=np.digitize(TABLE.y, [0, 1.5]))
    theirs = smf.mnlogit("kind ~ x + d", table).fit(disp=False).get_margeff()
    ours = effects(fit(bs.regression("kind ~ x + d", table, "categorical"), "mle")).loc[["x on 0", "x on 1", "x on 2"]]
    assert ours["estimate"].to_numpy() == pytest.approx(theirs.margeff[0], rel=1e-5)
    assert (ours["upper"] - ours["estimate"]).to_numpy() == pytest.approx(1.96 * theirs.margeff_se[0], rel=1e-3)


def test_a_column_with_steps_is_moved_between_its_quartiles():
    ours = fit(bs.regression("y ~ I(x > 3) + d", TABLE), "mle")
    assert effects(ours).index[0].startswith("x[")
    assert effects(ours)["estimate"].iloc[0] == pytest.approx(estimates(ours, "beta[I(x > 3)[True]]").item())
