"""`make scoreboard`, on a small board of engines with planted faults."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

pytestmark = pytest.mark.posix

ROOT = Path(__file__).parent.parent
ADAPTER = """
import numpy as np
import onnx_fixtures as fx

def open_session(ctx, options):
    (node,) = ctx.model.skeleton.graph.node
    if node.op_type != "Neg":
        raise fx.UnsupportedError("it has only <b>Neg</b>")
    return fx.Session(lambda inputs: [np.abs(inputs["X"])], "1.<i>2")

@fx.hookimpl
def onnx_fixtures_backends():
    yield fx.Backend("faulty", open_session)
"""
BOARD = """
[suites]
signs = {{ model.source = "onnx:ops", suite = {{ operators = ["Abs", "Neg"], names = ["test_abs_13_float32", "test_neg_13_float32*"] }} }}

[engines.right]
kind = "runtime"
python = {python}
backend = "onnxruntime"
packages = ["onnxruntime"]

[engines.faulty]
kind = "compiler"
python = {python}
files = [{adapter}]

[engines.absent]
kind = "optimizer"
programs = ["no-such-program"]
"""  # noqa: E501


def scoreboard(place, *arguments, **environment):
    command = [sys.executable, ROOT / "benchmarks/scoreboard", "--board", "board.toml", "--folder", "out"]
    environment = os.environ | {"ONNX_FIXTURES_CACHE": str(place / "cache")} | environment
    return subprocess.run([*command, *arguments], cwd=place, env=environment, capture_output=True, text=True)


def write_board(place):
    (place / "faulty.py").write_text(ADAPTER)
    paths = {"python": sys.executable, "adapter": str(place / "faulty.py")}
    (place / "board.toml").write_text(BOARD.format(**{key: json.dumps(path) for key, path in paths.items()}))


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The board's folder, and what a run for one engine and then a run for all gave."""
    place = tmp_path_factory.mktemp("board")
    write_board(place)
    return place, scoreboard(place, "right"), scoreboard(place)


def test_it_goes_on_engine_by_engine_and_publishes_what_it_found(built, tmp_path):
    place, first, second = built
    assert first.returncode == 0, first.stderr
    assert "| faulty | Not measured: it has not been run yet |" in first.stdout
    assert second.returncode == 1 and "Measuring right" not in second.stdout
    rows = [line.strip("| ").split(" | ") for line in second.stdout.splitlines() if line.startswith("| ")]
    _, right, faulty, absent = rows
    assert (right[0], right[2:]) == ("right", ["all", "100.0%", "0", "none"])
    assert (faulty[:3], faulty[4:]) == (["faulty", "1.<i>2", "all"], ["1", "100.0%"])
    assert absent == ["absent", "Not measured: it needs no-such-program, which is not on PATH"]

    # The site stands alone: it names no path of this machine, and a script runs in a copy of it.
    site = shutil.copytree(place / "out/site", tmp_path / "site")
    for file in filter(Path.is_file, site.rglob("*")):
        assert os.fsencode(place) not in file.read_bytes(), file
    (script,) = site.glob("faulty/bugs/*/reproduce.py")
    done = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1 and "differ" in done.stdout + done.stderr

    # A changed adapter is measured anew, and one that cannot start is not given a score of nothing.
    place = shutil.copytree(place, tmp_path / "copy", symlinks=True)
    write_board(place)
    (place / "faulty.py").write_text(ADAPTER.replace("(node,) =", "raise OSError('no licence'); (node,) ="))
    third = scoreboard(place, "right", "faulty")
    assert "Measuring right" not in third.stdout
    assert "| faulty | Not measured: it passed no case:" in third.stdout and "no licence" in third.stdout


def test_a_folder_of_other_files_and_an_unknown_engine_are_refused(tmp_path):
    write_board(tmp_path)
    (tmp_path / "out/site").mkdir(parents=True)
    assert "there is no engine 'rihgt'" in scoreboard(tmp_path, "rihgt").stderr
    assert "holds other files" in scoreboard(tmp_path).stderr
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["site"]


def test_the_real_board_has_its_files_and_pinned_versions():
    engines = tomllib.loads((ROOT / "benchmarks/scoreboard/board.toml").read_text())["engines"]
    pinned = {line.partition("==")[0] for line in (ROOT / "constraints.txt").read_text().splitlines()}
    assert len(engines) >= 12
    for engine in engines.values():
        assert pinned.issuperset(engine.get("packages", ()))
        assert all((ROOT / file).is_file() for file in engine.get("files", ()))


@pytest.mark.browser
def test_a_reader_gets_from_the_table_to_a_script(built, browser):
    from browsers import is_in_sight, visit, wait_until, wait_until_drawn

    def find(selector):
        return browser.find_element("css selector", selector)

    def follow(text, end):
        browser.find_element("partial link text", text).click()
        wait_until(browser, f"location.href.includes('{end}')")
        wait_until_drawn(browser)

    site = built[0] / "out/site"
    visit(browser, (site / "index.html").as_uri())
    assert "1.<i>2" in find("#engine-faulty").text and "100.0% of failures" in find("#engine-faulty").text
    assert "it needs no-such-program" in find("#engine-absent").text
    assert "Titles and conditions are generated" in find("#method").text
    assert find("#engine-right .bar rect").rect["width"] == pytest.approx(112)
    follow("faulty", "faulty/index.html")
    for link in browser.find_elements("css selector", "a"):
        assert Path(unquote(urlsplit(link.get_attribute("href")).path)).is_file()
    assert "--backend faulty --plugin faulty.py" in find("#method .command:last-child").text
    follow("Neg gives wrong values", "bugs/index.html#")
    assert is_in_sight(browser, find("article h2"))
    visit(browser, (site / "faulty/index.html").as_uri())
    follow("Support table", "view=operators")
    assert "0 of 1" in find("#support tbody tr").text
    if browser.name == "chrome":
        assert browser.get_log("browser") == []


@pytest.mark.browser
@pytest.mark.parametrize("page", ["index.html", "faulty/index.html"])
def test_the_pages_fit_a_phone(built, browser, page):
    from browsers import visit

    browser.set_window_size(375, 700)
    visit(browser, (built[0] / "out/site" / page).as_uri())
    assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")
    browser.set_window_size(1300, 900)
