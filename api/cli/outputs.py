"""Where the commands may write. Every path is checked before the work starts, so that no fit is lost to a typo."""

import os
import tempfile
from collections.abc import Iterable
from itertools import count
from pathlib import Path

from bayescope.models.errors import InputError

# An existing file is replaced only if its name says that it is of the kind being written. That also protects the
# inputs that the command cannot know of, such as a table that a model file reads.
_SUFFIXES = {"--report": (".html", ".htm"), "--save": (".nc", ".nc4", ".netcdf"), "--csv": (".csv",)}


def checked_output(option: str, given: str | None, others: Iterable[str | Path | None]) -> Path | None:
    """The path given to `option`, if a file can be written there and it is none of the command's `others`."""
    if given is None:
        return None
    path = Path(given).expanduser()
    for other in filter(None, others):
        if _is_same(path, Path(other).expanduser()):
            raise InputError(
                f"{option} {given} would overwrite '{other}', which this command uses. Choose another name."
            )
    if path.is_dir() or given.endswith(("/", os.sep)):
        raise InputError(f"{option} '{given}' is a folder. Name a file in it.")
    if path.exists() and path.suffix.lower() not in _SUFFIXES[option]:
        raise InputError(
            f"{option} {given} would overwrite a file that is not {_SUFFIXES[option][0]}. Choose another name."
        )
    if problem := _why_unwritable(path):
        raise InputError(f"{option} {given} cannot be written: {problem}. Choose another place.")
    return path


def new_report_path(source: str) -> Path:
    """A name in the current folder that recalls the input and that no file has."""
    stem = Path(source).stem[:60]
    names = (Path(f"{stem}-report{f'-{number}' if number > 1 else ''}.html") for number in count(1))
    path = next(name for name in names if not os.path.lexists(name))
    if problem := _why_unwritable(path):
        raise InputError(f"The report cannot be written here: {problem}. Give --report PATH or --no-report.")
    return path


def _is_same(first: Path, second: Path) -> bool:
    return first.samefile(second) if first.exists() and second.exists() else first.resolve() == second.resolve()


def _why_unwritable(path: Path) -> str | None:
    if not path.parent.is_dir():
        return f"there is no folder '{path.parent}'"
    if path.exists() and not os.access(path, os.W_OK):
        return "it is read-only"
    try:
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        return error.strerror
    return None
