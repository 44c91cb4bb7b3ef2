import datetime as dt
import json
import subprocess
import sys
from pathlib import Path

import arviz as az
import h5netcdf
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayescope as bs
from bayescope.inference.checks.assessment import assess
from bayescope.inference.checks.records import Skipped
from bayescope.inference.files import replacing
from bayescope.inference.saving_codec import decode, encode

# `y ~ x` on simulated data, as format version 1 wrote it. It is never written again.
VERSION_1 = Path(__file__).with_name("format_1.nc")


@pytest.fixture(scope="module")
def result():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"剂量 mg/l": rng.normal(size=60), "arm": ["a/b", "None"] * 30}, pd.date_range("2020", periods=60)
    )
    table["y"] = table["剂量 mg/l"] + rng.normal(size=60)
    table.iloc[3, 0] = np.nan
    return bs.compare(bs.regression("y ~ `剂量 mg/l` + arm", table), seed=1)


@pytest.fixture
def saved(result, tmp_path):
    bs.save(result, tmp_path / "fit.nc")
    return tmp_path / "fit.nc"


def round_trip(value):
    data, arrays = encode(value)
    return decode(json.loads(json.dumps(data)), arrays)


def test_a_loaded_result_has_the_same_fits_and_checks(result, saved):
    loaded = bs.load(saved)
    assert loaded.table().equals(result.table())
    assert (loaded.description, loaded.settings) == (result.description, result.settings)
    for method, fit in result.items():
        assert loaded[method].idata.identical(fit.idata)
        assert (loaded[method].findings, loaded[method].diagnostics) == (fit.findings, fit.diagnostics)
    assert not any(isinstance(check, Skipped) for check in vars(assess(loaded)).values())
    assert bs.evidence(loaded) == bs.evidence(result)
    assert bs.loo(loaded).elpd_i.identical(bs.loo(result).elpd_i)
    for check in (bs.sensitivity, bs.prior_influence, bs.marginal_effects):
        pd.testing.assert_frame_equal(check(loaded), check(result), check_exact=True)
        assert check(loaded).attrs == check(result).attrs


def test_a_new_process_reports_predicts_and_ranks_without_pymc(result, saved):
    script = (
        "import sys, bayescope as bs; fit = bs.load('fit.nc'); bs.report(fit, 'loaded.html');"
        "bs.predict(fit, {'剂量 mg/l': [1], 'arm': ['None']}); bs.loo(fit); bs.rank({'a': fit, 'b': fit});"
        "assert 'pymc' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], cwd=saved.parent, check=True)
    bs.report(result, saved.with_name("live.html"))
    assert saved.with_name("loaded.html").read_bytes() == saved.with_name("live.html").read_bytes()


def test_arviz_opens_the_draws_of_nuts(result, saved):
    with az.from_netcdf(saved) as idata:
        assert idata.posterior["beta"].equals(result["nuts"].idata.posterior["beta"])
        assert len(az.summary(idata, var_names="beta")) == 2


def test_a_loaded_file_can_be_overwritten_by_itself(result, saved):
    bs.save(bs.load(saved), saved)
    assert bs.evidence(bs.load(saved)) == bs.evidence(result)


def test_one_fit_without_its_checks(result, tmp_path):
    bs.save(result["map"], tmp_path / "map.nc", checks=False)
    loaded = bs.load(tmp_path / "map.nc")
    assert isinstance(loaded, bs.Fit)
    assert loaded.table().equals(result["map"].table())
    with pytest.raises(bs.InputError, match="not run before the result was saved"):
        bs.prior_influence(loaded)


def test_coordinates_that_netcdf_cannot_hold(tmp_path):
    coords = {"cell": [("a", 1), ("b", 2)], "day": [dt.date(2020, 1, 1), None]}
    with pm.Model(coords=coords) as model:
        mean = pm.Normal("mean", dims="cell")
        pm.Deterministic("twice", 2 * mean, dims="day")
        pm.Normal("y", mean, observed=[0.2, 0.4], dims="cell")
    fit = bs.fit(model, "map", seed=1)
    bs.save(fit, tmp_path / "fit.nc")
    assert bs.load(tmp_path / "fit.nc").idata.identical(fit.idata)


def test_a_file_of_format_1_still_loads():
    loaded = bs.load(VERSION_1)
    estimates = loaded["mle"].table()["estimate"]
    predicted = bs.predict(loaded, {"x": [2.0]}, seed=1).loc[(0, "mle"), "estimate"]
    assert predicted == pytest.approx(estimates["Intercept"] + 2 * estimates["beta[x]"])
    assert not any(isinstance(check, Skipped) for check in vars(assess(loaded)).values())


def test_a_newer_file(saved):
    with h5netcdf.File(saved, "a") as file:
        file.attrs["bayescope_format_version"] = 2
    with pytest.raises(bs.InputError, match=r"newer.*Upgrade"):
        bs.load(saved)


def test_damaged_files(result, saved):
    whole = saved.read_bytes()
    at = whole.index(result["nuts"].idata.posterior["sigma"].values[0, :2].tobytes())
    for content in (whole[: len(whole) // 2], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]):
        saved.write_bytes(content)
        with pytest.raises(bs.InputError, match="damaged"):
            bs.load(saved)


def test_files_that_are_not_fits(result, tmp_path):
    (tmp_path / "table.csv").write_text("a,b\n")
    result["nuts"].idata.posterior.to_dataset().to_netcdf(tmp_path / "other.nc", engine="h5netcdf")
    for name, cause in (("table.csv", "not a fit"), ("other.nc", "not a fit"), ("absent.nc", "Cannot read")):
        with pytest.raises(bs.InputError, match=cause):
            bs.load(tmp_path / name)


def test_an_interrupted_write_leaves_the_old_file_and_no_draft(tmp_path):
    (path := tmp_path / "old").write_text("kept")

    def interrupted():
        with replacing(path) as draft:
            draft.write_text("half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("old", "kept")]


def test_a_replaced_file_keeps_its_links_and_its_privacy(tmp_path):
    (path := tmp_path / "old").touch(0o600)
    (link := tmp_path / "link").symlink_to(path)
    with replacing(link) as draft:
        draft.write_text("new")
    assert (path.read_text(), path.stat().st_mode & 0o777, link.is_symlink()) == ("new", 0o600, True)


@pytest.mark.parametrize(("name", "cause"), [("absent/fit.nc", "no folder"), (".", "is a folder")])
def test_unwritable_paths(result, tmp_path, name, cause):
    with pytest.raises(bs.InputError, match=cause):
        bs.save(result, tmp_path / name)


SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text() | st.dates() | st.binary()


@settings(deadline=None, derandomize=True)
@given(st.recursive(SCALARS, lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(SCALARS, inner)))
def test_plain_data_come_back_equal(value):
    assert round_trip(value) == value


@pytest.mark.parametrize(
    "index",
    [
        pd.Index(["a", None]),
        pd.CategoricalIndex(["b", "a"], ordered=True),
        pd.date_range("2020", periods=2, tz="Europe/Paris"),
        pd.period_range("2020-01", periods=2, freq="M"),
        pd.interval_range(0, 2),
        pd.Index([1, None], dtype="Int64"),
        pd.MultiIndex.from_tuples([("a", 1), ("a", 2)], names=["site", "visit"]),
    ],
)
def test_rows_keep_their_labels(index):
    table = pd.DataFrame({"row": index.to_flat_index(), "value": [0.5, np.nan]}, index)
    pd.testing.assert_frame_equal(round_trip(table), table, check_freq=False)
