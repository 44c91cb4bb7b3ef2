"""Save a result as one netCDF file, and load it. Neither needs pickle, and loading does not import PyMC.

The posterior is at the root, in ArviZ's layout. The group `bayescope` has a JSON `manifest` of the whole result, and
as `bytes` those of its arrays that are not at the root.
"""

from __future__ import annotations

import json
import os
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import h5netcdf
import numpy as np
import xarray as xr

from bayescope.inference.checks.cache import as_comparison
from bayescope.inference.files import replacing
from bayescope.inference.results import Comparison, Fit
from bayescope.inference.saving_codec import decode, encode, identity, is_numeric
from bayescope.models.errors import InputError

FORMAT_VERSION = 1
_VERSION, _GROUP = "bayescope_format_version", "bayescope"


def save(result: Comparison | Fit, path: str | os.PathLike[str], checks: bool = True) -> None:
    """Write a result to one netCDF file, which `load` and ArviZ open. An older file is replaced only by a whole one.

    Args:
        checks: Whether to run the checks that have not been run yet. They need the model, so a loaded result has only
            those that were saved with it.
    """
    comparison = as_comparison(result)
    with replacing(path) as draft:
        if checks:
            from bayescope.inference.checks.assessment import assess

            assess(comparison)
        _write(comparison, isinstance(result, Fit), draft)


def load(path: str | os.PathLike[str]) -> Comparison | Fit:
    """The comparison or fit that `save` wrote. It is read whole, so the file may then be moved or overwritten.

    Raises:
        InputError: If the file is missing, damaged, not one of bayescope's, or in a newer format.
    """
    try:
        file = Path(path).expanduser().open("rb")
    except (OSError, TypeError) as error:
        raise InputError(f"Cannot read '{path}': {getattr(error, 'strerror', error)}. Check the path.") from None
    with file:
        is_hdf5 = file.read(4) == b"\x89HDF"
    foreign = InputError(f"'{path}' is not a fit saved by bayescope. Pass a file written by bs.save or --save.")
    if not is_hdf5:
        raise foreign
    try:
        with h5netcdf.File(file.name, "r") as netcdf:
            if _VERSION not in netcdf.attrs:
                raise foreign
            if (version := int(netcdf.attrs[_VERSION])) > FORMAT_VERSION:
                raise InputError(
                    f"'{path}' has format version {version}, which is newer than the version {FORMAT_VERSION} that "
                    "this bayescope reads. Upgrade bayescope."
                )
            return _read(netcdf)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # damage shows as any kind of error, from HDF5 or from the manifest
        raise InputError(f"'{path}' is damaged or incomplete ({error}). Copy it again, or refit the model.") from error


def _write(comparison: Comparison, single: bool, path: Path) -> None:
    data, arrays = encode(comparison)
    tree = _for_arviz(comparison)
    published = {
        identity(variable.values): [node.name, name]
        for node in tree.subtree
        for name, variable in node.data_vars.items()
    }
    places: list[Any] = []
    end = 0
    for array in arrays:
        place = published.get(identity(array), end)
        places.append([place, array.dtype.str, array.shape])
        end += array.nbytes if isinstance(place, int) else 0
    manifest = json.dumps({"result": data, "single": single, "arrays": places}).encode()

    tree.attrs = {_VERSION: FORMAT_VERSION}
    tree.to_netcdf(path, engine="h5netcdf")
    with h5netcdf.File(path, "a") as netcdf:
        group = netcdf.create_group(_GROUP)
        group.attrs["checksum"] = _checksum(manifest, arrays)
        group.dimensions = {"character": len(manifest), "byte": end}
        group.create_variable("manifest", ("character",), data=np.frombuffer(manifest, np.uint8))
        packed = group.create_variable("bytes", ("byte",), np.uint8)
        for (place, _, _), array in zip(places, arrays, strict=True):
            if isinstance(place, int) and array.size:
                packed[place : place + array.nbytes] = _bytes(array)


def _read(netcdf: h5netcdf.File) -> Comparison | Fit:
    group = netcdf[_GROUP]
    manifest, packed = group["manifest"][:].tobytes(), group["bytes"][:]
    content = json.loads(manifest)

    def array(place: Any, dtype: str, shape: list[int]) -> np.ndarray:
        if isinstance(place, int):
            return np.require(np.frombuffer(packed, dtype, int(np.prod(shape)), place).reshape(shape), None, "A")
        return np.asarray(netcdf[place[0]].variables[place[1]][...], dtype)

    arrays = [array(*entry) for entry in content["arrays"]]
    if _checksum(manifest, arrays) != group.attrs["checksum"]:
        raise ValueError("its contents do not match their checksum")
    comparison = decode(content["result"], arrays)
    if not content["single"]:
        return comparison
    (fit,) = comparison.values()
    as_comparison(fit).checks.update(comparison.checks)
    return fit


def _for_arviz(comparison: Comparison) -> xr.DataTree:
    """The groups of the best fit that has draws, with whatever netCDF cannot hold as text or left to the manifest."""
    fits = [comparison[method] for method in ("nuts", "advi", "map", "mle") if method in comparison]
    idata = next((fit.idata for fit in fits if "posterior" in fit.idata), xr.DataTree())

    def storable(name: Any) -> bool:
        return isinstance(name, str) and name.isprintable() and name not in ("", ".") and "/" not in name

    def labels(values: np.ndarray) -> np.ndarray:
        if is_numeric(values):
            return values
        return np.array([text if (text := str(value)).isprintable() else ascii(text) for value in values], object)

    groups = {}
    for title, child in idata.children.items():
        node = child.to_dataset()
        kept = {
            name: (one.dims, one.values)
            for name, one in node.data_vars.items()
            if all(map(storable, (name, *one.dims))) and one.dtype.kind in "biuf"
        }
        coords = {dim: labels(node[dim].values) for dims, _ in kept.values() for dim in dims if dim in node.coords}
        groups[title] = xr.Dataset(kept, coords)
    return xr.DataTree.from_dict(groups)


def _bytes(array: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def _checksum(manifest: bytes, arrays: Sequence[np.ndarray]) -> int:
    total = zlib.crc32(manifest)
    for array in arrays:
        total = zlib.crc32(_bytes(array).data, total)
    return total
