"""A table gives the same values however it was saved, or an error that names the cause."""

import subprocess
import sys
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bayescope import InputError
from bayescope.models.tables import delimited, read_table, reading

CLEAN = {
    "site": ["north", "south", "east", "south"],
    "dose": [1.5, -2.25, 3.0, 4.5],
    "income": [12000, 45500, 870, 3200],
}
HEAD = "site,dose,income\n"
BODY = "north,1.5,12000\nsouth,-2.25,45500\neast,3,870\nsouth,4.5,3200\n"
GERMAN = "site;dose;income\nnorth;1,5;12.000\nsouth;-2,25;45.500\neast;3;870\nsouth;4,5;3.200\n"


@pytest.fixture
def read(tmp_path):
    def read(text, saved_as="utf-8", **options):
        (tmp_path / "table.csv").write_bytes(text.encode(saved_as))
        return read_table(tmp_path / "table.csv", **options)

    return read


UNTIDY = {
    "clean": HEAD + BODY,
    "byte-order mark": "\ufeff" + HEAD + BODY,
    "Windows line ends": (HEAD + BODY).replace("\n", "\r\n"),
    "old Mac line ends": (HEAD + BODY).replace("\n", "\r"),
    "tabs": (HEAD + BODY).replace(",", "\t"),
    "semicolons": (HEAD + BODY).replace(",", ";"),
    "decimal commas and thousands points": GERMAN,
    "thousands spaces": GERMAN.replace(".", "\u00a0"),
    "thousands commas": HEAD + BODY.replace("12000", '"12,000"'),
    "separator hint": "sep=;\n" + GERMAN,
    "title": "Doses by site\n\n" + HEAD + BODY,
    "padded title": "Doses by site,,\n,,\n" + HEAD + BODY,
    "title with commas": "Doses, sites, incomes, 2024\n" + HEAD + BODY,
    "export details": "# Exported: today, noon, UTC\nrows,4\n" + HEAD + BODY,
    "two header rows": "Where,Values,\n" + HEAD + BODY,
    "empty rows": HEAD + "\n" + BODY.replace("east", ",,\n\neast") + ",,\n\n",
    "stray spaces": (HEAD + BODY).replace(",", " , ").replace("\n", " \n"),
    "spaces around quotes": HEAD + BODY.replace("north,1.5,", '"north" , "1.5" ,'),
    "trailing separators": (HEAD + BODY).replace("\n", ",\n"),
    "trailing separators in the data only": HEAD + BODY.replace("\n", ",\n"),
    "typographic minus": HEAD + BODY.replace("-", "−"),
    "full-width digits": HEAD + BODY.replace("870", "８７０"),
    "total": HEAD + BODY + "Total,6.75,61570\n",
    "mean": HEAD + BODY + "Mean,1.69,15392\n",
    "footnote": HEAD + BODY + "\nDoses are in mg\n",
    "total and source": HEAD + BODY + "合计,6.75,61570\nSource: simulated\n",
}


@pytest.mark.parametrize("form", UNTIDY)
def test_an_untidy_file_gives_the_clean_table(read, form):
    assert read(UNTIDY[form]).to_dict("list") == CLEAN


