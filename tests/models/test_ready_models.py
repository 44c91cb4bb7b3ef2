"""The distribution of one column against SciPy and conjugate forms, and naive Bayes against scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from cases import compare, estimates, fit
from scipy import stats
from sklearn.naive_bayes import CategoricalNB, GaussianNB

import bayescope as bs

rng = np.random.default_rng(0)
WAITS = rng.gamma(3, 200, 60)


def test_a_gamma_is_known_by_its_shape_and_rate_however_it_is_built():
    shape, _, scale = stats.gamma.fit(WAITS, floc=0)
    for model in bs.models.distribution(WAITS, "gamma"), bs.regression("y ~ 1", pd.DataFrame({"y": WAITS}), "gamma"):
        assert estimates(fit(model, "mle"), "mean", "alpha", "rate") == pytest.approx([WAITS.mean(), shape, 1 / scale])


def test_a_lognormal_has_the_moments_of_the_logs_and_predicts_its_mean():
    ours, logs = fit(bs.models.distribution([*WAITS, None], "lognormal"), "mle"), np.log(WAITS)
    assert estimates(ours, "mu", "sigma") == pytest.approx([logs.mean(), logs.std()])
    assert ours.description.dropped_rows == (60,)
    mean = bs.predict(ours, pd.DataFrame(index=[0]))["estimate"].item()
    assert mean == pytest.approx(np.exp(logs.mean() + logs.var() / 2))


def test_a_stated_prior_gives_the_conjugate_posterior():
    result = compare(bs.models.distribution(["yes"] * 7 + ["no"] * 3, "bernoulli", {"p": "Beta(2, 5)"}))
    assert estimates(result["mle"], "p") == pytest.approx(0.7)
    assert estimates(result["map"], "p") == pytest.approx(8 / 15)
    assert estimates(result["nuts"], "p") == pytest.approx(9 / 17, abs=4 * stats.beta(9, 8).std() / 1000**0.5)


@pytest.mark.parametrize(("values", "family"), [([], "normal"), ([[1, 2]], "normal"), ([1, 2], "binomial")])
def test_what_is_not_one_column_of_a_family_is_refused(values, family):
    with pytest.raises(bs.InputError, match="one column"):
        bs.models.distribution(values, family)


y = np.repeat([0, 1, 2], [30, 20, 25])
TABLE = pd.DataFrame({"y": y, "length": rng.normal(10 + y, 1 + y / 2), "colour": rng.choice(["blue", "red"], 75)})
TABLE.loc[[0, 1, 60], "colour"] = "white"  # never seen in class 1


@pytest.fixture(scope="module")
def classifier():
    return compare(bs.models.naive_bayes("y ~ length + colour", TABLE), "mle", "map", "nuts")


@pytest.mark.filterwarnings("ignore:divide by zero")
def test_naive_bayes_matches_scikit_learn(classifier):
    codes = pd.factorize(TABLE.colour)[0][:, None]
    theirs = GaussianNB(var_smoothing=0).fit(TABLE[["length"]], y).predict_proba(TABLE[["length"]])
    theirs *= CategoricalNB(alpha=0, fit_prior=False).fit(codes, y).predict_proba(codes)
    ours = bs.predict(classifier["mle"], TABLE)["estimate"].to_numpy().reshape(-1, 3)
    assert ours == pytest.approx(theirs / theirs.sum(axis=1, keepdims=True), abs=1e-6)
    assert estimates(classifier["map"], "p_level[colour[white], 1]") == pytest.approx(1 / (20 + 3))


def test_only_the_mle_rules_out_an_unseen_pair(classifier):
    predicted = bs.predict(classifier, {"length": [11], "colour": ["white"]}).xs((0, "1"), level=["row", "class"])
    assert predicted.loc["mle", "estimate"] == 0
    assert predicted.loc["mle", ["lower", "upper"]].isna().all()
    assert predicted.loc["nuts", "lower"] > 0.005


def test_naive_bayes_refuses_an_interaction():
    with pytest.raises(bs.InputError, match="plain sum"):
        bs.models.naive_bayes("y ~ length * colour", TABLE)
