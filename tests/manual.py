"""The examples in docs/, for the tests that run them."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def page(name):
    return (ROOT / "docs" / name).read_text()


def example(name, heading, language="python"):
    """The first block of code below a heading."""
    section = re.split(rf"^#+ {re.escape(heading)}\n", page(name), maxsplit=1, flags=re.M)[1]
    return re.search(rf"```{language}\n(.*?)```", section, re.S)[1]


def rows(name, heading):
    """The cells of the tables in a section."""
    section = re.split(rf"^#+ {re.escape(heading)}\n", page(name), maxsplit=1, flags=re.M)[1].split("\n#")[0]
    return [
        [cell.strip() for cell in line.split("|")[1:-1]] for line in section.splitlines() if "| `" in line
    ]
