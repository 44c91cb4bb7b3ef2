"""What each command does: it checks its paths, calls the library and shows the result."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import bayescope as bs
from bayescope.cli.by_column import fit_by_column
from bayescope.cli.json_output import as_json, comparison_document, many_document, ranking_document, rows_of
from bayescope.cli.model_file import load_model
from bayescope.cli.outputs import checked_output, new_report_path
from bayescope.inference.settings import checked_settings
from bayescope.models.errors import InputError
from bayescope.reports.spreadsheet import as_csv
from bayescope.reports.terminal import render
from bayescope.reports.text import printable

if TYPE_CHECKING:
    import pymc as pm

_FOR_TABLES = ("formula", "family", "link", "prior", "encoding", "by", "scheduler")
_FOR_MODEL_FILES = ("potential",)


def demo(options: Namespace) -> None:
    _compare(lambda: bs.models.coin(options.heads, options.tosses), "coin", options)


def fit(options: Namespace) -> None:
    source = options.source
    settings = _given(potentials=_by_name("--potential", options.potential), latent=options.latent)
    if Path(source).suffix.lower() == ".py":
        _refuse_unused(options, _FOR_TABLES, f"a table, but '{source}' is a model file")
        _compare(partial(load_model, Path(source).expanduser()), source, options, **settings)
        return
    if options.formula is None:
        raise InputError(f"'{source}' is not a .py file, so it needs a formula: bayescope fit {source} 'y ~ x'")
    _refuse_unused(options, _FOR_MODEL_FILES, f"a model file, but '{source}' is a table")
    choices = _given(family=options.family, link=options.link, priors=_by_name("--prior", options.prior))
    build = partial(bs.regression, options.formula, **choices)
    if options.by is None:
        _refuse_unused(options, ("scheduler",), "the many fits of --by COLUMN")
        _compare(partial(build, source, **_given(encoding=options.encoding)), source, options, **settings)
        return
    page = _report_path(options, source)
    many = fit_by_column(build, options, **settings, **_given(methods=options.methods, seed=options.seed))
    _deliver(many, many_document, options, page)


def predict(options: Namespace) -> None:
    path = checked_output("--csv", options.csv, [options.fit, options.data])
    result = bs.load(options.fit)
    predictions = bs.predict(result, options.data, kind=options.kind, seed=options.seed, encoding=options.encoding)
    fits = result.values() if isinstance(result, bs.Comparison) else [result]
    for fitted in fits:
        if reasons := [finding.message for finding in fitted.findings if finding.status != "ok"]:
            print(printable(f"{fitted.method} is {fitted.status}. {' '.join(reasons)}"), file=sys.stderr)
    if path:
        path.write_bytes(as_csv(predictions))
    if options.json:
        print(as_json({"predictions": rows_of(predictions), "statuses": {fit.method: fit.status for fit in fits}}))
    else:
        print(f"Predictions: {path}" if path else render(predictions))


def report(options: Namespace) -> None:
    page = checked_output("--report", options.report, [options.fit]) or new_report_path(options.fit)
    bs.report(bs.load(options.fit), page)
    print(f"Report: {page}")


def rank(options: Namespace) -> None:
    page = checked_output("--report", options.report, options.fits)
    stems = [Path(path).stem for path in options.fits]
    names = stems if len(set(stems)) == len(stems) else options.fits
    ranking = bs.rank({name: bs.load(path) for name, path in zip(names, options.fits, strict=True)}, seed=options.seed)
    _deliver(ranking, ranking_document, options, page)


def _compare(build: Callable[[], pm.Model], source: str, options: Namespace, **settings: Any) -> None:
    page = _report_path(options, source)
    path = checked_output("--save", options.save, [source, page])
    settings = checked_settings(**settings, **_given(methods=options.methods, seed=options.seed))
    model = build()
    result = bs.compare(model, progress=True, **settings)
    _deliver(result, comparison_document, options, page, path)


def _deliver(
    result: Any,
    document: Callable[[Any], dict[str, Any]],
    options: Namespace,
    page: Path | None,
    path: Path | None = None,
) -> None:
    """Print a result, and then write its files, even if the reader of the output has left."""
    notes = sys.stderr if options.json else sys.stdout
    try:
        print(as_json(document(result)) if options.json else render(result), flush=True)
    finally:
        if path:
            bs.save(result, path)
        if page:
            bs.report(result, page)
    for label, written in (("Saved fit", path), ("Report", page)):
        if written:
            print(f"{label}: {written}", file=notes)


def _report_path(options: Namespace, source: str) -> Path | None:
    if options.report is None and not (options.no_report or options.json):
        return new_report_path(source)
    return checked_output("--report", options.report, [source, options.save])


def _given(**values: Any) -> dict[str, Any]:
    """The options that were typed, so that the defaults are the library's."""
    return {name: value for name, value in values.items() if value is not None}


def _by_name(option: str, pairs: list[tuple[str, str]] | None) -> dict[str, str] | None:
    names = [name for name, _ in pairs or ()]
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"{option} is given twice for {name}. Keep one of them.")
    return dict(pairs) if pairs else None


def _refuse_unused(options: Namespace, names: tuple[str, ...], purpose: str) -> None:
    for name in names:
        if getattr(options, name) is not None:
            raise InputError(f"{'A formula' if name == 'formula' else f'--{name}'} is for {purpose}.")
