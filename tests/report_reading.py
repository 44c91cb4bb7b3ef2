"""Read a report as a browser would."""

import io
from collections import defaultdict
from html.parser import HTMLParser
from urllib.parse import unquote_to_bytes

import pandas as pd

NAMES = ["<b>$x$", "身高（厘米）", "=1+1", "<script>alert(1)", "a_very_long_name_" * 6, '"&amp;{{7*7}}\x1b']


class Html(HTMLParser):
    """A page's elements as (tag, attributes), its text by section, and the text inside its figures."""

    def __init__(self, path):
        super().__init__()
        self.path, self.source = path, path.read_text(encoding="utf-8")
        self.elements, self.figure_texts = [], []
        self._pieces, self._section, self._tag = defaultdict(list), None, None
        self.feed(self.source)
        self.sections = {name: " ".join(" ".join(texts).split()) for name, texts in self._pieces.items() if name}
        self.text = " ".join(self.sections.values())

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))
        self._tag = tag
        if tag == "section":
            self._section = dict(attributes)["id"]

    def handle_endtag(self, tag):
        self._tag = None

    def handle_data(self, data):
        (self.figure_texts if self._tag == "text" else self._pieces[self._section]).append(data)

    def download(self, name):
        (address,) = (attributes["href"] for _, attributes in self.elements if attributes.get("download") == name)
        return pd.read_csv(io.BytesIO(unquote_to_bytes(address.partition(",")[2])), engine="pyarrow")
