"""Many data sets through one model."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pymc as pm
import pytest
from distributed import Client, LocalCluster

import bayescope as bs
from bayescope.inference import many_workers

HEADS = {f"coin {heads}": heads for heads in (5, 10, 15, 20, 25, 30)}
QUICK = {"methods": ["mle", "map"], "progress": False}

# A lambda is pickled with its code, so workers need not import this file.
build = lambda heads: bs.models.coin(heads, 40)  # noqa: E731


@pytest.fixture(scope="module")
def here():
    with ThreadPoolExecutor(2) as threads:
        return bs.fit_many(build, HEADS, seed=1, executor=threads, progress=False)


def test_the_table_is_tidy_and_right(here):
    table = here.table()
    assert table.index.names == ["name", "parameter", "method"]
    assert table.xs(("p", "mle"), level=[1, 2])["estimate"].to_dict() == pytest.approx(
        {n: h / 40 for n, h in HEADS.items()}
    )
    assert here.statuses().shape == (6, 4)
    assert not here.failures


def test_a_fit_is_compare_with_a_seed_of_its_own(here):
    seeds = {name: summary.seed for name, summary in here.summaries.items()}
    alone = bs.compare(build(10), seed=seeds["coin 10"], progress=False)
    pd.testing.assert_frame_equal(here.summaries["coin 10"].estimates, alone.table())
    assert len(set(seeds.values())) == len(seeds)


def test_order_and_workers_change_nothing(here, monkeypatch):
    monkeypatch.setattr(many_workers, "_STARTING_A_WORKER", -1)
    there = bs.fit_many(build, dict(reversed(HEADS.items())), seed=1, progress=False)
    pd.testing.assert_frame_equal(there.table().sort_index(), here.table().sort_index())


def test_a_dask_worker_killed_midway_loses_nothing(here, tmp_path):
    def fatal_once(heads):
        if heads == 15 and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return build(heads)

    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        there = bs.fit_many(fatal_once, HEADS, seed=1, executor=client.get_executor(), progress=False)
    assert (tmp_path / "killed").exists()
    pd.testing.assert_frame_equal(there.table(), here.table())


def test_bad_data_sets_are_recorded_and_warned_of_once():
    with pytest.warns(bs.FitWarning, match="Could not fit impossible and forgotten") as warned:
        many = bs.fit_many(
            lambda heads: heads and build(heads), {"impossible": 50, ("a", 1): 10, "forgotten": None}, **QUICK
        )
    assert len(warned) == 1
    assert "cannot exceed" in many.failures["impossible"]
    assert "returned NoneType" in many.failures["forgotten"]
    assert many.table().index[0] == (("a", 1), "p", "mle")


def test_a_run_in_which_all_fail_has_an_empty_table():
    with pytest.warns(bs.FitWarning):
        many = bs.fit_many(build, {"impossible": 50}, **QUICK)
    assert many.table().empty
    assert many.statuses().empty


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"datasets": [1]}, "list"),
        ({"datasets": {}}, "empty"),
        ({"methods": ["mel"]}, "mel"),
        ({"folder": __file__}, "folder"),
    ],
)
def test_a_bad_call_is_refused_before_any_fit(arguments, cause):
    with pytest.raises(bs.InputError, match=cause):
        bs.fit_many(**{"build": pytest.fail, "datasets": HEADS} | arguments)


def test_only_the_same_data_model_and_settings_are_answered_from_a_file(tmp_path):
    def resumed(build=build, heads=10, **changes):
        return bs.fit_many(build, {"../a": heads}, **{"folder": tmp_path, "seed": 1} | QUICK | changes).resumed

    assert not resumed()
    assert resumed()
    (file,) = tmp_path.iterdir()
    assert bs.load(file)["mle"].table().loc["p", "estimate"] == pytest.approx(0.25)
    assert not resumed(heads=11)
    assert not resumed(seed=2)
    assert not resumed(methods=["mle"])
    assert not resumed(lambda heads: bs.models.coin(heads, 40, pm.Beta.dist(2, 2)))
    file.write_bytes(file.read_bytes()[:500])
    assert not resumed()
    assert resumed()


def test_a_killed_run_resumes_even_without_a_seed(tmp_path):
    script = f"""
import os, bayescope as bs
def build(heads):
    return bs.models.coin(heads, 40) if heads == 5 else os._exit(9)
bs.fit_many(build, dict(five=5, ten=10), folder={str(tmp_path)!r}, **{QUICK})
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9
    many = bs.fit_many(build, {"five": 5, "ten": 10}, folder=tmp_path, **QUICK)
    assert many.resumed == ["five"]
    assert list(many.summaries) == ["five", "ten"]


def test_a_data_set_without_the_usual_reference_level_is_flagged():
    def rows(levels):
        return pd.DataFrame({"g": list(levels) * 4, "y": [1.0, 2.1, 1.3, 2.6, 0.8, 1.7, 1.1, 2.4]})

    tables = {"first": rows("ac"), "second": rows("ac"), "odd": rows("bc")}
    with pytest.warns(bs.FitWarning, match="odd"):
        many = bs.fit_many(lambda table: bs.regression("y ~ g", table), tables, **QUICK)
    assert {name for name, _, finding in many.findings() if finding.code == "other_coding"} == {"odd"}
