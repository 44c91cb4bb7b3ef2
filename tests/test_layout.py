import re
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LAYERS = ["models", "inference", "reports"]


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_go_one_way(layer):
    source = "".join(path.read_text() for path in (ROOT / layer).rglob("*.py"))
    imported = set(re.findall(r"^\s*(?:from|import) bayescope\.?(\w*)", source, re.MULTILINE))
    assert imported <= set(LAYERS[: LAYERS.index(layer) + 1])


def test_every_package_is_installed():
    folders = [path.parent.relative_to(ROOT) for top in ("api", *LAYERS) for path in (ROOT / top).rglob("__init__.py")]
    packages = {".".join(["bayescope", *folder.parts]).replace(".api", "") for folder in folders}
    assert set(tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]) == packages
