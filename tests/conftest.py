import os
import signal
import subprocess
import sys

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import pytest

from onnx_fixtures.testing import Tree


def pytest_configure(config):
    config.addinivalue_line("markers", "posix: tests signals, permissions or the like, which Windows lacks")
    config.addinivalue_line("markers", "linux: needs Linux")


def pytest_runtest_setup(item):
    if item.get_closest_marker("posix") and os.name != "posix":
        pytest.skip("tests POSIX itself")
    if item.get_closest_marker("linux") and sys.platform != "linux":
        pytest.skip("needs Linux")


@pytest.fixture(autouse=True)
def ctrl_c_works():
    """SIGINT is ignored in a shell's background job, and after a command has run in this process.

    The commands under test would inherit that.
    """
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("ONNX_FIXTURES_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture
def tree(tmp_path):
    return Tree(tmp_path / "tree")


@pytest.fixture
def cli():
    """Run the command in a process of its own."""

    def run(*arguments, **options):
        command = [sys.executable, "-m", "onnx_fixtures", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)

    return run


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def browser(request, tmp_path_factory):
    import browsers

    with getattr(browsers, request.param)(tmp_path_factory.mktemp("profile")) as browser:
        browser.set_window_size(1300, 900)
        yield browser
