"""Predictions against statsmodels and closed forms."""

import tracemalloc

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from cases import compare, estimates, fit
from scipy import special, stats

import bayescope as bs

rng = np.random.default_rng(0)
x, g = rng.uniform(0, 10, 120), np.repeat(np.arange(12), 10)
TABLE = pd.DataFrame({"x": x, "arm": list("ab") * 60, "g": g, "y": rng.normal(1 + 0.5 * x, 2), "n": 20})
TABLE["k"] = rng.binomial(20, special.expit(0.2 * x - 1))
TABLE["grouped"] = TABLE.y + rng.normal(0, 4, 12)[g]
NEW = pd.DataFrame({"x": [-3.0, 5, 14], "arm": list("bab"), "n": [5, 50, 500]}, index=[7, 3, 9])
# A 2.5% quantile of 4,000 draws has a standard error of 0.042 sds, so this is 3.5 of them.
QUANTILE_ERROR = 0.15


@pytest.fixture(scope="module")
def linear():
    return compare(bs.regression("y ~ scale(x) * arm", TABLE, priors={"slopes": "flat", "Intercept": "flat"}))


def by(predicted, method):
    return predicted.xs(method, level="method").to_numpy()


@pytest.mark.parametrize(("kind", "columns"), [("mean", "mean_ci"), ("observation", "obs_ci")])
def test_a_flat_posterior_predicts_as_least_squares_does(linear, kind, columns):
    theirs = smf.ols("y ~ x * arm", TABLE).fit().get_prediction(NEW).summary_frame()
    theirs = theirs[["mean", f"{columns}_lower", f"{columns}_upper"]].to_numpy()
    ours, sd = bs.predict(linear, NEW, kind), (theirs[:, 2:] - theirs[:, :1]) / 2
    assert ours.index.unique("row").tolist() == [7, 3, 9]
    assert by(ours, "mle")[:, 0] == pytest.approx(theirs[:, 0])
    assert (np.abs(by(ours, "nuts") - theirs) < QUANTILE_ERROR * sd).all()


def test_a_row_predicts_the_same_among_any_others(linear):
    alone, among = (bs.predict(linear, rows, "observation") for rows in (NEW[1:2], NEW))
    assert alone.to_numpy() == pytest.approx(among.loc[3].to_numpy())


def test_a_glm_has_the_interval_of_statsmodels_and_counts_its_trials():
    ours = fit(bs.regression("p(k, n) ~ x + arm", TABLE, "binomial"), "mle")
    theirs = smf.glm("k + I(n - k) ~ x + arm", TABLE, family=sm.families.Binomial()).fit().get_prediction(NEW)
    assert by(bs.predict(ours, NEW[["x", "arm"]]), "mle") == pytest.approx(
        np.column_stack([theirs.predicted, theirs.conf_int()]), rel=1e-4
    )
    counts = by(bs.predict(ours, NEW, "observation"), "mle")
    assert counts[:, 0] == pytest.approx(theirs.predicted * NEW.n.to_numpy())
    assert counts[1, 1:] == pytest.approx(stats.binom.interval(0.95, 50, theirs.predicted[1]), abs=1)


def test_classes_get_probabilities():
    table = TABLE.assign(kind=np.array(list("uvw"))[np.digitize(TABLE.y, [2, 5])])
    ours = bs.predict(fit(bs.regression("kind ~ x + arm", table, "categorical"), "mle"), NEW)
    theirs = smf.mnlogit("kind ~ x + arm", table.assign(kind=pd.factorize(table.kind, sort=True)[0])).fit(disp=False)
    assert ours.index[:3].tolist() == [(7, "mle", "u"), (7, "mle", "v"), (7, "mle", "w")]
    assert ours["estimate"].to_numpy() == pytest.approx(theirs.predict(NEW).to_numpy().ravel(), rel=1e-5)


@pytest.mark.parametrize(("fitted", "new"), [(g, ["003", "new"]), (g, [3.0, "new"]), ([f"0{i}" for i in g], [3, 99])])
def test_a_group_is_known_whether_its_code_was_read_as_text_or_as_a_number(fitted, new):
    ours = fit(bs.regression("grouped ~ x + (1 | g)", TABLE.assign(g=fitted)), "mle")
    known, unknown = bs.predict(ours, {"x": 5, "g": new})["estimate"]
    assert known - unknown == pytest.approx(ours.table()["estimate"].filter(regex=r"g\[0?3\]").item())


