"""Cases whose sources are built by other cases."""

import onnx
import pytest

from samples import load, statuses

UNARY = '<ir_version: 9, opset_import: ["": 18]> g (float[3] x) => (float[3] y) { y = %s(x) }'
FOLLOWER = """
import onnx, onnx_fixtures as fx

def list_members(request):
    model = onnx.load(request.depend(request.source.removeprefix("nodes:")))
    return [fx.SuiteMember(f"test_{node.op_type}") for node in model.graph.node]

def load(ctx, source, params):
    return fx.SourcedModel(onnx.load(ctx.depend(source.removeprefix("nodes:"))))

@fx.hookimpl
def onnx_fixtures_model_sources():
    yield fx.ModelSource("nodes", load, prefix="nodes:", list_members=list_members)
"""


def operator(tree, name):
    return onnx.load(tree.path / name / "model.onnx").graph.node[0].op_type


@pytest.mark.parametrize("jobs", [1, 3])
def test_a_chain_of_models_is_built_in_one_run(tree, jobs):
    tree.write("test_a/case.toml", 'model.source = "../test_b/model.onnx"')
    tree.write("test_b/case.toml", 'model.source = "../test_c/model.onnx"')
    for name in "Abs", "Neg":
        tree.write("test_c/model.onnxtxt", UNARY % name)
        assert tree.run(jobs=jobs).counts == {"built": 3}
        assert operator(tree, "test_a") == name
        assert tree.check().counts == tree.run().counts == {"unchanged": 3}


def test_one_case_takes_anothers_outputs_as_its_inputs(tree):
    tree.write("test_a/model.onnxtxt", UNARY % "Neg")
    tree.write("test_a/case.toml", 'inputs.values.x.file = "../test_b/test_data_set_*/output_0.pb"')
    tree.write("test_b/model.onnxtxt", UNARY % "Abs")
    for value in 2, 5:
        tree.write("test_b/case.toml", f"inputs.values.x.value = [-{value}, 1, 0]")
        assert tree.run(jobs=1).counts == {"built": 2}
        assert load(tree.path / "test_a/test_data_set_0/output_0.pb").tolist() == [-value, -1, 0]


def test_a_script_that_depends_on_a_model_follows_it(tree):
    script = "import onnx\ndef build(): return onnx.load(__file__[:-8] + '../g/test_1/model.onnx')"
    tree.write("a/model.py", script)
    tree.write("a/case.toml", 'model.depends = ["../g/test_1/model.onnx"]')
    tree.write("g/case.toml", "matrix.n = [1]")
    for name in "Abs", "Neg":
        tree.write(
            "g/model.py", f"import onnx\ndef build(n): return onnx.parser.parse_model({UNARY % name!r})"
        )
        assert tree.run(jobs=1).counts == {"built": 2}
        assert operator(tree, "a") == name


def test_a_suite_is_listed_after_the_case_that_it_reads(tree):
    tree.write("pipeline.toml", 'plugins = ["nodes.py"]')
    tree.write("nodes.py", FOLLOWER)
    tree.write("a/case.toml", 'model.source = "nodes:../test_z/model.onnx"')
    tree.write("test_z/model.onnxtxt", UNARY % "Abs")
    assert statuses(tree.run()) == {"a/test_Abs": "built", "test_z": "built"}
    tree.write("test_z/model.onnxtxt", UNARY % "Neg")
    assert tree.run().ok
    assert statuses(tree.check()) == {"a/test_Neg": "unchanged", "test_z": "unchanged"}


def test_a_cycle_fails_its_cases_and_no_others(tree):
    tree.write("test_a/case.toml", 'model.source = "../test_b/model.onnx"')
    tree.write("test_b/case.toml", 'model.source = "../test_a/model.onnx"')
    tree.write("test_c/model.onnxtxt", UNARY % "Abs")
    report = tree.run()
    assert statuses(report) == {"test_a": "failed", "test_b": "failed", "test_c": "built"}
    assert "cycle" in report["test_a"].message and "test_b needs test_a" in report["test_a"].message


def test_sharing_each_others_own_files_is_no_cycle(tree):
    for name, other in ("test_a", "test_b"), ("test_b", "test_a"):
        tree.write(f"{name}/shared.onnxtxt", UNARY % "Abs")
        tree.write(f"{name}/case.toml", f'model.source = "../{other}/shared.onnxtxt"')
    assert tree.run().counts == {"built": 2}
