import pytest

from bayescope import InputError
from bayescope.models.tables import check_no_stray_words, read_table, split_table


def table_of(tmp_path, text):
    (tmp_path / "table.csv").write_text(text)
    return read_table(tmp_path / "table.csv")


def test_parts_keep_their_lines_and_a_stray_word_spoils_only_its_own(tmp_path):
    parts = split_table(table_of(tmp_path, "site,y\n2,1\n1,2\n,3\n2,oops\n1,5\n2,6\n"), "site")
    assert repr(list(parts)) == "[1, 2]"
    assert parts[1]["y"].to_dict() == {3: 2, 6: 5}
    with pytest.raises(InputError, match="'oops' in line 5"):
        check_no_stray_words(parts[2]["y"])


def test_an_ambiguous_number_stays_so_when_it_is_split_and_read_again(tmp_path):
    part = split_table(table_of(tmp_path, "site;y\na;1.234\na;2.345\nb;3.456\n"), "site")["a"]
    with pytest.raises(InputError, match="decimals or thousands"):
        check_no_stray_words(read_table(part)["y"])


@pytest.mark.parametrize(
    ("by", "cause"), [("sight", "Did you mean 'site'"), ("note", "empty"), ("site", "'North' in line 4")]
)
def test_a_column_that_cannot_name_the_parts_is_refused(tmp_path, by, cause):
    with pytest.raises(InputError, match=cause):
        split_table(table_of(tmp_path, "site,y,note\nnorth,1,\nnorth,2,\nNorth,3,\n"), by)
