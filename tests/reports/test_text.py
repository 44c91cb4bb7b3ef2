import csv
import io
import math

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from bayescope.reports.spreadsheet import as_csv
from bayescope.reports.text import number, printable, shortened, without_folders


@pytest.mark.parametrize(
    ("value", "sd", "text"),
    [
        (0.557692, 0.0852, "0.5577"),
        (-1234567.891, 12.3, "-1,234,567.9"),
        (-1e-9, 0.5, "0.000"),
        (1.23456e-12, 1e-13, "1.235e-12"),
        (math.nan, 1, "-"),
    ],
)
def test_a_number_is_rounded_by_its_sd(value, sd, text):
    assert number(value, sd) == text


@given(st.floats(-1e6, 1e6), st.floats(1e-3, 1e3), st.integers(-30, 30))
def test_rounding_moves_a_number_by_under_a_hundredth_of_its_sd(value, sd, power):
    value, sd = value * 10.0**power, sd * 10.0**power
    assert abs(float(number(value, sd).replace(",", "")) - value) < sd / 100


@given(st.text(st.characters()), st.integers(5, 40))
def test_any_name_can_be_shown_and_shortened(name, width):
    assert not any(ord(character) < 32 for character in printable(name).encode().decode())
    assert cell_len(shortened(name, width)) <= width


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("No such file: '/home/a b/data.csv'", "No such file: 'data.csv'"),
        (r"in C:\Users\someone\model.py, line 3", "in model.py, line 3"),
        ("mg/kg/day is 1 / 2 of a/b", "mg/kg/day is 1 / 2 of a/b"),
    ],
)
def test_an_error_loses_its_folders_and_nothing_else(message, shown):
    assert without_folders(message) == shown


@given(st.sampled_from("=+-@\t"), st.text('ab(,"\n身', min_size=1))
def test_no_cell_of_a_csv_is_a_formula(start, rest):
    table = pd.DataFrame({start + rest: [-1.5]}, pd.Index([start + rest], name="name"))
    rows = list(csv.reader(io.StringIO(as_csv(table).decode("utf-8-sig"))))
    assert rows == [["name", f"'{start}{rest}"], [f"'{start}{rest}", "-1.5"]]
