import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from report_reading import NAMES

import bayescope as bs
from bayescope.inference.checks.assessment import assess
from bayescope.inference.findings import Finding
from bayescope.reports.charts import densities

SECTIONS = ["verdict", "estimates", "parameters", "prior", "fit", "computation", "model", "reproduce"]


def failed(fit, message="The computation stopped."):
    finding = Finding("error", (), message, "Use another method.", "failed")
    return replace(fit, estimates=fit.estimates * np.nan, findings=(finding,), diagnostics={}, idata=type(fit.idata)())


def test_a_page_is_small_whole_and_self_contained(each_page):
    assert each_page.path.stat().st_size < 2_000_000
    assert "could not be drawn" not in each_page.text
    assert "The check stopped" not in each_page.text
    assert not {"nan", "None", "inf"} & set(each_page.text.replace("None:", "").split())
    assert not {"script", "img", "iframe", "u"} & {tag for tag, _ in each_page.elements}
    ids = [attributes["id"] for _, attributes in each_page.elements if "id" in attributes]
    assert len(ids) == len(set(ids))
    links = {attributes["href"] for _, attributes in each_page.elements if "href" in attributes}
    assert {link for link in links if not link.startswith("data:")} <= {f"#{name}" for name in ids}


def test_a_regression_has_every_section_and_check(page, result):
    report, checks = page("logistic"), assess(result("logistic"))
    assert list(report.sections) == SECTIONS
    assert "Not computed" not in report.text
    assert "arm[treated vs control]" in report.sections["estimates"]
    assert f"{checks.loo.elpd:.1f}".replace("-", "−") in report.sections["fit"]
    assert f"{checks.evidence.log_evidence:.2f}".replace("-", "−") in report.sections["fit"]
    assert all(coding in report.sections["model"] for coding in result("logistic").description.codings)
    assert result("logistic").description.fingerprint in report.sections["reproduce"]


def test_the_coin_shows_its_closed_forms_and_all_its_curves(page):
    report = page("coin")
    assert "MLE 0.7000 0.1449" in report.sections["estimates"]
    assert "MAP 0.5577" in report.sections["estimates"]
    for curve in ("Profile likelihood", "NUTS posterior", "ADVI posterior", "Prior"):
        assert curve in report.sections["parameters"]


def test_the_stated_call_repeats_the_result(page, result):
    code = page("coin").source.partition("<pre>")[2].partition("bs.report")[0]
    namespace = {}
    exec(code, namespace)
    pd.testing.assert_frame_equal(namespace["result"].table(), result("coin").table())


@pytest.mark.parametrize("name", ["separated", "thousand"])
def test_the_download_holds_every_estimate_exactly_with_its_status(page, result, name):
    table = page(name).download("estimates.csv").set_index(["parameter", "method"])
    pd.testing.assert_frame_equal(table.drop(columns="status"), result(name).table(), check_exact=True)
    assert all(set(table.xs(method, level=1)["status"]) == {fit.status} for method, fit in result(name).items())


def test_a_thousand_parameters_are_folded_and_none_is_lost(page):
    report = page("thousand")
    assert "The other 988 parameters" in report.text
    assert all(f"theta[{i}]" in report.sections["estimates"] for i in range(1000))


def test_names_stay_text_in_the_page_the_figures_and_the_csv(page):
    report = page("odd_names")
    for name in (*NAMES[:5], '"&amp;{{7*7}}\\x1b'):
        assert f"系数[{name}]" in report.sections["estimates"]
    assert {"系数", "=<b>$x$_$", "结果<u>"} <= set(report.figure_texts)
    assert set(report.download("estimates.csv")["parameter"]) == {*(f"系数[{name}]" for name in NAMES), "'=<b>$x$_$"}


def test_dropped_rows_are_named(page):
    assert "39 observations used, and 1 row dropped for a missing value: 3." in page("separated").sections["model"]


def test_a_single_fit_says_why_a_section_is_empty(page):
    report = page("single")
    assert list(report.sections) == SECTIONS
    assert "NUTS was not run" in report.sections["computation"]
    assert "Not computed" in report.sections["fit"]


@pytest.mark.parametrize("broken", [["nuts"], ["mle", "map"], ["mle", "map", "advi"], ["mle", "map", "nuts", "advi"]])
def test_failed_methods_leave_the_rest_of_the_page(page_of, result, broken):
    whole = result("logistic")
    fits = {name: failed(fit) if name in broken else fit for name, fit in whole.items()}
    report = page_of(replace(whole, fits=fits, checks={}))
    assert list(report.sections) == SECTIONS
    assert f"{broken[-1].upper()} failed The computation stopped." in report.sections["verdict"]
    assert "could not be drawn" not in report.text


