"""The Python examples in the README and the manual run, each page as one program."""

import re
import sys
import types

import pytest

from .envs import PAGES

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
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or anchor and anchor not in anchors(target):
            broken.append(link)
    assert broken == []


def test_the_readme_leads_to_every_page():
    linked = set(re.findall(r"\]\(docs/([\w-]+\.md)", prose(PAGES[0])))
    assert linked == {page.name for page in PAGES[1:]}


def prose(page):
    """A page without its blocks of code."""
    return re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
