"""What a backend is given, and how its refusals are told apart."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from onnx_fixtures._api.model import Model
from onnx_fixtures._os import process
from onnx_fixtures._recipes.recipe import existing_file

if TYPE_CHECKING:
    from onnx_fixtures._formats.model import StoredModel


class BackendContext:
    """What a backend is given. The host makes these."""

    model: Model
    """The model to load."""
    tree_code: bool
    """False under --no-tree-code: run no code that the tree brings or names."""

    def __init__(self, model: StoredModel, home: str, tree_code: bool) -> None:
        self.model = self._stored_model = model
        self._home, self.tree_code = home, tree_code
        self._sources: list[str] = []  # The files that the backend asked for.

    def path(self, text: str) -> Path:
        """The file that a string in the options names. It becomes a source of the outputs."""
        self._sources.append(path := existing_file(text, self._home))
        return Path(path)

    def folder(self, text: str) -> Path:
        """The folder that a string in the options is relative to. For a flag, that is the current folder."""
        return Path(getattr(text, "folder", self._home))

    @property
    def log(self) -> BinaryIO:
        """A file to append the engine's messages to, which suits a program's standard error.

        It is emptied after each case. Its last lines go into the report of any failure, even a hang.
        """
        return process.log()

    def last_log_lines(self) -> str:
        """The end of `log`, as one line for a message."""
        return process.last_lines(self.log)

    @contextlib.contextmanager
    def logging_prints(self) -> Iterator[None]:
        """Within the block, what an engine in this process prints goes to `log`, from native code too."""
        usual = {stream: os.dup(stream) for stream in (1, 2)}
        process.flush_output()
        try:
            for stream in usual:
                os.dup2(self.log.fileno(), stream)
            yield
        finally:
            process.flush_output()
            for stream, copy in usual.items():
                os.dup2(copy, stream)
                os.close(copy)

    def run_program(self, words: Sequence[str], folder: Path) -> tuple[int, str]:
        """Run a program in a folder, and give its exit status and the last lines of its standard error.

        If the case passes its time or memory limit meanwhile, those lines go into the failure's message.
        """
        import subprocess

        # A file, unlike a pipe, takes any amount, and is not held open by what the program leaves running.
        process.cut_log(self.log)
        done = subprocess.run(words, cwd=folder, stdin=subprocess.DEVNULL, stderr=self.log)
        return done.returncode, self.last_log_lines()


def refusal_words(cause: str, message: str) -> str:
    """What refusals for the same reason have in common. It is empty for any other failure."""
    return re.sub(r"\d+", "", message) if cause == "unsupported" else ""
