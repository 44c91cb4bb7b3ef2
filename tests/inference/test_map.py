import numpy as np
import pymc as pm
import pytest
from cases import bent_coin, compare, estimates, fit, found
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import Lasso, Ridge

NOISE = 2.0


def penalised(prior, x, y, location, scale):
    with pm.Model() as model:
        pm.Normal("y", pm.math.dot(x, prior("w", location, scale, shape=x.shape[1])), NOISE, observed=y)
    return model


def sparse_problem(rows, columns, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, columns)) + rng.normal(size=(rows, 1))
    return x, x[:, :3] @ [3, -2, 0.5] + rng.normal(0, NOISE, rows)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(heads=st.integers(0, 30), tails=st.integers(0, 30), alpha=st.floats(1.1, 40), beta=st.floats(1.1, 40))
def test_the_mode_is_on_the_users_scale_with_no_jacobian(heads, tails, alpha, beta):
    row = fit(bent_coin(heads + 2, heads + tails + 4, alpha, beta), "map").table().loc["p"]
    assert row["estimate"] == pytest.approx((heads + alpha + 1) / (heads + tails + alpha + beta + 2), abs=1e-7)
    assert 0 < row["lower"] < row["estimate"] < row["upper"] < 1


def test_a_uniform_prior_gives_the_mle():
    result = compare(bent_coin(3, 14, 1.0, 1.0), "mle", "map")
    assert result.table()["estimate"].to_numpy() == pytest.approx(3 / 14, abs=1e-8)


@pytest.mark.parametrize("heads", [0, 10])
def test_a_density_with_a_pole_has_no_mode(heads):
    assert found(fit(bent_coin(heads, 10, 0.4, 0.4), "map")) == {"unbounded": {"p"}}


def test_a_normal_prior_is_ridge_regression():
    x, y = sparse_problem(30, 50, 0)
    exact = Ridge(alpha=(NOISE / 0.7) ** 2, fit_intercept=False).fit(x, y)
    table = fit(penalised(pm.Normal, x, y, 0, 0.7), "map").table()
    assert table["estimate"].to_numpy() == pytest.approx(exact.coef_, abs=1e-7)
    covariance = np.linalg.inv(x.T @ x / NOISE**2 + np.eye(50) / 0.7**2)
    assert table["sd"].to_numpy() == pytest.approx(np.sqrt(np.diag(covariance)), rel=1e-5)


@pytest.mark.parametrize(("rows", "columns", "location"), [(80, 12, 0.0), (80, 12, 0.3), (25, 60, 0.0)])
def test_a_laplace_prior_is_the_lasso_with_exact_zeros(rows, columns, location):
    x, y = sparse_problem(rows, columns, 1)
    lasso = Lasso(alpha=NOISE**2 / 0.15 / rows, fit_intercept=False, tol=1e-14, max_iter=10**6)
    exact = lasso.fit(x, y - location * x.sum(axis=1)).coef_
    fitted = fit(penalised(pm.Laplace, x, y, location, 0.15), "map")
    table = fitted.table()
    assert fitted.status == "ok"
    assert table["estimate"].to_numpy() == pytest.approx(exact + location, abs=1e-7)
    assert list(table["estimate"] == location) == list(table["sd"].isna()) == list(exact == 0)
    assert found(fitted)["exact_zero"] == set(table.index[exact == 0])


def test_a_start_with_no_gradient_is_left():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("side", 0, 100) ** 2, 0.1, observed=[8.9, 9, 9.1])
    fitted = fit(model, "map")
    assert abs(estimates(fitted, "side")) == pytest.approx(3, abs=1e-5)
    assert "rival_peak" in found(fitted)
