"""Writing a file that the user named. It is replaced whole or not at all."""

import contextlib
import os
import shutil
from pathlib import Path

from onnx_fixtures._api.errors import CaseError
from onnx_fixtures._formats.layout import HIDDEN
from onnx_fixtures._os import files


def replace_file(path: str | os.PathLike[str], data: bytes) -> None:
    """Write a file whole or not at all. A link is followed, and a failure raises CaseError."""
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            Path(path).write_bytes(data)  # A pipe or a device must not be renamed over.
        else:
            _replace(os.path.realpath(path), data)
    except OSError as error:
        raise CaseError(f"cannot write {path}: {error.strerror}") from error


def _replace(path: str, data: bytes) -> None:
    temporary = os.path.join(os.path.dirname(path), HIDDEN + os.urandom(8).hex())
    try:
        with open(temporary, "xb") as file:
            if os.path.exists(path):
                shutil.copymode(path, temporary)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        files.replace(temporary, path)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(temporary)
