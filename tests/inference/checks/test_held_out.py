"""The held-out log loss against leave-one-out in closed form."""

import numpy as np
import pandas as pd
import pytest
from cases import compare, fit
from scipy import stats

import bayescope as bs


def noisy(rows, columns):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix("x")
    return table.assign(y=table.x0 + rng.normal(size=rows))


def test_leaving_out_one_row_gives_the_plug_in_loss_of_least_squares():
    table = noisy(15, 2)
    x, y, losses = np.column_stack([np.ones(15), table[["x0", "x1"]]]), table.y.to_numpy(), []
    for row, others in enumerate(~np.eye(15, dtype=bool)):
        beta, squares, *_ = np.linalg.lstsq(x[others], y[others])
        losses.append(-stats.norm.logpdf(y[row], x[row] @ beta, np.sqrt(squares[0] / 14)))
    ours = bs.held_out(fit(bs.regression("y ~ .", table), "mle"), folds=15).loc["mle"]
    assert ours[["log_loss", "se"]].tolist() == pytest.approx([np.mean(losses), stats.sem(losses)])


def test_the_posterior_wins_on_few_rows_and_ties_on_many():
    few, many = (
        bs.held_out(compare(bs.regression("y ~ .", noisy(rows, 12)), "mle", "nuts"), 5) for rows in (30, 2_000)
    )
    assert few.loc["mle", "difference"] > 2 * few.loc["mle", "difference_se"]
    assert abs(many.loc["mle", "difference"]) < 0.002
    assert many.attrs["findings"] == ()


def test_a_class_that_the_mle_has_not_seen_costs_it_infinity():
    result = compare(bs.models.distribution([1] + [0] * 7, "bernoulli"), "mle", "nuts")
    ours = bs.held_out(result, folds=8)
    assert ours.loc["mle", "log_loss"] == np.inf
    assert [finding.code for finding in ours.attrs["findings"]] == ["held_out_impossible"]
    assert ours.loc["nuts", "log_loss"] == pytest.approx(-(np.log(1 / 9) + 7 * np.log(7 / 9)) / 8, abs=0.015)


def test_a_fold_with_no_estimate_gives_no_number():
    table = noisy(20, 1).assign(site=["rare"] + ["common"] * 19)
    ours = bs.held_out(compare(bs.regression("y ~ x0 + site", table), "mle", "map"), folds=4)
    assert ours["log_loss"].isna().tolist() == [True, False]
    assert [finding.code for finding in ours.attrs["findings"]] == ["held_out_no_estimate"]


@pytest.mark.parametrize("folds", [1, 21, 2.5])
def test_impossible_folds_are_refused(folds):
    with pytest.raises(bs.InputError, match="folds must be"):
        bs.held_out(fit(bs.regression("y ~ .", noisy(20, 2)), "mle"), folds)
