"""`bayescope fit --by COLUMN`: one fit for each value of a column, here or on a Dask cluster."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import bayescope as bs
from bayescope.inference.findings import listed
from bayescope.inference.many_results import ManyFits
from bayescope.models.errors import InputError
from bayescope.models.tables import read_table, split_table

_SECONDS_TO_CONNECT = 10


def fit_by_column(build: Callable[..., Any], options: Namespace, **settings: Any) -> ManyFits:
    table = read_table(options.source, encoding=options.encoding)
    parts = split_table(table, options.by)
    with _executor(options.scheduler) as executor:
        many = bs.fit_many(build, parts, executor=executor, folder=options.save, progress=True, **settings)
    if not many.summaries:
        name, cause = next(iter(many.failures.items()))
        raise InputError(f"No {options.by} could be fitted. For {name}: {cause}")
    if len(lines := table.index[table[options.by].isna()]):
        cause = f"No fit includes these lines, which have no {options.by}: {listed(list(lines))}."
        return replace(many, failures={**many.failures, f"(no {options.by})": cause})
    return many


@contextmanager
def _executor(address: str | None) -> Iterator[Executor | None]:
    if address is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask. Install it with: pip install distributed") from None
    try:
        client = Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Found no Dask scheduler at {address!r} ({error}). Check --scheduler.") from None
    with client:
        yield client.get_executor()
