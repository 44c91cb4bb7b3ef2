"""The command line, as a user meets it."""

import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import statsmodels.formula.api as smf
from distributed import LocalCluster

from bayescope.cli import main
from bayescope.cli.arguments import parse

EXAMPLES = Path(__file__).parents[2] / "examples"
COMMAND = Path(sys.executable).with_name("bayescope")
TRIAL = ["fit", "trial.csv", "change ~ arm + age"]
COIN = """
import pymc as pm
print("building")
with pm.Model() as coin:
    pm.Binomial("heads", n=10, p=pm.TruncatedNormal("p", 0.5, 0.1, lower=0, upper=1), observed=7)
if __name__ == "__main__":
    raise RuntimeError
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    shutil.copy(EXAMPLES / "trial.csv", tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    return tmp_path


@pytest.fixture
def run(capsys):
    def run(*words, status=0):
        code = main(words)
        printed = capsys.readouterr()
        assert code == status, printed.err
        return printed

    return run


@pytest.fixture
def run_json(run):
    return lambda *words: json.loads(run(*words, "--json", "--seed", "1").out, parse_constant=pytest.fail)


def estimates(document, **wanted):
    return [row["estimate"] for row in document["estimates"] if wanted.items() <= row.items()]


def test_the_demo_prints_a_table_and_writes_a_new_report(run, folder):
    (folder / "coin-report.html").write_text("an earlier report")
    printed = run("demo", "--methods", "mle,map")
    assert "0.558" in printed.out or "0.5577" in printed.out
    assert "coin-report-2.html" in printed.out
    assert "Compiling" in printed.err
    assert "<html" in (folder / "coin-report-2.html").read_text()
    assert (folder / "coin-report.html").read_text() == "an earlier report"


def test_a_model_file_gives_json_that_a_seed_repeats_and_no_report(run_json, folder):
    (folder / "model.py").write_text(COIN)
    document = run_json("fit", "model.py")
    assert estimates(document, method="mle") == pytest.approx([0.7])
    assert document["statuses"] == dict.fromkeys(["mle", "map", "nuts", "advi"], "ok")
    assert document == run_json("fit", "model.py")
    assert not list(folder.glob("*.html"))


def test_an_undefined_estimate_is_null_with_its_finding(run_json, folder):
    (folder / "model.py").write_text(COIN.replace("if __name__", "    pm.Potential('pull', -coin['p'])\nif __name__"))
    document = run_json("fit", "model.py", "--methods", "mle")
    assert estimates(document) == [None]
    assert "pull" in document["findings"][0]["message"]
    assert estimates(run_json("fit", "model.py", "--methods", "mle", "--potential", "pull=prior")) == pytest.approx(
        [0.7]
    )


def test_a_saved_fit_predicts_reports_and_ranks(run, run_json, folder):
    reference = smf.ols(TRIAL[2], pd.read_csv("trial.csv")).fit()
    document = run_json(*TRIAL, "--prior", "age=Normal(0, 2)", "--save", "full.nc")
    assert estimates(document, method="mle")[:3] == pytest.approx(reference.params.tolist())
    assert "Normal(mu=0, sigma=2)" in str(document["priors"])
    run(*TRIAL, "--prior", "age=Normal(5, 0.01)", "--save", "wrong.nc", "--no-report")
    (folder / "trial.csv").unlink()

    (folder / "new.csv").write_bytes("姓名,arm,age\n甲,treated,50\n".encode("gbk"))
    row = run_json("predict", "full.nc", "new.csv", "--encoding", "gbk")["predictions"][0]
    assert (row["row"], row["method"]) == (2, "mle")
    assert row["estimate"] == pytest.approx(reference.params @ [1, 1, 50])
    run("predict", "full.nc", "new.csv", "--encoding", "gbk", "--csv", "out.csv")
    assert pd.read_csv("out.csv")["estimate"][0] == pytest.approx(row["estimate"])

    assert "full-report.html" in run("report", "full.nc").out
    assert (folder / "full-report.html").exists()
    assert [row["name"] for row in run_json("rank", "wrong.nc", "full.nc")["ranking"]] == ["full", "wrong"]


def test_by_fits_each_group_and_accounts_for_every_row(run, run_json, folder):
    table = pd.read_csv("trial.csv").assign(site=["a", "b", "bad", None] * 40).astype({"change": object})
    table.loc[2, "change"] = "oops"
    table.to_csv("sites.csv", index=False)
    words = "fit", "sites.csv", TRIAL[2], "--by", "site", "--methods", "mle", "--save", "fits"
    document = run_json(*words)
    reference = smf.ols(TRIAL[2], table[table.site == "b"].astype({"change": float})).fit()
    assert estimates(document, name="b")[:3] == pytest.approx(reference.params.tolist())
    assert "'oops' in line 4" in document["failures"]["bad"]
    assert "5, 9, 13" in document["failures"]["(no site)"]
    assert sorted(map(Path, document["files"].values())) == sorted((folder / "fits").glob("*.nc"))
    assert "oops" in run(*words, "--seed", "1").out
    assert (folder / "sites-report.html").exists()


def test_by_runs_on_a_dask_scheduler(run_json):
    words = "fit", "trial.csv", "change ~ age + baseline", "--by", "arm", "--methods", "mle"
    with LocalCluster(
        n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        there = run_json(*words, "--scheduler", cluster.scheduler_address)
        assert cluster.scheduler.n_tasks == 2
    assert there == run_json(*words)


BAD_INPUT = {
    "no file 'absent.csv'": ["fit", "absent.csv", "y ~ x"],
    "no file 'absent.py'": ["fit", "absent.py"],
    "absent.nc": ["report", "absent.nc"],
    "needs a formula": ["fit", "trial.csv"],
    "in quotes": ["fit", "trial.csv", "change", "~", "age"],
    "baseline": ["fit", "trial.csv", "change ~ age baseline"],
    "agee": ["fit", "trial.csv", "change ~ agee"],
    "No arm could be fitted": ["fit", "trial.csv", "change ~ agee", "--by", "arm"],
    "'site' to split by": [*TRIAL, "--by", "site"],
    "gausian": [*TRIAL, "--family", "gausian"],
    "'mel'": [*TRIAL, "--methods", "mel"],
    "--seed": [*TRIAL, "--seed", "-1"],
    "twice for slopes": [*TRIAL, "--prior", "lasso", "--prior", "ridge"],
    "--scheduler is for": [*TRIAL, "--scheduler", "127.0.0.1:1"],
    "--family is for a table": ["fit", "model.py", "--family", "t"],
    "would overwrite 'trial.csv'": [*TRIAL, "--report", "./trial.csv"],
    "would overwrite 'out'": [*TRIAL, "--report", "out", "--save", "out"],
    "not .nc": ["demo", "--save", "trial.csv"],
    "no folder 'absent'": [*TRIAL, "--save", "absent/fit.nc"],
    "is a folder": [*TRIAL, "--report", "."],
    "COMMAND": [],
}


@pytest.mark.parametrize("cause", BAD_INPUT)
def test_bad_input_exits_2_with_its_cause_and_writes_nothing(run, folder, cause):
    printed = run(*BAD_INPUT[cause], status=2)
    assert cause in printed.err
    assert not printed.out
    assert [path.name for path in folder.iterdir()] == ["trial.csv"]
    assert (folder / "trial.csv").read_bytes() == (EXAMPLES / "trial.csv").read_bytes()


def test_help_and_bad_input_do_not_import_pymc():
    script = f"""
