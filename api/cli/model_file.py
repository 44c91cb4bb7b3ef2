"""Run a user's Python file and take the model that it defines."""

from __future__ import annotations

import runpy
import sys
import traceback
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bayescope.models.errors import InputError

if TYPE_CHECKING:
    import pymc as pm


def load_model(path: Path) -> pm.Model:
    """The file's only `pm.Model`, or the one called `model`. Code under its main guard does not run."""
    names = _run(path)
    import pymc as pm

    models = {name: value for name, value in names.items() if isinstance(value, pm.Model) and value.parent is None}
    if "model" in models or len(set(map(id, models.values()))) == 1:
        return models.get("model", next(iter(models.values())))
    if models:
        raise InputError(f"'{path}' defines several models ({', '.join(models)}). Call the one to fit `model`.")
    raise InputError(
        f"'{path}' defines no pm.Model. Write `with pm.Model() as model:` or `model = build()` at its top level, "
        "outside any main guard."
    )


def _run(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"There is no file '{path}'. Check its name and folder.")
    sys.path.insert(0, str(path.resolve().parent))  # as Python does for a script, so that it finds its neighbours
    arguments, sys.argv = sys.argv, [str(path)]
    try:
        with redirect_stdout(sys.stderr):  # standard output is for the results
            return runpy.run_path(str(path), run_name="bayescope_model")
    except SyntaxError as error:
        raise InputError(f"'{error.filename}' is not valid Python in line {error.lineno}: {error.msg}.") from None
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        where = f" in line {lines[-1]}" if lines else ""
        raise InputError(f"'{path}' stopped{where} with {type(error).__name__}: {error}") from None
    finally:
        sys.argv = arguments
