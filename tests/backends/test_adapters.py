"""What keeps a plugin for an engine short."""

import pytest

from samples import NEG, only, use_plugin

ENGINE = """
import ctypes, os
import onnx_fixtures as fx

def open_session(ctx, options):
    def run(inputs):
        {}
        return [-inputs["x"]]
    return fx.Session(run, "1")

@fx.hookimpl
def onnx_fixtures_backends():
    yield fx.Backend("mine", open_session, types=["float32", "int64"])
"""


def checked(tree, model=NEG, code="pass", **flags):
    use_plugin(tree, ENGINE.format(code))
    tree.add("test_a", model)
    assert tree.run().ok
    return only(tree.check(backend="mine", **flags))


@pytest.mark.parametrize("type, cause", [("float", ""), ("int64", ""), ("int32", "unsupported")])
def test_a_model_with_another_type_is_refused(tree, type, cause):
    result = checked(tree, NEG.replace("float", type))
    assert result.cause == cause
    assert ("no inputs or outputs of type int32" in result.message) == bool(cause)


def test_what_is_not_implemented_is_unsupported(tree):
    result = checked(tree, code="raise NotImplementedError('no Neg yet')")
    assert result.cause == "unsupported" and "no Neg yet" in result.message


@pytest.mark.posix
def test_prints_of_python_and_native_code_reach_the_report(tree):
    code = """with ctx.logging_prints():
            print("Python ", end="")
            ctypes.CDLL(None).printf(b"C ")
        raise fx.RunError(ctx.last_log_lines())"""
    said = checked(tree, code=code, verbose=True).message.removeprefix("test_data_set_0: ")
    assert sorted(said.split()) == ["C", "Python"]


def test_a_crash_has_the_engines_last_words_without_its_backtrace(tree):
    code = r"""print("index out of bounds\nstack backtrace:" + "\n  1: eval\n   at ops.rs:7" * 9)
        os.abort()"""
    assert checked(tree, code=code).message.endswith("the program last said: index out of bounds")
