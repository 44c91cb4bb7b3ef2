"""Numbers and names as a reader sees them, in the terminal and on the page alike."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Iterable

from rich.cells import cell_len, set_cell_size

from bayescope.inference.findings import listed
from bayescope.inference.results import LEVEL

INTERVAL = f"{LEVEL:.0%} interval"
NO_NUMBER = "-"

_MOST_DIGITS = 12
# Controls, lone surrogates and line separators; then the marks that reorder text, and the two that XML forbids.
_UNSAFE_CATEGORIES = ("Cc", "Cs", "Zl", "Zp")
_UNSAFE = frozenset("\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069\ufffe\uffff")
# Inside quotes, a folder's name may hold spaces.
_FOLDERS = re.compile(r"""(?<=['"])(?:[A-Z]:|~)?[/\\][^'"\n]*[/\\]|(?<![^\s(=])(?:[A-Z]:|~)?[/\\][^\s'"]*[/\\]""")


def printable(text: object, keep: str = "") -> str:
    """Text whose control characters, other than those in `keep`, are written as escapes such as \\x1b."""
    text = str(text)
    if text.isprintable():
        return text
    return "".join(
        ascii(c)[1:-1] if c not in keep and (c in _UNSAFE or unicodedata.category(c) in _UNSAFE_CATEGORIES) else c
        for c in text
    )


def number(value: float, sd: float = math.nan, digits: int = 3) -> str:
    """A value to the decimal place at which its `sd` has `digits` significant digits, or itself does without one."""
    if not math.isfinite(value):
        return NO_NUMBER if math.isnan(value) else str(value)
    scale = sd if 0 < sd < math.inf else abs(value)
    if scale == 0:
        return "0"
    largest = _exponent(max(abs(value), scale), digits)
    decimals = min(digits - 1 - _exponent(scale, digits), _MOST_DIGITS - 1 - largest)
    if -5 < largest < 9:
        return f"{value:z,.{max(decimals, 0)}f}"
    if round(value, decimals) == 0:
        return "0"
    mantissa, exponent = f"{value:.{max(decimals + _exponent(abs(value), digits), 0)}e}".split("e")
    return f"{mantissa}e{int(exponent)}"


def fixed(value: float, decimals: int = 2, sign: str = "") -> str:
    """A value with no unit, such as a ratio. `sign` is "+" to mark positive ones."""
    if not abs(value) < 1e7:
        return number(value)
    return f"{value:{sign if round(value, decimals) else ''}z,.{decimals}f}"


def interval(lower: float, upper: float, sd: float = math.nan) -> str:
    return NO_NUMBER if math.isnan(lower) and math.isnan(upper) else f"{number(lower, sd)} to {number(upper, sd)}"


def is_number(text: str) -> bool:
    """Whether a table's cell holds what the functions above return, or nothing."""
    return text in ("", NO_NUMBER) or bool(re.match(r"[-+]?(\d|inf\b)", text))


def typeset(numbers: str) -> str:
    """Numbers with the signs of print in place of ASCII's. This is not for users' text."""
    return "–" if numbers == NO_NUMBER else re.sub(r"(?<!\w)-", "−", numbers).replace("inf", "∞")


def shortened(text: object, width: int) -> str:
    """A name in at most `width` columns. Its middle gives way, since names often differ only at the end."""
    text = printable(text)
    if cell_len(text) <= width:
        return text
    return f"{set_cell_size(text, width // 2).rstrip()}…{set_cell_size(text[::-1], (width - 1) // 2)[::-1].lstrip()}"


def without_folders(message: str) -> str:
    """An error's text with each absolute path cut to its last name, so that a page shows no one's folders."""
    return _FOLDERS.sub("", message)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def duration(seconds: float) -> str:
    return f"{seconds / 60:,.0f} min" if seconds >= 600 else f"{fixed(seconds, 2 if seconds < 10 else 0)} s"


def named(methods: Iterable[str]) -> str:
    return listed([method.upper() for method in methods])


def _exponent(value: float, digits: int) -> int:
    """The power of ten of a value once it is rounded, so that 0.09996 counts as 0.100."""
    return int(f"{value:.{digits - 1}e}".partition("e")[2])
