"""The manual's recipes, as files to run."""

import re

from ..envs import ROOT


def page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def write_recipes(name, folder):
    """Write each block of a page that names its file."""
    for source, file in re.findall(r"```python\n(# ([\w.]+\.py)\n.*?)```", page(name), re.DOTALL):
        (folder / file).write_text(source)


def extend(file, source):
    """Add what a recipe leaves to its reader, such as skills."""
    file.write_text(file.read_text() + source)
