"""Choosing the display that suits the terminal."""

import contextlib
import os
import sys
from collections.abc import Iterator

from onnx_fixtures._cli.display import Lines


@contextlib.contextmanager
def terminal(command: str, *, by_path: bool, verbose: bool) -> Iterator[Lines]:
    display = Lines(by_path=by_path, verbose=verbose)
    if (
        sys.stdout.isatty()
        and not verbose
        and not os.environ.get("NO_COLOR")
        and os.environ.get("TERM") != "dumb"
    ):
        from onnx_fixtures._cli.live import LiveBar

        display = LiveBar(command, by_path=by_path)
    with contextlib.closing(display):
        yield display
