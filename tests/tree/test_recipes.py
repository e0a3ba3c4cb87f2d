import numpy as np
import pytest

import onnx_fixtures as fx
from onnx_fixtures.testing import Tree
from samples import ADD, NEG, only, statuses


def inputs_of(tree, name):
    return [data_set.inputs for data_set in tree.case(name).data_sets]


def test_the_nearer_file_wins_key_by_key(tmp_path):
    tree = Tree(
        tmp_path, "[inputs]\nsets = 3\n[inputs.values]\na = { value = [1, 1, 1] }\nb = { range = [5, 6] }"
    )
    tree.write("sub/pipeline.toml", "[inputs]\nsets = 2")
    tree.add("sub/test_a", ADD, "[inputs.values]\nb = { value = [7, 8, 9] }")
    tree.run()
    sets = inputs_of(tree, "sub/test_a")
    assert [(s["a"].tolist(), s["b"].tolist()) for s in sets] == [([1, 1, 1], [7, 8, 9])] * 2


@pytest.mark.parametrize("fence", ["pipeline.toml", ".git"])
def test_the_search_for_defaults_stops(tmp_path, fence):
    tree = Tree(tmp_path, "[inputs]\nsets = 3")
    tree.write(f"inner/{fence}", "root = true")
    tree.add("inner/test_a", NEG)
    tree.add("test_b", NEG)
    fx.run(tmp_path / "inner/test_a", tmp_path / "test_b")
    assert (len(inputs_of(tree, "inner/test_a")), len(inputs_of(tree, "test_b"))) == (1, 3)


def test_a_path_is_relative_to_the_file_that_names_it(tmp_path):
    tree = Tree(tmp_path, '[inputs.values]\na = { file = "x.npy" }')
    tree.write("x.npy", np.float32([1, 2, 3]))
    tree.add("test_a", ADD, '[inputs.values]\nb = { file = "x.npy" }', {"x.npy": np.float32([10, 20, 30])})
    tree.run()
    assert tree.case("test_a").data_sets[0].outputs["y"].tolist() == [11, 22, 33]


def test_a_default_for_other_models_is_no_error_but_the_cases_own_key_is(tmp_path):
    extra = "[inputs]\ndims = { batch = 2 }\nvalues = { pixels = { range = [0, 1] } }"
    tree = Tree(tmp_path, extra)
    tree.add("test_inherits", NEG)
    tree.add("test_names_an_input", NEG, "[inputs.values]\npixels = { range = [0, 1] }")
    tree.add("test_names_a_dim", NEG, "[inputs.dims]\nbatch = 2")
    expected = {"test_inherits": "built", "test_names_a_dim": "failed", "test_names_an_input": "failed"}
    assert statuses(tree.run()) == expected


def test_a_recipe_saved_on_windows_gives_the_same_files(tree):
    text = '[inputs]\nseed = 7\n[inputs.values]\nx = { file = "../x.npy" }\n'
    tree.write("x.npy", np.ones((2, 3), "f") * np.float32([1, 2, 3]))
    plain = tree.add("test_plain", NEG, text)
    windows = tree.add(
        "test_windows", NEG, files={"case.toml": text.replace("\n", "\r\n").encode("utf-8-sig")}
    )
    assert tree.run().ok
    assert (plain / "case.lock").read_bytes() == (windows / "case.lock").read_bytes()


@pytest.mark.parametrize(
    ("recipe", "words"),
    [
        ("[inputs]\nsedd = 3", "unknown key 'sedd' in [inputs]; did you mean 'seed'?"),
        ("[externalise]", "did you mean 'externalize'?"),
        ("[expect]\nalow = []", "did you mean 'allow'?"),
        ("[record.options]\nthread = 2", "did you mean 'threads'?"),
        ("[record]\nbackend = 'refrence'", "did you mean 'reference'?"),
        ("timeout = 'long'", "timeout: Expected `float`"),
        ("[externalize]\nfiles = 'many'", "externalize.files must be one of 'none', 'one', 'per-tensor'"),
        ("sets = 2", "it belongs under [inputs]"),
        (
            "[inputs.values]\nx = 3",
            "inputs.values.x: Expected `table | array`, got `int`; write it as a table",
        ),
        ("[record]\nrtol = -1.0", "record.rtol"),
        ("inputs = 3", "must be a table"),
        ("plugins = ['a.py']", "belongs in pipeline.toml"),
        ("[inputs\nsets = 1", "line 1"),
        ("[inputs]\nsets = 10001", "10000"),
        ("# " + "x" * 2**22, "limit of 4 MiB"),
        ("a = " + "[" * 5000, "cannot read case.toml"),
        ("[inputs]".encode("utf-16"), "not UTF-8"),
        ("timeout\u00a0= 60", "U+00A0 (no-break space)"),
        ("[record]\r\nbackend = \u201cauto\u201d", "U+201C (left double quotation mark)"),
        ("[inputs.values]\nx = { range = [\u22121, 1] }", "U+2212 (minus sign)"),
    ],
    ids=range(20),
)
def test_a_bad_recipe_fails_its_case_alone_and_says_why(tree, recipe, words):
    tree.add("test_bad", NEG, files={"case.toml": recipe})
    tree.add("test_good", NEG)
    report = tree.run()
    assert statuses(report) == {"test_bad": "failed", "test_good": "built"}
    assert words in report["test_bad"].message


@pytest.mark.parametrize("text", ["[inputs]\nsedd = 1", "not toml", "plugins = 3"])
def test_a_bad_pipeline_toml_stops_the_run_before_anything_is_written(tree, text):
    tree.add("a/test_a", NEG)
    tree.add("z/test_z", NEG)
    tree.write("z/pipeline.toml", text)
    before = tree.snapshot()
    with pytest.raises(fx.UsageError, match=r"z/pipeline\.toml"):
        tree.run()
    assert tree.snapshot() == before


def test_one_backends_default_options_do_not_reach_another(tmp_path):
    tree = Tree(tmp_path, "[record.options]\nthreads = 2")
    tree.add("test_a", NEG, "[record]\nbackend = 'reference'")
    assert only(tree.run()).status == "built"


def test_a_recipe_that_python_could_not_handle_fails_its_own_case(tree):
    faults = {
        "inputs.seed = " + "9" * 5000: "thousands of digits",
        "matrix.a = [0x" + "f" * 5000 + "]": "thousands of digits",
        "model.params.a = " + "[" * 150 + "]" * 150: "limit of 100 levels",
        "model.params" + ".a" * 3000 + " = 1": "limit of 100 levels",
        'model.source = "a\\u0000.onnx"': "NUL",
        'inputs.values.x.file = "../a\\u0000/*.npy"': "NUL",
    }
    for number, recipe in enumerate(faults):
        tree.add(f"test_{number}", NEG, recipe)
    tree.add("test_healthy", NEG)
    *failures, healthy = tree.run().cases
    assert healthy.status == "built"
    for result, words in zip(failures, faults.values(), strict=True):
        assert words in result.message
    tree.write("pipeline.toml", 'plugins = ["a\\u0000.py"]')
    with pytest.raises(fx.UsageError, match="NUL"):
        tree.run()
