"""Formula text as a tree. Nothing here, or anywhere else, hands that text to Python."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any, NamedTuple, NoReturn

from bayescope.models.errors import InputError

_IN_A_NAME = r"""[^\s`'"()\[\]{},~|&<>=!+\-*/%:^]"""
_TOKEN = re.compile(
    rf"""(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?(?!{_IN_A_NAME}))
    |(?P<name>{_IN_A_NAME}+)|`(?P<quoted>(?:[^`]|``)+)`|(?P<string>'[^']*'|"[^"]*")
    |(?P<symbol>\*\*|\|\||[<>=!]=|\S)""",
    re.VERBOSE,
)
# Infix operators, from the loosest to the tightest. A sign binds between ":" and "**", so -x**2 is -(x**2).
_OPERATORS = ("~", "| ||", "&", "< <= > >= == !=", "+ -", "* / %", ":", "** ^")
_BINDING = {symbol: level for level, symbols in enumerate(_OPERATORS) for symbol in symbols.split()}
_TRUTHS = {"True": 1.0, "TRUE": 1.0, "False": 0.0, "FALSE": 0.0}
MAX_DEPTH = 50  # far beyond any real formula, and well inside Python's recursion limit


@dataclass(frozen=True)
class Node:
    """One piece of a formula. Two nodes are equal if they mean the same, however they were spaced.

    Attributes:
        kind: "name", "number", "string", "list", "call", "keyword", "level" (`y['yes']`), "sum", or an operator.
        value: The name, the literal, or for a sum the sign of each argument.
        source: The text that it was read from.
    """

    kind: str
    value: Any = None
    arguments: tuple[Node, ...] = ()
    source: str = field(default="", compare=False)

    @property
    def label(self) -> str:
        return self.value if self.kind == "name" else self.source.replace("`", "")

    def calls(self, *functions: str) -> bool:
        return self.kind == "call" and self.value in functions

    def walk(self) -> Iterator[Node]:
        yield self
        for argument in self.arguments:
            yield from argument.walk()


class _Token(NamedTuple):
    kind: str
    text: str
    start: int
    end: int


def parse(text: str, what: str = "formula") -> Node:
    """The tree of all of `text`. `what` names the text in an error."""
    parser = _Parser(text, what)
    tree = parser.expression(0, 0)
    if parser.next.kind != "end":
        parser.refuse("an operator such as +")
    return tree


def quoted(name: str) -> str:
    """A column's name as a formula must spell it."""
    token = _TOKEN.fullmatch(name)
    plain = token and token.lastgroup == "name" and name != "." and name not in _TRUTHS
    return name if plain else f"`{name.replace('`', '``')}`"


def suggestion(word: str, choices: list[str], most: int = 12) -> str:
    """A sentence that offers the choice nearest to `word`, or failing that lists the first few."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    if near := get_close_matches(word.lower(), by_lower_case, n=1):
        return f"Did you mean {by_lower_case[near[0]]}?"
    return f"Choose from: {', '.join(choices[:most])}{', ...' if len(choices) > most else '.'}"


class _Parser:
    """Precedence climbing (Pratt, 1973)."""

    def __init__(self, text: str, what: str) -> None:
        self.text, self.what, self.position = text, what, 0
        self.tokens = [_Token(str(m.lastgroup), m[str(m.lastgroup)], *m.span()) for m in _TOKEN.finditer(text)]
        self.tokens += [_Token("end", "", len(text), len(text))] * 2

    @property
    def next(self) -> _Token:
        return self.tokens[self.position]

    def take(self, *symbols: str) -> str | None:
        token = self.next
        if token.kind != "symbol" or token.text not in symbols:
            return None
        self.position += 1
        return token.text

    def refuse(self, wanted: str) -> NoReturn:
        found = (
            "it ends" if self.next.kind == "end" else f"it has {self.next.text!r} at character {self.next.start + 1}"
        )
        hint = " A column name with spaces or symbols goes between backticks, as in `dose (mg)`."
        raise InputError(
            f"The {self.what} {self.text!r} cannot be read: {found} where {wanted} should be."
            + (hint if self.what == "formula" and self.next.kind != "end" else "")
        )

    def node(self, start: int, kind: str, value: Any = None, *arguments: Node) -> Node:
        return Node(kind, value, arguments, self.text[start : self.tokens[self.position - 1].end])

    def expression(self, loosest: int, depth: int) -> Node:
        start = self.next.start
        left = self.operand(depth)
        while self.next.kind == "symbol" and (binding := _BINDING.get(self.next.text, -1)) >= loosest:
            depth += 1
            if binding == _BINDING["+"]:  # kept flat, so that a sum of thousands of terms is not a deep tree
                signs, parts = ["+"], [left]
                while sign := self.take("+", "-"):
                    signs.append(sign)
                    parts.append(self.expression(binding + 1, depth))
                left = self.node(start, "sum", tuple(signs), *parts)
            else:
                operator = str(self.take(self.next.text)).replace("^", "**")
                right = self.expression(binding if operator == "**" else binding + 1, depth)
                left = self.node(start, operator, None, left, right)
        return left

    def operand(self, depth: int) -> Node:
        if depth > MAX_DEPTH:
            raise InputError(f"The {self.what} is nested more than {MAX_DEPTH} deep. Compute its parts as columns.")
        kind, text, start, _ = self.next
        if sign := self.take("+", "-"):
            return self.node(start, "sum", (sign,), self.expression(_BINDING["**"], depth + 1))
        if self.take("("):
            return self.closed(self.expression(1, depth + 1), ")")
        if self.take("{"):
            return self.node(start, "call", "I", self.closed(self.expression(1, depth + 1), "}"))
        if self.take("["):
            return self.node(start, "list", None, *self.arguments("]", depth))
        if kind in ("symbol", "end"):
            self.refuse("a name or a number")
        self.position += 1
        if kind == "number" or (kind == "name" and text in _TRUTHS):
            return self.node(start, "number", _TRUTHS[text] if text in _TRUTHS else float(text))
        if kind == "string":
            return self.node(start, "string", text[1:-1])
        if kind == "name" and self.take("("):
            return self.node(start, "call", text, *self.arguments(")", depth))
        name = self.node(start, "name", text.replace("``", "`"))
        if self.take("["):
            return self.node(start, "level", self.closed(self.operand(depth + 1), "]"), name)
        return name

    def arguments(self, closing: str, depth: int) -> list[Node]:
        found: list[Node] = []
        while not self.take(closing):
            if found and not self.take(","):
                self.refuse(f"a comma or {closing!r}")
            kind, text, start, _ = self.next
            if named := (kind == "name" and self.tokens[self.position + 1][:2] == ("symbol", "=")):
                self.position += 2
            argument = self.expression(1, depth + 1)
            found.append(self.node(start, "keyword", text, argument) if named else argument)
        return found

    def closed(self, inner: Node, closing: str) -> Node:
        if not self.take(closing):
            self.refuse(repr(closing))
        return inner


def bound(call: Node, names: tuple[str, ...], required: int) -> dict[str, Node]:
    """A call's arguments by name. The first `required` of `names` must be among them."""
    pairs = [
        (argument.value, argument.arguments[0]) if argument.kind == "keyword" else (name, argument)
        for name, argument in zip(names, call.arguments, strict=False)
    ]
    given = dict(pairs)
    if len(given) < len(call.arguments) or not set(names[:required]) <= set(given) <= set(names):
        raise InputError(f"{call.source} has the wrong arguments. Write {call.value}({', '.join(names)}).")
    return given
