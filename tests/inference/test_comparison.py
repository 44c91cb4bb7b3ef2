"""What `compare` promises of every method and of the process that it runs in."""

import dataclasses
import signal
import subprocess
import sys
import time
from pathlib import Path

import arviz as az
import numpy as np
import pymc as pm
import pytest
from cases import awkward_design, bent_coin, compare, estimates, fit, found, linear

import bayescope as bs
from bayescope.inference import comparison

METHODS = ["mle", "map", "nuts", "advi"]


@pytest.fixture(scope="module")
def busy():
    """One model with most of what PyMC offers."""
    rng = np.random.default_rng(0)
    with pm.Model(coords={"arm": ["low", "high"], "row": range(60)}) as model:
        dose = pm.Data("dose", rng.uniform(0, 2, 60), dims="row")
        level = pm.Normal("level", 0, 5, dims="arm", transform=pm.distributions.transforms.ordered, initval=[-1, 1])
        share = pm.Uniform("share", 0.1, 0.9, initval=0.4)
        pm.Deterministic("gap", level[1] - level[0])
        mean = pm.Deterministic("mean", level[0] + share * dose, dims="row")
        pm.Normal("first", mean, 0.3, observed=1 + 0.5 * dose.get_value() + rng.normal(0, 0.3, 60), dims="row")
        pm.Poisson("second", pm.math.exp(level[1]), observed=rng.poisson(20, 15))
    return model, bs.compare(model, seed=1)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_returns_the_same_kind_of_fit(busy, method):
    fitted = busy[1][method]
    table = fitted.table()
    assert (type(fitted), fitted.method, fitted.status) == (bs.Fit, method, "ok")
    assert list(table.index) == ["level[low]", "level[high]", "share", "gap"]
    assert list(table.columns) == ["estimate", "sd", "lower", "upper"]
    assert ((table["lower"] < table["estimate"]) & (table["estimate"] < table["upper"])).all()
    assert list(az.summary(fitted.idata, kind="stats").index) == list(table.index)
    assert (fitted.log_likelihood is None) == (method in ("nuts", "advi"))
    with pytest.raises(dataclasses.FrozenInstanceError):
        fitted.method = "other"


def test_each_method_is_measured_against_nuts_and_the_map_against_the_mle(busy):
    table, gaps = busy[1].table().loc["share"], busy[1].agreement().loc["share"]
    estimate, sd = table["estimate"], table["sd"]
    assert list(gaps["shift"]) == pytest.approx(list((estimate - estimate["nuts"]) / sd["nuts"]))
    assert list(gaps["sd_ratio"]) == pytest.approx(list(sd / sd["nuts"]))
    assert gaps.loc["map", "shift_from_mle"] == pytest.approx((estimate["map"] - estimate["mle"]) / sd["mle"])


def test_the_model_is_left_unchanged_and_new_data_are_seen(busy):
    model, before = busy
    assert list(model.named_vars) == ["dose", "level", "share", "gap", "mean", "first", "second"]
    assert model.rvs_to_initial_values[model["share"]] == 0.4
    dose = model["dose"].get_value()
    pm.set_data({"dose": 2 * dose}, model=model)
    try:
        assert estimates(fit(model, "mle"), "share") == pytest.approx(estimates(before["mle"], "share") / 2, rel=1e-6)
    finally:
        pm.set_data({"dose": dose}, model=model)


def test_a_seed_decides_the_result_whatever_the_cores_and_the_other_methods():
    model = linear(*awkward_design())
    whole = compare(model, seed=5, cores=2)
    for method in METHODS:
        assert fit(model, method, seed=5, cores=1).table().equals(whole[method].table())
    assert not fit(model, "nuts", seed=6).table().equals(whole["nuts"].table())
    unseeded = compare(model, "nuts", seed=None)
    assert compare(model, "nuts", seed=unseeded.settings["seed"]).table().equals(unseeded.table())


def test_one_methods_failure_warns_and_stops_no_other(monkeypatch):
    monkeypatch.setitem(comparison._ESTIMATORS, "map", lambda _: 1 / 0)
    with pytest.warns(bs.FitWarning, match="map is failed.*ZeroDivisionError") as caught:
        result = bs.compare(bent_coin(4, 9), ["map", "mle"])
    assert caught[0].filename == __file__
    assert list(found(result["map"])) == ["error"]
    assert estimates(result["mle"], "p") == pytest.approx(4 / 9)


def test_progress_goes_to_standard_error(capsys):
    compare(bent_coin(4, 9), progress=True)
    out, err = capsys.readouterr()
    assert out == ""
    assert all(stage in err for stage in ("Compiling", "MLE", "MAP", "NUTS", "ADVI"))


def test_impossible_data_name_the_variable_and_the_row():
    with pytest.raises(bs.InputError, match=r"'heads'.*row 2 .*holds 12"):
        compare(bent_coin([3, 4, 12, 5], 10))
    with pm.Model() as model:
        pm.Poisson("count", pm.Exponential("rate", 2), observed=pm.Data("seen", [1, 2.5, 3]))
    with pytest.raises(bs.InputError, match=r"'count'.*row 1 holds 2\.5"):
        compare(model)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"methods": ["vb"]}, "vb"),
        ({"seed": -1}, "seed"),
        ({"draws": 3}, "draws"),
        ({"advi": "rank"}, "rank"),
        ({"latent": ["q"]}, "'q'"),
        ({"potentials": {"tug": "prior"}}, "tug"),
    ],
)
def test_a_bad_option_is_named(options, cause):
    with pytest.raises(bs.InputError, match=cause):
        bs.compare(bent_coin(4, 9), **options)


SCRIPT = """
import sys
sys.path.insert(0, {folder!r})
import bayescope as bs, cases
model = cases.linear(*cases.awkward_design())
print(bs.compare(model, seed=5).table().to_numpy().tobytes().hex(), flush=True)
try:
    bs.fit(model, "nuts", draws=3_000_000)
except KeyboardInterrupt:
    print("interrupted")
"""


def test_a_script_with_no_main_guard_is_quiet_repeats_the_seed_and_hears_ctrl_c(tmp_path):
    expected = compare(linear(*awkward_design()), seed=5).table().to_numpy().tobytes().hex()
    (tmp_path / "script.py").write_text(SCRIPT.format(folder=str(Path(__file__).parents[1])))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, tmp_path / "script.py"], **pipes) as process:
        first = process.stdout.readline().strip()
        time.sleep(1)
        process.send_signal(signal.SIGINT)
        assert process.communicate() == ("interrupted\n", "")
    assert first == expected
