"""The Python examples in the README and the manual run, each page as one program."""

import re
import sys
import types

import pytest

from .envs import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# A block whose first line is a comment that names a file, or says what it needs, stands apart from the page.
RUNNABLE = re.compile(r"^```python\n(?!# (?:[\w.]+\.py|Needs))(.*?)^```", re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if RUNNABLE.search(page.read_text(encoding="utf-8"))], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    module = types.ModuleType("page")
    monkeypatch.setitem(sys.modules, "page", module)
    for block in RUNNABLE.findall(page.read_text(encoding="utf-8")):
        exec(compile(block, str(page), "exec"), vars(module))
    assert not caplog.records


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