def test_a_figure_that_fails_costs_only_itself(page_of, result, monkeypatch):
    monkeypatch.setattr(densities, "likelihood", lambda *_: 1 / 0)
    report = page_of(result("coin"))
    assert "could not be drawn (ZeroDivisionError" in report.sections["parameters"]
    assert report.text.count("could not be drawn") == 1


def test_no_folder_of_the_machine_is_shown(page, page_of, result):
    assert "'trial.csv'" in page("logistic").text
    assert "examples" not in page("logistic").source
    coin = result("coin")
    advi = failed(coin["advi"], 'It stopped in File "/home/someone/lib/kernel.py", line 3')
    assert "someone" not in page_of(replace(coin, fits={**coin, "advi": advi})).source


def test_a_loaded_result_gives_the_same_page_without_pymc(page, result, tmp_path):
    expected = page("logistic").source
    bs.save(result("logistic"), tmp_path / "fit.nc")
    code = "import sys, bayescope as bs; bs.report(bs.load('fit.nc'), 'again.html'); assert 'pymc' not in sys.modules"
    subprocess.run([sys.executable, "-W", "error", "-c", code], cwd=tmp_path, check=True)
    assert (tmp_path / "again.html").read_text(encoding="utf-8") == expected


def test_bad_input_is_refused_and_the_old_page_kept(result, tmp_path):
    old = tmp_path / "report.html"
    old.write_text("an earlier report")
    with pytest.raises(bs.InputError, match="but got a DataFrame"):
        bs.report(result("coin").table(), old)
    with pytest.raises(bs.InputError, match="no folder"):
        bs.report(result("coin"), tmp_path / "absent" / "report.html")
    assert list(tmp_path.iterdir()) == [old]
    assert old.read_text() == "an earlier report"


def test_a_ranking_shows_its_verdict_and_every_model(page, result):
    report, ranking = page("ranking"), result("ranking")
    assert ranking.attrs["verdict"] in report.sections["verdict"]
    assert set(ranking.index) <= set(report.figure_texts)
    assert list(report.download("ranking.csv")["elpd"]) == list(ranking["elpd"])


def test_many_fits_show_the_failures_and_a_forest_of_the_rest(page, result):
    report = page("many")
    assert "Fitted 3 of 4 data sets" in report.sections["verdict"]
    assert "cannot open 'tosses.csv'" in report.sections["attention"]
    assert set(NAMES[:3]) <= set(report.figure_texts)
    assert list(report.download("estimates.csv")["estimate"]) == list(result("many").table()["estimate"])


def test_many_fits_name_those_that_need_attention(page_of, result):
    many, doubt = result("many"), Finding("r_hat", ("p",), "The chains disagree.", "Look at them.", "suspect")
    summary = many.summaries[NAMES[1]]
    doubted = replace(summary, findings={**summary.findings, "nuts": (doubt,)})
    report = page_of(replace(many, summaries={**many.summaries, NAMES[1]: doubted}))
    assert f"NUTS, suspect. In {NAMES[1]}: The chains disagree." in report.sections["attention"]
    assert "Suspect" in report.sections["estimates"]


def test_many_fits_with_none_fitted_or_thousands(page_of, result):
    many = result("many")
    assert "No data set gave an estimate" in page_of(replace(many, summaries={})).text
    report = page_of(replace(many, summaries={("site", i): many.summaries[NAMES[0]] for i in range(2000)}))
    assert report.path.stat().st_size < 2_000_000
    assert len(report.download("estimates.csv")) == 8000


def test_a_calibration_shows_its_coverage(page, result):
    for share in result("calibration").table()["coverage"]:
        assert f"{share:.1%}" in page("calibration").sections["errors"]


def test_a_notebook_shows_the_table_and_the_findings_as_text(result):
    shown = result("odd_names")._repr_html_()
    assert "系数[&lt;script&gt;alert(1)]" in shown
    assert "<script" not in shown
    shown = result("separated")["mle"]._repr_html_()
    assert "mle: undefined" in shown
    assert "The likelihood has no maximum" in shown


def test_divergences_are_marked_in_the_pair_that_they_gather_in(result):
    whole = result("logistic")
    idata = whole["nuts"].idata.copy(deep=True)
    intercept = idata["posterior"]["Intercept"]
    idata["sample_stats"]["diverging"] = diverging = intercept > np.quantile(intercept, 0.99)
    (axes,) = bs.figures(replace(whole, fits={**whole, "nuts": replace(whole["nuts"], idata=idata)}))["pair"].axes
    (marks,) = (line for line in axes.lines if line.get_label() == "Divergence")
    assert axes.get_xlabel() == "Intercept"
    assert len(marks.get_xdata()) == diverging.sum()
