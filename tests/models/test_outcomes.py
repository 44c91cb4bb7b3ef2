"""Outcomes are coded as the result says, and refused where the family cannot have them."""

import subprocess
import sys

import pandas as pd
import pytest

import bayescope as bs
from bayescope.models.table_model import code_table


def outcome(values, family, left="y"):
    coded, table, _ = code_table("regression", f"{left} ~ 1", pd.DataFrame({"y": values}), family)
    return coded.outcome.values(coded.design.scope(table)).tolist(), coded.outcome.codings()[0]


@pytest.mark.parametrize(("no", "yes"), [(0, 1), (1, 2), (False, True), ("no", "yes")])
def test_the_second_of_two_values_is_success(no, yes):
    assert outcome([yes, no], "bernoulli") == ([1, 0], f"Success is y = {yes}.")


def test_success_can_be_chosen_and_need_not_occur():
    assert outcome(list("abc"), "bernoulli", "y['b']") == ([0, 1, 0], "Success is y = b.")
    assert outcome([False, False], "bernoulli") == ([0, 0], "Success is y = True.")
    assert outcome([0, 0], "bernoulli") == ([0, 0], "Success is y = 1.")


@pytest.mark.parametrize(
    "order",
    [[2, 9, 10], ["stage 2", "stage 9", "stage 10"], ["0-9", "10-49", "50-199"], ["1 poor", "2 fair", "3 good"], "ABC"],
)
def test_ordered_classes_follow_their_numbers_or_letters(order):
    assert outcome(list(order)[::-1], "cumulative") == ([2, 1, 0], f"The order of y is {' < '.join(map(str, order))}.")


@pytest.mark.parametrize(
    "order", [["low", "mid", "high"], ["<10k", "10-20k", ">20k"], ["6 months", "1 year", "2 years"]]
)
def test_ordered_words_need_their_order_stated(order):
    for values in (order, pd.Categorical(order)):
        with pytest.raises(bs.InputError, match="does not show their order"):
            outcome(values, "cumulative")
    assert outcome(order, "cumulative", f"C(y, levels={order})")[0] == [0, 1, 2]
    assert outcome(pd.Categorical(order, order), "cumulative")[0] == [0, 1, 2]


@pytest.mark.parametrize(
    ("left", "family", "values", "cause"),
    [
        ("y", "poisson", [1, 2.5], "whole numbers .* 2.5 in row 1"),
        ("y", "negativebinomial", [-1, 2], "-1 in row 0"),
        ("y", "gamma", [1, 0], "above 0"),
        ("y", "beta", [0.5, 1], "strictly between"),
        ("y", "gaussian", ["a", "b"], "must be a number"),
        ("y", "bernoulli", [0, 1, 2], "needs two values"),
        ("y", "binomial", [0, 1], r"p\(successes, trials\)"),
        ("p(y, 3)", "binomial", [0, 4], "exceeds 3 in row 1"),
        ("y", "categorical", ["a", "a"], "2 to 200 classes"),
        ("y", "ordinal", [1, 2], "Did you mean cumulative"),
        ("y", "gaussian", [None, None], "No row has a value"),
        ("y", "gaussian", [], "no rows"),
    ],
)
def test_an_impossible_outcome_is_refused(left, family, values, cause):
    with pytest.raises(bs.InputError, match=cause):
        bs.regression(f"{left} ~ 1", pd.DataFrame({"y": values}), family)


def test_refusals_do_not_wait_for_pymc():
    script = """
import sys, pandas, pytest, bayescope as bs
table = pandas.DataFrame({"x": [1, 2, 3], "y": [0.5, 1, 2]})
for options in {"family": "poisson"}, {"link": "logit"}, {"priors": {"w": "flat"}}, {"formula": "y ~ log(x - 1)"}:
    pytest.raises(bs.InputError, bs.regression, **{"formula": "y ~ x", "data": table} | options)
pytest.raises(bs.InputError, bs.models.naive_bayes, "y ~ x:x + (1 | x)", table)
pytest.raises(bs.InputError, bs.models.distribution, table.y, "poisson")
assert "pymc" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
