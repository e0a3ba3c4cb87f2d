"""Loading plugins ahead of time, in a process that has no case yet."""

import contextlib

from onnx_fixtures._api.errors import UsageError
from onnx_fixtures._recipes.registry import PluginSet, load_registry


def load_installed_plugins(plugins: PluginSet) -> None:
    """Load all of the set but its files, which are a user's code. A failure shows when the set is loaded."""
    with contextlib.suppress(UsageError):
        load_registry(plugins.installed())
