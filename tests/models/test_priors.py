"""Priors are in the user's units, and none of them moves the MLE."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from cases import compare, estimates, fit
from pytensor.compile import Mode
from scipy import stats
from sklearn.linear_model import Lasso, LinearRegression, Ridge

import bayescope as bs
from bayescope.models.notes import notes_of

rng = np.random.default_rng(0)
X = rng.normal(size=(80, 5)) * [1, 10, 1, 0.1, 1] + [0, 500, 0, 0, 3]
TABLE = pd.DataFrame(X, columns=list("abcde")).assign(y=X @ [3, 0.1, 0, 0, 0] + rng.normal(size=80))
SLOPES = [f"beta[{name}]" for name in "abcde"]
UNPENALISED = LinearRegression().fit(X, TABLE.y).coef_


def stated(priors, formula="y ~ .", table=TABLE):
    return notes_of(bs.regression(formula, table, priors=priors)).priors


def test_defaults_scale_with_the_data():
    assert stated(None)["beta[b]"] == f"Normal(mu=0, sigma={2.5 * TABLE.y.std() / TABLE.b.std():.6g})"
    plain, rescaled = (
        fit(
            bs.regression(
                "y ~ .",
                TABLE.assign(b=TABLE.b * unit),
            ),
            "map",
        )
        for unit in (1, 1e6)
    )
    assert estimates(rescaled, *SLOPES) * [1, 1e6, 1, 1, 1] == pytest.approx(estimates(plain, *SLOPES), rel=1e-6)


def test_defaults_stay_weak_for_an_interaction_far_from_zero():
    result = compare(
        bs.regression("y ~ a * b", TABLE.assign(y=TABLE.y + 0.2 * TABLE.a * (TABLE.b - 500))), "mle", "map"
    )
    assert result.agreement()["shift_from_mle"].abs().max() < 0.1


def test_stated_priors_give_the_conjugate_mode_in_the_users_units():
    priors = {"Intercept": "Normal(5, 2)", "a": pm.Normal.dist(1, 0.1), "b": "Normal(mu=0, sigma=1/100)"}
    *ours, sigma = fit(bs.regression("y ~ a + b", TABLE, priors=priors), "map").table()["estimate"]
    design, precision = np.column_stack([np.ones(80), X[:, :2]]), np.diag(np.array([2, 0.1, 0.01]) ** -2)
    mode = np.linalg.solve(
        design.T @ design / sigma**2 + precision, design.T @ TABLE.y / sigma**2 + precision @ [5, 1, 0]
    )
    assert ours == pytest.approx(mode, rel=1e-6)


def test_ridge_is_scikit_learns_on_standardised_columns():
    result = compare(bs.regression("y ~ .", TABLE, priors="ridge(0.05)"), "mle", "map")
    penalty = (estimates(result["map"], "sigma")[0] / (0.05 * TABLE.y.std(ddof=0))) ** 2
    theirs = Ridge(penalty).fit(X / X.std(axis=0), TABLE.y).coef_ / X.std(axis=0)
    assert estimates(result["map"], *SLOPES) == pytest.approx(theirs, rel=1e-6)
    assert estimates(result["mle"], *SLOPES) == pytest.approx(UNPENALISED, rel=1e-6)


def test_the_lasso_is_scikit_learns_with_exact_zeros():
    result = compare(bs.regression("y ~ .", TABLE, priors="lasso(0.015)"), "mle", "map")
    penalty = estimates(result["map"], "sigma")[0] ** 2 / (0.015 * TABLE.y.std(ddof=0)) / len(TABLE)
    theirs = Lasso(penalty, tol=1e-14).fit(X / X.std(axis=0), TABLE.y).coef_ / X.std(axis=0)
    assert (theirs == 0).sum() >= 2
    assert estimates(result["map"], *SLOPES) == pytest.approx(theirs, rel=1e-6, abs=0)
    assert estimates(result["mle"], *SLOPES) == pytest.approx(UNPENALISED, rel=1e-6)
    effects = bs.marginal_effects(result).xs("map", level="method")
    assert effects["lower"].isna().tolist() == (theirs == 0).tolist()


def test_the_horseshoe_shrinks_noise_keeps_signal_and_samples_at_once():
    result = compare(bs.regression("y ~ .", TABLE, priors="horseshoe"), "mle", "map", "nuts")
    assert estimates(result["mle"], *SLOPES) == pytest.approx(UNPENALISED, rel=1e-6)
    assert result["map"].status == "undefined"
    assert (result["nuts"].status, result["nuts"].diagnostics["attempts"]) == ("ok", 1)
    ours, errors = estimates(result["nuts"], *SLOPES), result["mle"].table()["sd"][SLOPES].to_numpy()
    assert (np.abs(ours - UNPENALISED) < 0.5 * errors)[:2].all()  # a slope z errors from 0 loses about 2 / z of one
    assert (ours / UNPENALISED < 0.8)[2:].all()


def test_whitening_leaves_the_horseshoe_prior_as_published():
    model = bs.regression("y ~ a + b", TABLE, priors="horseshoe(0.5)")
    ours = pm.draw(model["beta"], 1500, random_seed=1, mode=Mode("py", None))[:, 0] * TABLE.a.std() / TABLE.y.std()
    own = np.random.default_rng(1)
    scale, slab = 0.5 * np.abs(own.standard_cauchy((2, 50_000))).prod(axis=0), 2**2 * 2 / own.gamma(2, size=50_000)
    assert stats.ks_2samp(ours, own.normal(0, scale * np.sqrt(slab / (slab + scale**2)))).pvalue > 0.01


def test_an_exact_fit_is_not_offered_as_the_map_unless_sigma_is_held():
    notes = notes_of(bs.regression("y ~ .", TABLE[:5], priors="lasso"))
    assert "fit every row exactly" in notes.no_map
    assert notes.priors["sigma"].startswith("InverseGamma")
    assert not notes_of(bs.regression("y ~ .", TABLE[:5], priors={"sigma": "LogNormal(0, 0.01)"})).no_map


@pytest.mark.parametrize(
    ("key", "prior", "label", "words"),
    [
        ("g", "Laplace(0, 2)", "beta[g[v]]", "Laplace(mu=0, b=2)"),
        ("g[v]", "flat", "beta[g[v]]", "Flat()"),
        ("g : a", "StudentT(3, 0, 1)", "beta[a:g[v]]", "StudentT(nu=3, mu=0, sigma=1)"),
        ("sigma", pm.Gamma.dist(2, 4), "sigma", "Gamma(alpha=2, beta=4)"),
        ("sigma", pm.HalfNormal.dist(3), "sigma", "HalfNormal(sigma=3)"),
        ("(1 | h)", "Exponential(2)", "sd[Intercept|h]", "Exponential(lam=2)"),
        ("corr", "LKJ(2)", "corr[h]", "LKJ(eta=2)"),
    ],
)
def test_a_prior_is_found_by_its_term(key, prior, label, words):
    table = TABLE.assign(g=list("uv") * 40, h=np.arange(80) // 10)
    assert stated({key: prior}, "y ~ a * g + (a | h)", table)[label] == words


@pytest.mark.parametrize(
    ("priors", "cause"),
    [
        ({"aa": "Normal(0, 1)"}, "Did you mean a"),
        ({"a": "Normal(0, -1)"}, "-1 must be a positive number"),
        ({"a": "Normal(0, b)"}, "b must be a positive number"),
        ({"a": "Normal(1)"}, r"Write Normal\(mu, sigma\)"),
        ({"sigma": "Normal(0, 1)"}, "does not fit the range"),
        ({"sigma": "lasso"}, "prior for slopes"),
        ({"a": 3}, "must be text"),
        ("laso", "Did you mean lasso"),
    ],
)
def test_a_bad_prior_is_refused(priors, cause):
    with pytest.raises(bs.InputError, match=cause):
        stated(priors)
