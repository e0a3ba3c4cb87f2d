"""A worker's entry points. The parent imports this, so the heavy modules load only once they are called."""

import contextlib
import gc

from onnx_fixtures._api.errors import FixtureError
from onnx_fixtures._api.executors import Outcome
from onnx_fixtures._api.rules import OperatorRule
from onnx_fixtures._api.stages import InputGenerator, ModelSource, Stage
from onnx_fixtures._commands.task import Task
from onnx_fixtures._os import user_code
from onnx_fixtures._recipes.recipe import Recipe
from onnx_fixtures._recipes.registry import PluginSet, Registry, load_registry
from onnx_fixtures._recipes.setup import Setup
from onnx_fixtures._recipes.tables import keys_of


def prepare(plugins: PluginSet) -> None:
    """What a worker or its template does as it starts, while the parent may still be planning."""
    gc.disable()
    try:
        import onnx

        import onnx_fixtures._commands.perform  # noqa: F401

        onnx.defs.has("Abs")  # The first question about any operator loads them all.
        with contextlib.suppress(FixtureError):  # A failure shows when a case needs the plugins.
            setup = Setup(Recipe(plugins=plugins.installed()), partial=True)
            for backend in setup.registry.backends.values():
                keys_of(backend.options)  # Each fresh worker would otherwise inspect these types.
    finally:
        gc.freeze()
        gc.set_threshold(20_000)
        gc.enable()


def work(task: Task) -> Outcome:
    """What a worker runs."""
    from onnx_fixtures._commands.perform import perform

    if task.settings.writes:
        _watch_for_user_code(task)
    outcome = perform(task)
    if task.libraries and user_code.has_imported_own_files():
        user_code.mark_as_run()  # The next script may import the same module, which must then run anew.
    if outcome._result.seconds > 0.1 and not user_code.has_run():
        gc.collect()  # A case that slow may have left a large model in a cycle.
    return outcome


def _watch_for_user_code(task: Task) -> None:
    user_code.watch_for_scripts()
    if task.spec.recipe.plugins.local:
        # The pool gives this worker only cases with these plugin files, so merely loading them is harmless.
        with user_code.unwatched():
            registry = load_registry(task.spec.recipe.plugins)
        if _may_call_a_plugin_file(registry, task):
            user_code.mark_as_run()


def _may_call_a_plugin_file(registry: Registry, task: Task) -> bool:
    for _, name, declared in registry.declared:
        if isinstance(declared, Stage):
            may_be_called = declared.always or name in task.spec.recipe.tables
        else:
            may_be_called = isinstance(declared, InputGenerator | ModelSource | OperatorRule)
        if may_be_called and registry.file_of(declared):
            return True
    return False