REFUSED = {
    "Line 3 has 4 cells": HEAD + "north,1.5,12000\nsouth,-2,25,45500\neast,3,870\neast,4,870\n",
    "Line 3 has 2 cells": HEAD + "north,1.5,12000\nsouth,45500\neast,3,870\neast,4,870\n",
    "Line 2 has a quote": 'y,note\n1,"open\n2,b\n3,c\n',
    "Line 6 .* summary": HEAD + BODY + "Total,99,99\n",
    "Line 6 .*61570.* summary": HEAD + BODY + ",6.75,61570\n",
    "Line 6 .Mean": HEAD + BODY + "Mean,1.69,15392\nSD,2.9,20649\n",
    "column names": "1,2\n3,4\n5,6\n",
    "no rows of data": HEAD,
    "no rows": "",
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_file_that_cannot_be_read_with_certainty_is_refused(read, cause):
    with pytest.raises(InputError, match=cause):
        read(REFUSED[cause])


def test_rows_are_numbered_by_their_lines(read):
    table = read('Title\n\ny,note\n1,"two\nlines"\n\n2\n3,x\n')
    assert table["y"].to_dict() == {4: 1, 7: 2, 8: 3}
    assert table.index.name == "line"


def test_marks_are_missing_among_numbers_and_levels_among_words(read):
    table = read("dose,y,ok\nNone,1,TRUE\nNA,NA,false\nLow,n/a,NA\n#N/A,#DIV/0!,true\nLow,,true\n")
    assert table["dose"].fillna("missing").tolist() == ["None", "NA", "Low", "missing", "Low"]
    np.testing.assert_array_equal(table["y"], [1, np.nan, np.nan, np.nan, np.nan])
    assert table["ok"].tolist() == [True, False, pd.NA, True, True]


def test_a_level_that_sounds_like_a_summary_is_data(read):
    assert len(read("knee,y\nTotal,1\nPartial,2\nPartial,4\nTotal,7\n")) == 4
    assert len(read("rating,y\nPoor,1\nGood,2\nGood,4\nAverage,7\n")) == 4


def test_one_column_may_have_decimal_commas(read):
    assert read("y\n1,5\n2,25\n3\n")["y"].tolist() == [1.5, 2.25, 3]


def test_names_may_be_absent_repeated_or_numbers(read):
    assert list(read(",x,x\n0,1,2\n1,3,4\n")) == ["column 1", "x (column 2)", "x (column 3)"]
    assert list(read("Sales\ncountry,2019,2020\nPeru,1,2\nChad,3,4\n")) == ["country", "2019", "2020"]


def test_long_identifiers_are_not_merged(read):
    assert read("id,y\n110101199003070001123,1\n110101199003070001124,2\n")["id"].nunique() == 2


@pytest.mark.parametrize("encoding", ["gbk", "utf-16"])
def test_another_encoding_must_be_named(read, encoding):
    text = "收入,y\n高,1\n低,2\n"
    with pytest.raises(InputError, match="--encoding"):
        read(text, encoding)
    assert read(text, encoding, encoding=encoding)["收入"].tolist() == ["高", "低"]


def test_a_bad_byte_far_down_names_the_option_too(read):
    with pytest.raises(InputError, match="--encoding"):
        read("g,y\n" + "a,1\n" * 9000 + "é,2\n", "cp1252")
    with pytest.raises(InputError, match="'klingon' is not an encoding"):
        read(HEAD + BODY, encoding="klingon")


def test_a_path_is_a_local_file_of_bounded_size(tmp_path, read, monkeypatch):
    for source, cause in [(tmp_path / "absent.csv", "no file"), (tmp_path, "folder"), ([1, 2], "not list")]:
        with pytest.raises(InputError, match=cause):
            read_table(source)
    read(HEAD + BODY)
    with pytest.raises(InputError, match="no file"):
        read_table((tmp_path / "table.csv").as_uri())
    monkeypatch.setattr(reading, "MAX_FILE_BYTES", 10)
    with pytest.raises(InputError, match="limit"):
        read(HEAD + BODY)


@pytest.mark.parametrize("name", ["table.xlsx", "table.parquet"])
def test_a_damaged_file_is_refused(tmp_path, name):
    (tmp_path / name).write_text(HEAD + BODY)
    with pytest.raises(InputError, match="not a readable"):
        read_table(tmp_path / name)


def test_a_workbook_with_a_cover_a_title_and_merged_cells(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["About these data"])
    sheet = book.create_sheet()
    for row in [
        [],
        ["Title"],
        [None, "site", "x", "y"],
        [None, "a", 1.234, 1],
        [None, None, 2.345, "n/a"],
        [None, 7, 3, "2"],
    ]:
        sheet.append(row)
    sheet.merge_cells("B4:B5")
    book.save(tmp_path / "table.xlsx")
    expected = {"site": ["a", "a", "7"], "x": [1.234, 2.345, 3], "y": [1, np.nan, 2]}
    pd.testing.assert_frame_equal(
        read_table(tmp_path / "table.xlsx"), pd.DataFrame(expected, pd.Index([4, 5, 6], name="line"))
    )


def test_parquet_keeps_its_types_and_its_named_index(tmp_path):
    pd.DataFrame(CLEAN).set_index("site").to_parquet(tmp_path / "table.parquet")
    table = read_table(tmp_path / "table.parquet")
    assert table.to_dict("list") == CLEAN
    assert table.index.tolist() == [1, 2, 3, 4]


def test_a_dataframe_is_tidied_in_a_copy():
    frame = pd.DataFrame(
        {
            "x ": ["1.5", "NA"],
            0: [Decimal("0.5"), 2],
            "id": ["007", "8"],
            "g": pd.Categorical(["2.5", "1"]),
            "t": [" a", ""],
        },
        index=["r", "r"],
    )
    before = frame.copy()
    table = read_table(frame)
    pd.testing.assert_frame_equal(frame, before)
    expected = {"x": [1.5, np.nan], "0": [0.5, 2], "id": ["007", "8"], "g": frame["g"].array, "t": ["a", np.nan]}
    pd.testing.assert_frame_equal(table, pd.DataFrame(expected, index=["r", "r"]))


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(st.tuples(st.floats(allow_nan=False), st.text('ab,;" \n收', max_size=4)), min_size=1, max_size=8),
    st.sampled_from([(",", "."), ("\t", "."), (";", ","), (";", ".")]),
)
def test_what_pandas_writes_is_read_back_exactly_by_both_readers(tmp_path_factory, rows, marks):
    frame = pd.DataFrame([(0.5, "k"), *((number, f"<{text}>") for number, text in rows)], columns=["x", "label"])
    path = tmp_path_factory.getbasetemp() / "written.csv"
    frame.to_csv(path, sep=marks[0], decimal=marks[1], index=False)
    table = read_table(path)
    assert table["x"].tolist() == frame["x"].tolist()
    assert table["label"].str.replace(" ", "").tolist() == frame["label"].str.replace(" ", "").tolist()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "_plain_columns", lambda *_: None)
        pd.testing.assert_frame_equal(read_table(path), table)


def test_reading_does_not_import_pymc():
    subprocess.run(
        [sys.executable, "-c", "import sys, bayescope.models.tables; assert 'pymc' not in sys.modules"], check=True
    )


@pytest.mark.parametrize("remark", ['"fine"', '"said ""NA"", twice"'])
def test_a_bare_na_is_missing_where_all_labels_are_quoted_as_r_writes_them(read, remark):
    table = read(f'"region","y","remark"\n"NA",1e-3,{remark}\nNA,2,NA\n"EU",3,"a,NA,b"\n')
    assert table["region"].fillna("missing").tolist() == ["NA", "missing", "EU"]
    assert table["remark"].iloc[1:].fillna("missing").tolist() == ["missing", "a,NA,b"]
