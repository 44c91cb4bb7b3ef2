import io

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy import stats

import bayescope as bs
from bayescope.reports.charts import densities, forests, svg
from bayescope.reports.charts.style import COLOURS, Chart, draw_on


def test_a_regression_has_the_reports_figures(result):
    figures = bs.figures(result("logistic"))
    assert {"forest", "marginal_effects", "parameters", "posterior_predictive", "trace", "pair", "graph"} <= set(
        figures
    )
    for figure in figures.values():
        assert isinstance(figure, Figure)
        figure.savefig(io.BytesIO(), format="pdf")


def test_the_coins_curves_are_its_closed_forms(result):
    (axes,) = bs.figures(result("coin"))["parameters"].axes
    lines = {line.get_label(): line for line in axes.lines}
    x, y = lines["Profile likelihood"].get_data()
    assert y == pytest.approx(stats.beta(8, 4).pdf(x), abs=0.03)  # 1% of the peak: it is scaled without its far tails
    x, y = lines["Prior"].get_data()
    inside = (x > 0) & (x < 1)
    assert y[inside] == pytest.approx(stats.norm(0.5, 0.1).pdf(x[inside]), abs=1e-3)
    x, y = lines["NUTS posterior"].get_data()
    assert np.trapezoid(x * y, x) == pytest.approx(result("coin")["nuts"].estimates.loc["p", "estimate"], abs=0.002)
    assert lines["MLE"].get_xdata() == pytest.approx([0.7])
    assert lines["MAP"].get_color() == COLOURS["map"]


@pytest.mark.filterwarnings("ignore:Glyph .* missing from")  # on a machine with no Chinese font
def test_dollars_in_a_name_are_not_mathematics(result):
    for name in ("odd_names", "many", "ranking"):
        for figure in bs.figures(result(name)).values():
            with mpl.rc_context({"svg.fonttype": "none"}):
                figure.savefig(drawing := io.StringIO(), format="svg")
            assert "<tspan" not in drawing.getvalue()


def test_the_users_settings_neither_change_nor_matter(page, page_of, result):
    expected = page("coin").source
    with mpl.rc_context({"text.usetex": True, "axes.grid": True, "font.size": 30}):
        before = dict(mpl.rcParams)
        assert page_of(result("coin")).source == expected
        assert dict(mpl.rcParams) == before


@pytest.mark.parametrize(
    "rows",
    [
        [(1e9 + 1e-3, 1e9, 1e9 + 2e-3)] * 2,
        [(1e-200, 0, 3e-200)] * 2,
        [(np.inf, 3, np.inf), (5, 2, 9)],
        [(0, np.nan, np.nan)] * 2,
        [(np.nan,) * 3] * 2,
    ],
)
def test_a_forest_draws_extreme_numbers(rows):
    table = pd.DataFrame(rows, ["mle", "nuts"], ["estimate", "lower", "upper"], dtype=float)
    assert svg.picture(forests.forest("a", table), "a").problem == ""


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.floats(-1000, 1000), st.floats(0.01, 100), st.integers(-15, 15))
def test_each_tick_is_labelled_with_its_value(start, width, power):
    low, high = start * 10.0**power, (start + width) * 10.0**power
    axes = Figure().add_subplot()
    draw_on(axes, Chart("", lambda axes: axes.set_xlim(low, high)))
    shown = [float(label.get_text().replace("−", "-").replace(",", "")) for label in axes.get_xticklabels()]
    assert len(shown) > 1
    assert shown == pytest.approx(list(axes.get_xticks()), abs=1e-6 * (high - low))


def test_two_distant_peaks_are_not_blurred():
    draws = np.random.default_rng(1).normal(np.tile([-3, 3], 2000), 0.2)
    heights = densities.density(draws)[1]
    assert heights.max() == pytest.approx(stats.norm(0, 0.2).pdf(0) / 2, rel=0.25)  # Scott's rule alone gives a third
