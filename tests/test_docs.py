"""The manual's examples run, its links lead somewhere, and it lists every finding."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest

from bayescope.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "examples/README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)

pytestmark = pytest.mark.filterwarnings("ignore::bayescope.FitWarning")


@pytest.fixture
def clone(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.stem)
def test_the_examples_of_a_page_run(page, clone):
    names = {"__name__": "__main__"}
    for language, code in BLOCK.findall(page.read_text()):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        for line in re.findall(r"^(?:\./run )?bayescope (.*)", code, re.MULTILINE):
            assert main(shlex.split(line)) == 0, line


@pytest.mark.parametrize("script", ["dose_response", "meta_analysis", "side_effects"])
def test_an_example_script_writes_its_report(script, clone):
    runpy.run_path(f"examples/{script}.py", run_name="__main__")
    assert "<svg" in (clone / f"{script.replace('_', '-')}.html").read_text()


def test_links_lead_to_files():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\(([\w./-]+)[#)]", page.read_text())]
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []


def test_every_finding_is_listed_and_no_other():
    source = "".join(path.read_text() for path in (ROOT / "inference").rglob("*.py"))
    listed = set(re.findall(r"^\| `(\w+)` \|", (ROOT / "docs/findings.md").read_text(), re.MULTILINE))
    assert set(re.findall(r'Finding\(\s*"(\w+)"', source)) <= listed
    assert [code for code in listed if f'"{code}"' not in source] == []
