"""The errors that are expected. Each is shown as one line; anything else is a bug and keeps its traceback."""


class FixtureError(Exception):
    """The base of every error that onnx-fixtures raises on purpose."""


class UsageError(FixtureError):
    """The run cannot start: misuse, a bad pipeline.toml, a plugin that fails to load, or no case."""


class CaseError(FixtureError):
    """One case cannot be built or read. The message says what is wrong and what to do."""


class RunError(CaseError):
    """The model refused these inputs, or its result contradicts what it declares. Others may work."""


class UnsupportedError(CaseError):
    """A backend cannot run this model at all, so `auto` may try the next one."""


class NotInstalledError(UnsupportedError):
    """The backend itself is absent."""


def explain(error: BaseException) -> str:
    """An exception as one line of bounded length."""
    text = " ".join(str(error).split())
    if not isinstance(error, FixtureError):
        text = f"{type(error).__name__}: {text}" if text else type(error).__name__
    return text if len(text) <= 2000 else f"{text[:1400]} ... {text[-600:]}"
