import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

from bayescope.inference.findings import Finding
from bayescope.inference.results import METHODS, Comparison, Description, Fit, Variable
from bayescope.reports.verdict import verdict

SYMMETRIC, RIGHT_TAIL = np.linspace(-1, 1, 400), np.random.default_rng(1).exponential(size=400)


def made(estimates, draws=SYMMETRIC, sds=None, **findings):
    """A comparison of one parameter `a`, from each method's estimate. An sd is 1 unless given."""
    variable = Variable("a", "parameter", "Normal(0, 1)", (), (), ("a",))
    description = Description("A model", None, (variable,), 1, "", {}, (), (), None)
    idata = xr.DataTree.from_dict({"posterior": xr.Dataset({"a": (("chain", "draw"), draws[None])})})
    fits = {}
    for method, estimate in zip(METHODS, estimates, strict=False):
        sd = (sds or {}).get(method, 1.0)
        row = {"estimate": estimate, "sd": sd, "lower": estimate - 2 * sd, "upper": estimate + 2 * sd}
        fits[method] = Fit(method, description, pd.DataFrame(row, ["a"]), findings.get(method, ()), idata)
    return Comparison(fits, {})


def doubt(code, status="suspect"):
    return (Finding(code, ("a",), "Something was found.", "Do something.", status),)


def points(result):
    return {point.heading: point.text for point in verdict(result).points}


def test_the_prior_pulls_the_coin(result):
    assert verdict(result("coin")).headline == "The methods differ on p, because the prior pulls."
    assert (
        "from 0.700 (MLE) to 0.558 (MAP), a distance of 1.7 posterior sd" in points(result("coin"))["The prior pulls"]
    )
    assert points(result("coin"))["Where they agree"].startswith("MAP, NUTS and ADVI are within")


def test_the_methods_agree_on_a_regression_with_enough_rows(result):
    assert verdict(result("logistic")).headline == "All four methods agree."
    assert list(points(result("logistic"))) == ["Where they agree"]


def test_separation_leaves_no_mle(result):
    assert verdict(result("separated")).headline.startswith("There is no MLE.")
    assert "rest on the prior" in points(result("separated"))["There is no MLE"]
    assert "The prior pulls" not in points(result("separated"))


def test_a_lasso_is_said_to_pull(result):
    assert "beta[a] from" in points(result("lasso"))["The prior pulls"]


@pytest.mark.parametrize(("code", "heading"), [("exact_zero", "is sparse"), ("boundary", "is on a boundary")])
def test_a_map_that_is_held_in_place_is_not_called_skew(code, heading):
    found = points(made([0, 0, 0.6, 0.6], RIGHT_TAIL, map=doubt(code, "ok")))
    assert list(found) == [f"The MAP {heading}", "Where they agree"]


def test_group_effects_are_left_out_of_the_verdict(result):
    effects = [one for one in result("multilevel").description.variables if len(one.labels) > 10]
    assert effects
    assert not any(label in text for text in points(result("multilevel")).values() for label in effects[0].labels)


@pytest.mark.parametrize(
    ("shift", "draws", "heading"),
    [
        (0.6, RIGHT_TAIL, "The posterior is skewed"),
        (-0.6, -RIGHT_TAIL, "The posterior is skewed"),
        (-0.6, RIGHT_TAIL, "The peak is not the mean"),
        (0.6, SYMMETRIC, "The peak is not the mean"),
    ],
)
def test_skew_is_blamed_only_if_the_tail_is_on_the_means_side(shift, draws, heading):
    found = points(made([0, 0, shift, shift], draws))
    assert list(found) == [heading, "Where they agree"]
    assert f"0.60 sd {'above' if shift > 0 else 'below'} the MAP" in found[heading]


@pytest.mark.parametrize(
    ("estimate", "sd", "fault"), [(0, 0.5, "too narrow"), (0, 2, "too wide"), (1, 1, "off centre")]
)
def test_advis_fault_is_named(estimate, sd, fault):
    result = made([0, 0, 0, estimate], sds={"advi": sd}, advi=doubt("advi_disagrees"))
    assert f"ADVI is {fault}" in points(result)
    assert "ADVI is suspect" in verdict(result).headline


def test_a_prior_that_only_narrows_is_not_called_agreement():
    result = made([0, 0, 0, 0], sds={"mle": 2})
    assert "50% of the MLE" in points(result)["The prior narrows"]
    assert "agree" not in verdict(result).headline
    assert not any("hardly matters" in step for step in verdict(result).steps)


def test_a_peak_that_is_too_sharp_is_pointed_out():
    assert "60% of the posterior" in points(made([0, 0, 0, 0], sds={"mle": 0.6, "map": 0.6}))["The MAP is too certain"]


def test_estimates_with_no_sd_are_not_compared():
    assert verdict(made([0, 1], sds={"mle": np.nan, "map": np.nan})).headline == "Both methods passed their checks."


def test_an_infinite_estimate_is_shown_as_one():
    assert "to ∞ (MLE)" in points(made([np.inf, 0, 0, 0], mle=doubt("infinite_boundary")))["They differ"]


def test_a_suspect_fit_explains_nothing_and_is_not_recommended():
    result = made([0, 0, 3, 0], RIGHT_TAIL, nuts=doubt("r_hat"))
    assert "No cause is given, since NUTS" in points(result)["They differ"]
    assert "Report the NUTS" not in " ".join(verdict(result).steps)


def test_a_failed_check_reaches_the_verdict_and_a_remark_does_not():
    result = made([0, 0, 0, 0])
    assert verdict(result, doubt("predictive_misfit")).headline.endswith("The model misses part of the data.")
    assert verdict(result, doubt("a_new_check")).points[-1].text == "Something was found."
    assert verdict(result, doubt("remark", "ok")) == verdict(result)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.floats(-0.5, 0.5), min_size=4, max_size=4), st.floats(1e-6, 1e6))
def test_each_claim_holds_at_any_scale(shifts, scale):
    result = made(np.multiply(shifts, scale), sds=dict.fromkeys(METHODS, scale))
    found, spread = points(result), np.ptp(shifts)
    if abs(spread - 0.25) > 1e-9:
        assert (verdict(result).headline == "All four methods agree.") == (spread < 0.25)
    assert "The prior pulls" not in found or abs(shifts[1] - shifts[0]) > 0.249
    for names, bound in re.findall(r"([A-Z, and]+) are within ([\d.]+)", found.get("Where they agree", "")):
        named = [shift for method, shift in zip(METHODS, shifts, strict=True) if method.upper() in names]
        assert np.ptp(named) <= float(bound) + 1e-9


def test_with_no_estimate_nothing_is_recommended():
    whole = made([np.nan, np.nan], mle=doubt("ridge", "undefined"))
    result = replace(whole, fits={"mle": whole["mle"]})
    assert verdict(result).headline == "No method gave an estimate."
    assert verdict(result).points[0].advice == "Do something."
    assert "nothing to report" in verdict(result).steps[0]
