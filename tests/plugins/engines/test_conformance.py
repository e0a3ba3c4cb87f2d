"""The bundled engines on the whole node suite, and on a real model."""

import pytest

import onnx_fixtures as fx
from manual import rows
from onnx_fixtures.testing import Tree

ENGINES = ["tract", "openvino", "opencv"]
# What each engine passes through an adapter of ten lines, which converts nothing.
PLAIN_ADAPTER = {"tract": 1106, "openvino": 1447, "opencv": 1691}


@pytest.fixture(scope="module")
def node_suite(tmp_path_factory):
    tree = Tree(tmp_path_factory.mktemp("tree"))
    tree.add("node", recipe="model.source = 'onnx:node'")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ONNX_FIXTURES_CACHE", str(tmp_path_factory.mktemp("cache")))
        assert tree.run().ok
    return tree.path


@pytest.mark.conformance
@pytest.mark.parametrize("engine", ENGINES)
def test_an_engine_passes_its_share_of_the_node_suite(node_suite, engine, capsys):
    cases = fx.check(node_suite, backend=engine).cases
    passed = sum(case.status == "unchanged" for case in cases)
    with capsys.disabled():
        print(f"\n{engine} passes {passed:,} of {len(cases):,}")
    assert not [case.name for case in cases if case.status != "unchanged" and not case.cause]
    assert passed >= PLAIN_ADAPTER[engine]
    # Another CPU may round a few cases the other way.
    in_manual = {row[0].strip("`"): row[2] for row in rows("engines.md", "The bundled engines")}
    assert passed == pytest.approx(int(in_manual[engine].replace(",", "")), rel=0.01)


@pytest.mark.real
def test_each_engine_runs_minilm_at_two_sizes(tree):
    source = "hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx"
    tree.add("test_minilm", recipe=f"model.source = '{source}'\ninputs.sets = 2\n[externalize]")
    assert tree.run().ok
    assert len({data.inputs["input_ids"].shape for data in tree.case("test_minilm").data_sets}) == 2
    results = {case.backend: case.status for case in tree.check(backend=ENGINES).cases}
    assert results == dict.fromkeys(ENGINES, "unchanged")
