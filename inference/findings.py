"""What a check found, and the status that follows from it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

Status = Literal["ok", "suspect", "undefined", "failed"]

_NAMES_IN_A_MESSAGE = 6


@dataclass(frozen=True)
class Finding:
    """One thing that a check found. The terminal, the warnings, the JSON and the report all show this record.

    Attributes:
        code: The heading under which docs/findings.md explains it.
        parameters: The labels of the parameters involved.
        message: What was found.
        advice: What to do about it.
        status: The status that it gives its fit. "ok" marks a remark that casts no doubt on the numbers.
    """

    code: str
    parameters: tuple[str, ...]
    message: str
    advice: str
    status: Status = "ok"


class FitWarning(UserWarning):
    """Issued for each fit whose status is not "ok"."""


class NoAnswer(Exception):
    """Ends a method's work with the finding that says why it has no estimate. It never reaches the user."""

    def __init__(self, finding: Finding) -> None:
        self.finding = finding


def worst_status(findings: Iterable[Finding]) -> Status:
    return max((finding.status for finding in findings), key=get_args(Status).index, default="ok")


def listed(names: Sequence[object]) -> str:
    """Names as a message lists them: "a, b and c", with a count in place of a long tail."""
    words = [str(name) for name in names[:_NAMES_IN_A_MESSAGE]]
    if len(names) > len(words):
        words.append(f"{len(names) - len(words):,} more")
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
