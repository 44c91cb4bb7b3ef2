"""Text that was meant as numbers never becomes levels."""

import pandas as pd
import pytest

from bayescope import InputError
from bayescope.models.tables import check_no_stray_words, read_table


def column(tmp_path, cells):
    (tmp_path / "table.csv").write_text(
        "\n".join(["id;x", *(f"{at};{cell}" for at, cell in enumerate(cells.split("|")))])
    )
    return read_table(tmp_path / "table.csv")["x"]


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ("1.5|NA|about 2|3|4", "'about 2' in line 4, among numbers"),
        ("kg|1|2|3", "'kg' in line 2"),
        ("1.5|2,5|3.5", "'2,5' in line 3, but '1.5' elsewhere"),
        ("870|1.234|2.345", "'1.234' in line 3, whose mark"),
        ("870|1,234|2,345", "'1,234' in line 3, whose mark"),
        ("1.5 kg|2 kg|3 kg|4 kg", "'1.5 kg' in line 2, which is no plain number"),
        ("$1,200|$35|$4|$18", r"'\$1,200' in line 2"),
        ("2024-01-01|2024-01-02|2024-01-03|2024-01-04", "'2024-01-01' in line 2"),
        ("None|None|10|10|20|20", "'None' in line 2"),
        ("yes|no|Yes|yes", "'Yes' in line 4, but 'yes' elsewhere"),
    ],
)
def test_the_error_names_the_line_and_the_value(tmp_path, cells, cause):
    with pytest.raises(InputError, match=cause):
        check_no_stray_words(column(tmp_path, cells))


@pytest.mark.parametrize(
    "cells",
    ["None|Low|High|NA", "AA|Aa|aa|AA", "5 mg|5 mg|10 mg|10 mg", "18-25|26-35|36-45|46+", "S1|S2|S3|S4", "0|low|high"],
)
def test_labels_pass_as_they_are(tmp_path, cells):
    labels = column(tmp_path, cells)
    check_no_stray_words(labels)
    assert labels.tolist() == cells.split("|")


def test_whole_numbers_made_text_are_levels_only_if_they_are_few():
    table = read_table(pd.DataFrame({"year": [2020, 2021] * 10, "age": range(20, 40)}).astype(str))
    check_no_stray_words(table["year"])
    with pytest.raises(InputError, match=r"'20' in row 0.*stored as text"):
        check_no_stray_words(table["age"])


def test_a_word_among_a_dataframes_numbers_is_named_by_its_row_label():
    table = read_table(pd.DataFrame({"dose (mg)": [1.5, "oops", 3, None]}, index=list("abcd")))
    with pytest.raises(InputError, match=r"'oops' in row b.*C\(`dose \(mg\)`\)"):
        check_no_stray_words(table["dose (mg)"])
