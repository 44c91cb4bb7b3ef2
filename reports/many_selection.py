"""What many fits have in common: their parameters, and their findings by kind."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass

from bayescope.inference.findings import Finding, listed
from bayescope.inference.many_results import ManyFits
from bayescope.reports.selection import LONG_VECTOR, Remark, gravity


@dataclass(frozen=True)
class SharedFinding:
    """One kind of finding: the first that was made, and the `names` of all the data sets that have one."""

    remark: Remark
    names: tuple[Hashable, ...]
    alike: bool

    @property
    def lead(self) -> str:
        """The words to put before the message, which may hold one data set's own numbers."""
        return f"In {listed(self.names)}" + (": " if self.alike else f". For example, in {self.names[0]}: ")


def shared_findings(many: ManyFits) -> list[SharedFinding]:
    """Each kind of finding once, the gravest first."""
    kinds: dict[tuple[str, str], list[tuple[Hashable, str, Finding]]] = {}
    for name, method, finding in many.findings():
        kinds.setdefault((finding.code, finding.status), []).append((name, method, finding))
    shared = []
    for found in kinds.values():
        names, methods, findings = (tuple(dict.fromkeys(column)) for column in zip(*found, strict=True))
        shared.append(SharedFinding(Remark(findings[0], methods), names, len(findings) == 1))
    return sorted(shared, key=lambda one: -gravity(one.remark.finding))


def shared_parameters(many: ManyFits, limit: int) -> list[str]:
    """At most `limit` labels in the model's order. Group effects and long vectors are the first to be left out."""
    counts = Counter(label for one in many.summaries.values() for label in one.estimates.index.unique("parameter"))
    variable = {label: label.partition("[")[0] for label in counts}
    sizes = Counter(variable.values())
    effects = {name for _, _, finding in many.findings() if finding.code == "integrated" for name in finding.parameters}
    labels = [label for label in counts if variable[label] not in effects] or list(counts)
    chosen = set(sorted(labels, key=lambda label: (sizes[variable[label]] > LONG_VECTOR, -counts[label]))[:limit])
    return [label for label in labels if label in chosen]
