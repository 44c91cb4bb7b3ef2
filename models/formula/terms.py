"""The algebra of terms (Wilkinson and Rogers, 1973), with lme4's group terms."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from bayescope.models.errors import InputError
from bayescope.models.formula.syntax import Node, bound, parse, quoted

MAX_COEFFICIENTS = 5_000  # the curvature matrix grows with its square: 200 MB here

Term = tuple[Node, ...]
"""The factors that are multiplied together. The intercept has none."""


@dataclass(frozen=True)
class GroupTerm:
    """`(terms | grouping)`, or `(terms || grouping)` if the effects are not `correlated`."""

    terms: tuple[Term, ...]
    grouping: Term
    correlated: bool


@dataclass(frozen=True)
class Formula:
    """A formula with its shorthand expanded.

    Attributes:
        terms: In order of degree, so the intercept is first.
        written: The right-hand side as it was typed, with the terms that it takes away.
    """

    outcome: Node
    terms: tuple[Term, ...]
    offsets: tuple[Node, ...]
    groups: tuple[GroupTerm, ...]
    written: Node


def term_label(term: Term) -> str:
    return ":".join(factor.label for factor in term) or "Intercept"


def read_formula(text: str, others: Sequence[str] = ()) -> Formula:
    """Parse and expand a formula. A `.` in it stands for the columns `others`."""
    if not isinstance(text, str):
        raise InputError(f"The formula must be text such as 'y ~ x', but it is a {type(text).__name__}.")
    tree = parse(text)
    if tree.kind != "~" or tree.arguments[0].kind == "~":
        raise InputError(f"The formula {text!r} needs one ~, between the outcome and the predictors, as in 'y ~ x'.")
    outcome, right = tree.arguments
    if right.kind in ("|", "||") and tree.source.endswith(right.source):
        raise InputError(f"A group term needs its brackets, which {text!r} lacks. Write it as in y ~ x + (1 | group).")
    terms, offsets, groups = [], [], []
    expansion = _Expansion(others)
    for term in expansion.with_intercept(right):
        if not any(_stands_alone(factor) for factor in term):
            terms.append(term)
        elif len(term) > 1:
            raise InputError(f"{term_label(term)} is not a term: an offset or a group term can only be added with +.")
        elif term[0].calls("offset"):
            offsets.append(bound(term[0], ("x",), 1)["x"])
        else:
            groups += expansion.group_terms(term[0])
    return Formula(outcome, tuple(terms), tuple(offsets), tuple(groups), right)


def _stands_alone(factor: Node) -> bool:
    return factor.kind in ("|", "||") or factor.calls("offset")


def _distinct(terms: Iterable[Term]) -> list[Term]:
    """Each term once, whatever the order of its factors."""
    found: dict[frozenset[Node], Term] = {}
    for term in terms:
        found.setdefault(frozenset(term), tuple(dict.fromkeys(term)))
        if len(found) > MAX_COEFFICIENTS:
            raise InputError(f"The formula expands to more than {MAX_COEFFICIENTS:,} terms. Use fewer interactions.")
    return list(found.values())


def _products(left: list[Term], right: list[Term]) -> list[Term]:
    return _distinct(a + b for a in left for b in right)


@dataclass(frozen=True)
class _Expansion:
    others: Sequence[str]

    def with_intercept(self, node: Node) -> list[Term]:
        return sorted(self.added([()], node, "+"), key=len)

    def group_terms(self, bar: Node) -> list[GroupTerm]:
        terms, groupings = self.with_intercept(bar.arguments[0]), self.added([], bar.arguments[1], "+")
        nested = any(_stands_alone(factor) for term in terms + groupings for factor in term)
        if nested or not terms or not groupings or () in groupings:
            raise InputError(f"({bar.source}) is not a group term. Write it as (1 | group) or (1 + x | group).")
        return [GroupTerm(tuple(terms), grouping, bar.kind == "|") for grouping in groupings]

    def added(self, terms: list[Term], node: Node, sign: str) -> list[Term]:
        """`terms` plus or minus those of `node`. Adding 0 takes the intercept away."""
        if node.kind == "sum" and sign == "+":
            for part_sign, part in zip(node.value, node.arguments, strict=True):
                # One column more needs no pass over the others, which would be quadratic in a wide formula.
                plain = part_sign == "+" and part.kind == "name" and part.source != "."
                terms = [*terms, (part,)] if plain else self.added(terms, part, part_sign)
            return _distinct(terms)
        if node.kind == "number" and node.value in (0, 1):
            return _distinct([(), *terms]) if (sign == "+") == bool(node.value) else [term for term in terms if term]
        if sign == "+":
            return _distinct(terms + self.expanded(node))
        if node.calls("offset"):
            raise InputError(f"{node.source} cannot be subtracted. Put the sign inside it, as in + offset(-x).")
        removed = {frozenset(term) for term in self.expanded(node)}
        return [term for term in terms if frozenset(term) not in removed]

    def expanded(self, node: Node) -> list[Term]:
        if node.source == ".":
            return [(Node("name", name, source=quoted(name)),) for name in self.others]
        if node.kind in ("name", "call", "|", "||"):
            return [(node,)]
        if node.kind == "sum":
            return self.added([], node, "+")
        if node.kind in (":", "*", "/") and not any(side.kind == "number" for side in node.arguments):
            left, right = (self.expanded(side) for side in node.arguments)
            if node.kind == "/":
                return _distinct(left + _products([sum(left, ())], right))
            return _distinct((left + right if node.kind == "*" else []) + _products(left, right))
        if node.kind == "**" and node.arguments[1].kind == "number":
            base, power = self.expanded(node.arguments[0]), node.arguments[1].value
            # R reads x**2 as x, which is never what was meant.
            if len(base) > 1 and power >= 1 and power.is_integer():
                terms = base
                for _ in range(min(int(power), len(base)) - 1):
                    terms = _products(terms, base)
                return terms
        raise InputError(f"{node.source} is not a term of a formula. For arithmetic, write I({node.source}).")
