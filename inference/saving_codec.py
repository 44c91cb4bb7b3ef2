"""Results as JSON data and a list of arrays, and back. Decoding builds only the types that are listed here."""

from __future__ import annotations

import datetime as dt
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayescope.inference.checks import records
from bayescope.inference.findings import Finding
from bayescope.inference.results import Comparison, Description, Fit, Variable

_RECORDS = (
    *(Comparison, Fit, Description, Variable, Finding),
    *(records.Skipped, records.Evidence, records.Loo),
    *(records.Panel, records.Predictive, records.PriorCurve),
)


@dataclass(frozen=True)
class _Kind:
    """A type, how to take one of its values apart into simpler ones, and how to join those again."""

    type: type
    parts: Callable[[Any], Sequence[Any]]
    joined: Callable[..., Any]


def _record(kind: type) -> _Kind:
    names = [field.name for field in fields(kind) if field.name != "source"]
    return _Kind(kind, lambda value: [{name: getattr(value, name) for name in names}], lambda given: kind(**given))


def _values(labelled: pd.Index | pd.Series) -> Any:
    return labelled.to_numpy() if isinstance(labelled.dtype, np.dtype) else labelled.array


def _objects(items: list[Any], shape: tuple[int, ...], dtype: str) -> np.ndarray:
    return np.fromiter(items, object, len(items)).astype(dtype).reshape(shape)


def _frame(index: pd.Index, columns: pd.Index, values: list[Any], attrs: dict[str, Any]) -> pd.DataFrame:
    series = {i: pd.Series(column, dtype=column.dtype) for i, column in enumerate(values)}
    frame = pd.DataFrame(series, pd.RangeIndex(len(index))).set_axis(index).set_axis(columns, axis=1)
    frame.attrs = attrs
    return frame


def _dataset_parts(dataset: xr.Dataset) -> list[Any]:
    def triples(variables: Mapping[Any, xr.DataArray]) -> dict[Any, Any]:
        return {
            name: (one.dims, dataset.indexes.get(name, one.values) if (name,) == one.dims else one.values, one.attrs)
            for name, one in variables.items()
        }

    return [triples(dataset.data_vars), triples(dataset.coords), dataset.attrs]


def _timestamp(utc: np.datetime64, zone: str | None) -> pd.Timestamp:
    return pd.Timestamp(utc) if zone is None else pd.Timestamp(utc, tz="UTC").tz_convert(zone)


# A subclass comes before its base.
_KINDS = {
    **{kind.__name__: _record(kind) for kind in _RECORDS},
    "tuple": _Kind(tuple, list, lambda *items: items),
    "dict": _Kind(
        Mapping, lambda value: [list(value), list(value.values())], lambda k, v: dict(zip(k, v, strict=True))
    ),
    "objects": _Kind(np.ndarray, lambda value: [value.ravel().tolist(), value.shape, value.dtype.str], _objects),
    "scalar": _Kind(np.generic, lambda value: [np.asarray(value)], lambda array: array[()]),
    "range": _Kind(
        pd.RangeIndex,
        lambda value: [value.start, value.stop, value.step, value.name],
        lambda *given: pd.RangeIndex(*given[:3], name=given[3]),
    ),
    "levels": _Kind(
        pd.MultiIndex,
        lambda value: [list(value.levels), list(value.codes), list(value.names)],
        lambda levels, codes, names: pd.MultiIndex(levels, codes, names=names),
    ),
    "index": _Kind(
        pd.Index,
        lambda value: [_values(value), value.name],
        lambda values, name: pd.Index(values, values.dtype, name=name, tupleize_cols=False),
    ),
    "categorical": _Kind(
        pd.Categorical, lambda value: [value.codes, value.categories, value.ordered], pd.Categorical.from_codes
    ),
    "extension": _Kind(pd.api.extensions.ExtensionArray, lambda value: [value.tolist(), str(value.dtype)], pd.array),
    "frame": _Kind(
        pd.DataFrame,
        lambda value: [value.index, value.columns, [_values(column) for _, column in value.items()], value.attrs],
        _frame,
    ),
    "NA": _Kind(type(pd.NA), lambda _: [], lambda: pd.NA),
    "NaT": _Kind(type(pd.NaT), lambda _: [], lambda: pd.NaT),
    "timestamp": _Kind(pd.Timestamp, lambda value: [value.to_datetime64(), value.tz and str(value.tz)], _timestamp),
    "timedelta": _Kind(dt.timedelta, lambda value: [pd.Timedelta(value).to_timedelta64()], pd.Timedelta),
    "period": _Kind(pd.Period, lambda value: [value.ordinal, value.freqstr], lambda n, f: pd.Period(ordinal=n, freq=f)),
    "interval": _Kind(pd.Interval, lambda value: [value.left, value.right, value.closed], pd.Interval),
    **{
        k.__name__: _Kind(k, lambda value: [value.isoformat()], k.fromisoformat)
        for k in (dt.datetime, dt.date, dt.time)
    },
    "decimal": _Kind(Decimal, lambda value: [str(value)], Decimal),
    "bytes": _Kind(bytes, lambda value: [value.hex()], bytes.fromhex),
}
# These are Mappings too.
_KINDS = {
    "tree": _Kind(xr.DataTree, lambda value: [value.to_dict()], xr.DataTree.from_dict),
    "dataset": _Kind(xr.Dataset, _dataset_parts, xr.Dataset),
    **_KINDS,
}


def is_numeric(array: np.ndarray) -> bool:
    return array.dtype.kind in "biufcmM"


def identity(array: np.ndarray) -> tuple[Any, ...]:
    """The same for two arrays that are views of the same numbers."""
    return array.ctypes.data, array.shape, array.strides, array.dtype


def encode(value: Any) -> tuple[Any, list[np.ndarray]]:
    """JSON data in which each numeric array is its position in the list. A label of any other type becomes its text."""
    arrays: list[np.ndarray] = []
    positions: dict[tuple[Any, ...], int] = {}

    def plain(value: Any) -> Any:
        if value is None or type(value) in (bool, int, float, str):
            return value
        if isinstance(value, list):
            return [plain(item) for item in value]
        if isinstance(value, np.generic) and value.dtype.kind in "biufU":
            return value.item()
        if isinstance(value, np.ndarray) and is_numeric(value):
            if (position := positions.setdefault(identity(value), len(arrays))) == len(arrays):
                arrays.append(value)
            return {"array": position}
        for name, kind in _KINDS.items():
            if isinstance(value, kind.type):
                return {name: plain(list(kind.parts(value)))}
        return str(value)

    return plain(value), arrays


def decode(data: Any, arrays: Sequence[np.ndarray]) -> Any:
    if isinstance(data, list):
        return [decode(item, arrays) for item in data]
    if not isinstance(data, dict):
        return data
    ((name, parts),) = data.items()
    return arrays[parts] if name == "array" else _KINDS[name].joined(*decode(parts, arrays))
