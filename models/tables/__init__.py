"""Tables as people save them. docs/tables.md states the rules. Importing this does not import PyMC."""

from bayescope.models.tables.reading import read_table
from bayescope.models.tables.splitting import split_table
from bayescope.models.tables.strays import check_no_stray_words

__all__ = ["check_no_stray_words", "read_table", "split_table"]
