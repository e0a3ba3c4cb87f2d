import pytest

from samples import NEG, codes, lock_of, only, use_plugin

CHAIN = "g (float[2,3] x) => (float[2,3] y) { a = Neg(x)  b = Tanh(a)  y = Add(a, b) }"
OPINION = """
import os, time
import onnx_fixtures as fx

def open_session(ctx, options):
    from onnx.reference import ReferenceEvaluator
    model = ctx.model.load()
    {}
    evaluator = ReferenceEvaluator(model)
    return fx.Session(lambda inputs: evaluator.run(None, dict(inputs)), "1")

@fx.hookimpl
def onnx_fixtures_backends():
    yield fx.Backend("other", open_session, opinions=({{}},))
"""
WRONG_TANH = OPINION.format("model.graph.node[1].op_type = 'Sigmoid'")


def test_engines_that_agree_say_nothing(tree):
    tree.add("test_a", CHAIN)
    result = only(tree.run(cross_check=True))
    assert (result.warnings, result.notes) == ((), ())


def test_a_dispute_names_the_output_its_size_and_the_node(tree):
    use_plugin(tree, WRONG_TANH)
    folder = tree.add("test_a", CHAIN, "[record]\ncross_check = true")
    (warning,) = only(tree.run()).warnings
    assert warning.code == "disputed"
    for words in "other disagrees", "y: 6 of 6", "largest absolute error", "at Tanh 'b'":
        assert words in warning.message
    assert lock_of(folder)["stages"]["record"]["warnings"][0]["message"] == warning.message
    assert only(tree.run()).warnings == only(tree.check()).warnings == (warning,)


def test_the_flag_decides_no_byte(tree):
    use_plugin(tree, WRONG_TANH)
    tree.add("test_a", CHAIN)
    assert codes(only(tree.run(cross_check=True))) == {"disputed"}
    assert b"disputed" not in tree.snapshot()["test_a/case.lock"]
    assert codes(only(tree.run())) == set()
    assert (
        codes(only(tree.run(cross_check=True))) == codes(only(tree.check(cross_check=True))) == {"disputed"}
    )


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("raise ValueError('no kernel')", "no kernel"),
        ("os.abort()", "SIGABRT"),
        ("time.sleep(99)", "out of time"),
    ],
)
def test_an_opinion_that_cannot_be_had_is_noted_and_fails_nothing(tree, fault, words):
    use_plugin(tree, OPINION.format(fault))
    tree.add("test_a", NEG, "timeout = 4")
    result = only(tree.run(cross_check=True, strict=True))
    assert result.status == "built"
    assert any("no second opinion from other" in note and words in note for note in result.notes)