import contextlib, sys
from bayescope.cli import main
for words in (["--help"], ["fit", "--help"], ["--version"]):
    with contextlib.suppress(SystemExit):
        main(words)
assert "pandas" not in sys.modules
for words in {list(BAD_INPUT.values())}:
    assert main(words) == 2 and "pymc" not in sys.modules, words
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("x = 1\n1 / 0", "in line 2 with ZeroDivisionError"),
        ("raise SystemExit(0)", "SystemExit"),
        ("raise ValueError('\\x1b[2J')", r"\x1b[2J"),
        ("def f(:", "not valid Python in line 1"),
        ("x = 1", "defines no pm.Model"),
        ("import pymc as pm\na, b = pm.Model(), pm.Model()", "several models (a, b)"),
    ],
)
def test_a_faulty_model_file_is_one_message(run, folder, source, cause):
    (folder / "model.py").write_text(source)
    (message,) = run("fit", "model.py", status=2).err.splitlines()
    assert cause in message


@pytest.mark.parametrize(
    ("text", "pair"),
    [
        ("lasso(scale=2)", ("slopes", "lasso(scale=2)")),
        ("age = Normal(mu=0, sigma=1)", ("age", "Normal(mu=0, sigma=1)")),
        ("I(x >= 2)=flat", ("I(x >= 2)", "flat")),
        ("`a=(`=flat", ("`a=(`", "flat")),
    ],
)
def test_a_prior_is_split_from_its_term_and_a_formula_may_follow_it(text, pair):
    options = parse(["fit", "trial.csv", "--prior", text, "y ~ x"])
    assert (options.prior, options.formula) == ([pair], "y ~ x")


def test_ctrl_c_stops_with_no_traceback_and_no_output(folder):
    (folder / "model.py").write_text("import time\nprint('started', flush=True)\ntime.sleep(600)")
    with subprocess.Popen([COMMAND, "fit", "model.py"], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert process.communicate() == (b"", b"bayescope: interrupted\n")
    assert process.returncode == 130
