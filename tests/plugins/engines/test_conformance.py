"""The bundled engines on the whole node suite, and on a real model."""

import pytest

import onnx_fixtures as fx
from manual import rows
from onnx_fixtures.testing import Tree

ENGINES = ["tract", "openvino", "opencv"]
# What each engine passes through an adapter of ten lines, which converts nothing.
PLAIN_ADAPTER = {"tract": 1106, "openvino": 1447, "opencv": 1691}


def built_node_suite(tmp_path_factory, recipe=""):
    tree = Tree(tmp_path_factory.mktemp("tree"))
    tree.add("node", recipe=f"model.source = 'onnx:node'\n{recipe}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ONNX_FIXTURES_CACHE", str(tmp_path_factory.mktemp("cache")))
        assert tree.run().ok
    return tree.path


@pytest.fixture(scope="module")
def node_suite(tmp_path_factory):
    return built_node_suite(tmp_path_factory)


@pytest.fixture(scope="module")
def with_constant_shapes(tmp_path_factory):
    return built_node_suite(tmp_path_factory, "suite.constants = 'shapes'")


def count_passing(report):
    assert not [case.name for case in report.cases if case.status != "unchanged" and not case.cause]
    return sum(case.status == "unchanged" for case in report.cases)


@pytest.mark.conformance
@pytest.mark.parametrize("engine", ENGINES)
def test_an_engine_passes_its_share_of_the_node_suite(node_suite, with_constant_shapes, engine, capsys):
    reports = [fx.check(suite, backend=engine) for suite in (node_suite, with_constant_shapes)]
    counts = list(map(count_passing, reports))
    with capsys.disabled():
        print(f"\n{engine} passes {counts[0]:,} of {len(reports[0].cases):,}; with constants, {counts[1]:,}")
    assert counts[0] >= PLAIN_ADAPTER[engine]
    # Another CPU may round a few cases the other way.
    (row,) = [row for row in rows("engines.md", "The bundled engines") if row[0] == f"`{engine}`"]
    assert counts == pytest.approx([int(cell.replace(",", "")) for cell in row[2:]], rel=0.01)


@pytest.mark.conformance
@pytest.mark.parametrize(("names", "passing"), [("test_resize_*", 37), ("test_reshape_*", 10)])
def test_constant_shapes_let_tract_load_a_case(node_suite, with_constant_shapes, names, passing):
    assert count_passing(fx.check(node_suite, backend="tract", select=names)) == 0
    assert count_passing(fx.check(with_constant_shapes, backend="tract", select=names)) == passing


@pytest.mark.real
def test_each_engine_runs_minilm_at_two_sizes(tree):
    source = "hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx"
    tree.add("test_minilm", recipe=f"model.source = '{source}'\ninputs.sets = 2\n[externalize]")
    assert tree.run().ok
    assert len({data.inputs["input_ids"].shape for data in tree.case("test_minilm").data_sets}) == 2
    results = {case.backend: case.status for case in tree.check(backend=ENGINES).cases}
    assert results == dict.fromkeys(ENGINES, "unchanged")
