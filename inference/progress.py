"""Say on standard error what is being worked on."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

_TITLES = {"compile": "Compiling", "mle": "MLE", "map": "MAP", "nuts": "NUTS", "advi": "ADVI"}


class Stages:
    """Times each stage, and shows them on one growing line.

    Args:
        shown: None shows them where someone is watching: on a terminal or in a notebook.
    """

    def __init__(self, shown: bool | None) -> None:
        self.shown = (sys.stderr.isatty() or "ipykernel" in sys.modules) if shown is None else shown
        self.seconds: dict[str, float] = {}

    def __enter__(self) -> Stages:
        return self

    def __exit__(self, *_: object) -> None:
        self._show("\n")

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        self._show(f"{' | ' * bool(self.seconds)}{_TITLES[name]} ... ")
        began = time.perf_counter()
        yield
        self.seconds[name] = time.perf_counter() - began
        self._show(f"{self.seconds[name]:.1f} s")

    def _show(self, text: str) -> None:
        if self.shown:
            print(text, end="", file=sys.stderr, flush=True)
