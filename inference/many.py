"""Fit one model to many data sets."""

from __future__ import annotations

import hashlib
import re
import tempfile
import time
import warnings
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bayescope.inference.findings import Finding, FitWarning
from bayescope.inference.many_results import ManyFits, Summary
from bayescope.inference.many_workers import Failure, run_each
from bayescope.inference.results import METHODS, Comparison
from bayescope.inference.settings import checked_settings, library_versions
from bayescope.models.errors import InputError

if TYPE_CHECKING:
    import pymc as pm


def fit_many(
    build: Callable[[Any], pm.Model],
    datasets: Mapping[Any, Any],
    *,
    executor: Executor | None = None,
    folder: str | PathLike[str] | None = None,
    methods: Sequence[str] = METHODS,
    seed: int | None = None,
    progress: bool | None = None,
    **options: Any,
) -> ManyFits:
    """`compare(build(data))` for each of `datasets`, by name. One that cannot be fitted goes in `failures`.

    Args:
        executor: Where the fits run, such as Dask's `client.get_executor()`. The default is this machine's cores.
        folder: Where each fit is saved as it ends, for `load`. A fit found there is used again if its data, model,
            settings and library versions are the same, so that a run that was killed resumes.
        seed: With a data set's name, it decides the seed of its fit, so that order and workers change nothing.
            The default is a new one, which `folder` then remembers.
        options: The other options of `compare`.
    """
    started = time.perf_counter()
    if not callable(build):
        raise InputError(f"build must be a function from a data set to a pm.Model, not {type(build).__name__}.")
    if not isinstance(datasets, Mapping) or not datasets:
        got = "it is empty" if isinstance(datasets, Mapping) else f"it is a {type(datasets).__name__}"
        raise InputError(f"datasets must map each name to its data, as in {{'a': data_a, 'b': data_b}}, but {got}.")
    settings = checked_settings(methods, seed, **options)
    place = None if folder is None else _prepared(folder)
    if seed is None and place:
        settings["seed"] = _remembered_seed(place, settings["seed"])

    results = run_each(partial(_fit_one, build, settings, place), datasets, executor, progress)
    summaries = {name: result for name, result in results.items() if not isinstance(result, Failure)}
    failures = {name: result.message for name, result in results.items() if isinstance(result, Failure)}
    many = ManyFits(
        _with_coding_findings(summaries), failures, settings, library_versions(), time.perf_counter() - started
    )
    if failures or many.needing_attention:
        first = "".join(f" For {name}: {cause}" for name, cause in islice(failures.items(), 1))
        warnings.warn(f"{many.headline()} See .findings() and .failures.{first}", FitWarning, stacklevel=2)
    return many


def _seed_of(seed: int, name: Hashable) -> int:
    """The seed for one data set, the same in every process."""
    return int.from_bytes(hashlib.sha256(f"{seed} {_spelled(name)}".encode()).digest()[:4])


def compare_in_worker(model: pm.Model, settings: Mapping[str, Any], name: Hashable) -> Comparison:
    """`compare` as a worker runs it: on one core and with the data set's own seed."""
    from bayescope.inference.comparison import compare

    return compare(model, **{**settings, "seed": _seed_of(settings["seed"], name), "cores": 1, "progress": False})


def _spelled(name: Hashable) -> str:
    return " ".join(map(str, name)) if isinstance(name, tuple) else str(name)


def _fit_one(
    build: Callable[[Any], pm.Model], settings: Mapping[str, Any], folder: Path | None, name: Hashable, data: Any
) -> Summary:
    model = build(data)
    import pymc as pm  # only here: a coordinator has no use for it, and a bad formula is refused sooner

    if not isinstance(model, pm.Model):
        raise InputError(f"build must return a pm.Model, but returned {type(model).__name__}.")
    if folder is None:
        return Summary.of(compare_in_worker(model, settings, name))

    from bayescope.inference.checks.cache import as_comparison
    from bayescope.inference.saving import load, save

    path = folder / _file_name(model, settings, name)
    with suppress(InputError):  # absent or damaged, so it is fitted again
        return replace(Summary.of(as_comparison(load(path))), path=path, resumed=True)
    comparison = compare_in_worker(model, settings, name)
    save(comparison, path, checks=False)
    return replace(Summary.of(comparison), path=path)


def _file_name(model: pm.Model, settings: Mapping[str, Any], name: Hashable) -> str:
    """A name that changes with anything that decides the fit, so that an old file is neither used nor overwritten."""
    from bayescope.inference.density.model import model_fingerprint

    decisive = _spelled(name), model_fingerprint(model), sorted(settings.items()), library_versions()
    readable = re.sub(r"\W+", "_", _spelled(name))[:40]
    return f"{readable}-{hashlib.sha256(repr(decisive).encode()).hexdigest()[:16]}.nc"


def _prepared(folder: str | PathLike[str]) -> Path:
    path = Path(folder).expanduser().absolute()
    try:
        path.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path).close()
    except OSError as error:
        raise InputError(f"Cannot save fits in the folder '{folder}': {error.strerror}. Choose another.") from None
    return path


def _remembered_seed(folder: Path, new: int) -> int:
    note = folder / "bayescope-seed.txt"
    with suppress(FileNotFoundError, ValueError):
        return int(note.read_text())
    note.write_text(f"{new}\n")
    return new


def _with_coding_findings(summaries: dict[Hashable, Summary]) -> dict[Hashable, Summary]:
    """Flag the data sets in which a parameter's label hides another meaning, as when the reference level is absent."""
    usual = next(iter(Counter(summary.codings for summary in summaries.values()).most_common(1)), ((), 0))[0]

    def flagged(summary: Summary) -> Summary:
        own = [coding for coding in summary.codings if coding not in usual]
        others = [coding for coding in usual if coding not in summary.codings]
        if not (own and others):
            return summary
        finding = Finding(
            "other_coding",
            (),
            f"This data set is coded unlike the others. Here: {' '.join(own)} Elsewhere: {' '.join(others)}",
            "Do not compare the coefficients concerned across data sets, or choose a reference level that all have.",
            "suspect",
        )
        return replace(summary, findings={method: (*found, finding) for method, found in summary.findings.items()})

    return {name: flagged(summary) for name, summary in summaries.items()}
