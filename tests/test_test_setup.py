"""pytest and ruff leave out some folder names by default, in silence. This project has such folders."""

import subprocess
import sys
from pathlib import Path

import pytest

from manual import ROOT


def test_pytest_enters_every_folder_of_tests(pytestconfig):
    folders = {
        folder for path in ROOT.glob("tests/**/test_*.py") for folder in path.relative_to(ROOT).parents
    }
    patterns = pytestconfig.getini("norecursedirs")
    assert [folder for folder in folders if any(map(folder.match, patterns))] == []


def test_ruff_reads_every_source_file():
    pytest.importorskip("ruff")
    listing = subprocess.check_output(
        [sys.executable, "-m", "ruff", "check", "--show-files"], cwd=ROOT, text=True
    )
    read = set(map(Path, listing.splitlines()))
    assert {*ROOT.glob("pipeline/**/*.py"), *ROOT.glob("plugins/**/*.py")} - read == set()
