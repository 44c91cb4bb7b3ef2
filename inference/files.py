"""Write a file whole or not at all."""

from __future__ import annotations

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bayescope.models.errors import InputError


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """An empty draft beside `path`, which takes its place if the block ends without an error.

    Raises:
        InputError: If no file can be written there. All but a full disk is found before the block runs.
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"Expected the path of a file to write, but got a {type(path).__name__}.")
    target = Path(os.path.realpath(Path(path).expanduser()))  # a link keeps pointing at the new file
    draft = target.parent / f".bayescope-{secrets.token_hex(8)}.draft"
    try:
        if os.fspath(path).endswith(("/", os.sep)) or (target.exists() and not target.is_file()):
            raise OSError("it is a folder or a device")
        if target.exists() and not os.access(target, os.W_OK):
            raise OSError("it is read-only")
        if not target.parent.is_dir():
            raise OSError(f"there is no folder '{Path(path).parent}'")
        draft.touch(exist_ok=False)
        try:
            if target.exists():
                shutil.copymode(target, draft)
            yield draft
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write '{path}': {error.strerror or error}. Choose another place.") from error