def test_a_group_in_another_case_is_not_taken_for_a_new_one():
    ours = fit(bs.regression("grouped ~ x + (1 | g)", TABLE.assign(g=[f"S{i}" for i in g])), "mle")
    with pytest.raises(bs.InputError, match="'s3', but 'S3'"):
        bs.predict(ours, {"x": 5, "g": "s3"})


def test_a_new_group_adds_the_spread_between_groups():
    result = compare(bs.regression("grouped ~ x + (1 | g)", TABLE), "mle", "nuts")
    predicted = bs.predict(result, {"x": [5, 5], "g": [3, 99]})
    intercept, slope, effect = estimates(result["mle"], "Intercept", "beta[x]", "effect[Intercept|g[3]]")
    assert by(predicted, "mle")[:, 0] == pytest.approx(intercept + 5 * slope + np.array([effect, 0]))

    draws = result["nuts"].idata["posterior"]
    new = stats.norm((draws["Intercept"] + 5 * draws["beta"][..., 0]).values.ravel(), draws["sd"].values.ravel())
    known, unknown = by(predicted, "nuts")
    assert [new.cdf(end).mean() for end in unknown[1:]] == pytest.approx([0.025, 0.975], abs=0.008)
    assert np.ptp(unknown) > 3 * np.ptp(known)


def test_a_row_with_a_missing_predictor_keeps_its_place(linear):
    predicted = by(bs.predict(linear, NEW.assign(x=[1, None, 2])), "nuts")
    assert np.isnan(predicted).all(axis=1).tolist() == [False, True, False]


def test_many_rows_never_meet_all_the_draws_at_once(linear):
    tracemalloc.start()
    bs.predict(linear["nuts"], pd.concat([TABLE] * 200))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 24_000 * 4_000 * 8 / 8


@pytest.mark.parametrize(
    ("new", "options", "cause"),
    [
        (NEW.assign(arm="c"), {}, "'c' in row 7, which is not one of the model's levels"),
        (NEW[["x"]], {}, "no column 'arm'"),
        (NEW.assign(x=["1", "two", "3"]), {}, "in row 3 it is 'two'"),
        ({"x": [1], "arm": ["a", "b"]}, {}, "equal length"),
        (NEW, {"kind": "median"}, "kind must be"),
        (NEW, {"seed": -1}, "seed must be"),
    ],
)
def test_bad_new_data_is_refused(linear, new, options, cause):
    with pytest.raises(bs.InputError, match=cause):
        bs.predict(linear, new, **options)


def by_hand(centre=lambda x: x):
    with pm.Model() as model:
        line = pm.Flat("a") + pm.Flat("b") * centre(pm.Data("x", x))
        pm.Normal("y", line, 2, observed=TABLE.y)
    return model


@pytest.mark.parametrize("kind", ["mean", "observation"])
def test_a_hand_written_model_predicts_through_its_data(kind):
    model = by_hand()
    ours = bs.predict(compare(model, "mle", "nuts"), NEW[["x"]], kind)
    old, new = sm.add_constant(x), sm.add_constant(NEW.x.to_numpy())
    mean = new @ np.linalg.lstsq(old, TABLE.y)[0]
    sd = 2 * np.sqrt(np.diag(new @ np.linalg.inv(old.T @ old) @ new.T) + (kind == "observation"))
    assert by(ours, "mle")[:, 0] == pytest.approx(mean)
    assert (by(ours, "nuts") - mean[:, None]) / sd[:, None] == pytest.approx(
        np.tile([0, -1.96, 1.96], (3, 1)), abs=QUANTILE_ERROR
    )
    assert model["x"].get_value().tolist() == x.tolist()
    with pytest.raises(bs.InputError, match=r"Name its columns after \['x'\]"):
        bs.predict(fit(model, "mle"), {"z": [1]})


def test_a_hand_written_model_refuses_a_group_that_it_lacks():
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("a", shape=12)[pm.Data("g", g)], 2, observed=TABLE.y)
    ours = fit(model, "mle")
    assert bs.predict(ours, {"g": [11]})["estimate"].item() == pytest.approx(TABLE.y[g == 11].mean())
    for code in (-1, 12):
        with pytest.raises(bs.InputError, match=str(code)):
            bs.predict(ours, {"g": [code]})


def test_a_hand_written_model_that_centres_on_its_rows_is_refused():
    with pytest.raises(bs.InputError, match="depends on more than that row"):
        bs.predict(fit(by_hand(lambda x: x - x.mean()), "mle"), NEW[["x"]])
