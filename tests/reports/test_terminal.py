import pytest
from rich.cells import cell_len

from bayescope.reports.terminal import render


@pytest.mark.parametrize("name", ["coin", "multilevel", "separated", "thousand", "ranking", "many"])
def test_a_result_fits_a_narrow_terminal(result, monkeypatch, name):
    monkeypatch.setenv("COLUMNS", "80")
    lines = render(result(name)).splitlines()
    assert max(map(cell_len, lines)) <= 80
    assert len(lines) < 100


def test_a_name_cannot_send_escape_codes(result):
    text = render(result("odd_names"))
    assert "\x1b" not in text
    assert "\\x1b" in text


def test_a_finding_that_methods_share_is_shown_once(result):
    text = render(result("separated"))
    assert text.count("(dropped_rows)") == 1
    assert "MLE, undefined (separation)" in text
