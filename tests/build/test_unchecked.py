"""A check that compares nothing, or less than it could, does not pass in silence."""

import json

import numpy as np
import pytest

from samples import NEG, changed, codes, load, lock_of, model, only, pb, use_plugin, use_wobbly

X = np.float32([1, 2, 3])
NEG3 = "g (float[3] x) => (float[3] y) { y = Neg(x) }"
TWICE = "g (float[3] x) => (float[3] y, float[3] y) { y = Neg(x) }"
ENGINE = """
import numpy as np, onnx_fixtures as fx

@fx.hookimpl
def onnx_fixtures_backends():
    yield fx.Backend("mine", lambda ctx, options: fx.Session(lambda inputs: {}, "1"))
"""


def supplied(tree, text, *outputs, recipe="", files=None):
    data = {f"test_data_set_0/output_{k}.pb": pb(value) for k, value in enumerate(outputs)}
    return tree.add("test_a", text, recipe, {"test_data_set_0/input_0.pb": pb(X), **data, **(files or {})})


def branch(name, body):
    return f"g () => (float[3] {name}) {{ {name} = {body} }}"


FUNCTION = """<domain: "f", opset_import: ["": 18]> F(a) => (b, c) { b = RandomUniformLike(a)  c = Neg(a) }"""
LOOP = """y, r = Loop(n, , x, x) <body =
    g (int64 i, bool c, float[3] a, float[3] b) => (bool d, float[3] e, float[3] f) {
    d = Identity(c)  e = Neg(a)  f = RandomUniformLike(b) }>"""


@pytest.mark.parametrize(
    "body",
    [
        "{ y = Neg(x)  r = RandomUniformLike(x) }",
        "{ r = RandomUniformLike(x)  s = Shape(r)  t = Reshape(x, s)  y = Neg(t) }",
        "{ r, y = f.F(x) }" + FUNCTION,
        f"<int64 n = {{1}}> {{ {LOOP} }}",
        "<float no = {0}, bool on = {1}> { d = Dropout(x, no, on)  y = Neg(d)  r = RandomUniformLike(x) }",
    ],
    ids=["beside", "through its shape", "function", "loop", "dropout of nothing"],
)
def test_a_random_node_excuses_only_the_outputs_that_it_reaches(tree, body):
    proto = model("g (float[3] x) => (float[3] y, float[3] r)" + body, domains=', "f": 1')
    folder = supplied(tree, proto, -X, X + 9)
    result = only(tree.check())
    assert (result.status, codes(result)) == ("unchanged", {"nondeterministic"})
    (folder / "test_data_set_0/output_0.pb").write_bytes(pb(X))
    assert [drift.output for drift in only(tree.check()).drifts] == ["y"]


def test_a_random_condition_reaches_the_results_of_its_branches(tree):
    text = f"""g (float[3] x) => (float[3] y) <float half = {{0.5}}> {{
        r = RandomUniform<shape=[1]>()  c = Less(r, half)
        y = If(c) <then_branch = {branch("p", "Neg(x)")}, else_branch = {branch("q", "Abs(x)")}> }}"""
    supplied(tree, text, X + 9)
    assert only(tree.check()).status == "unchanged"


@pytest.mark.parametrize(("condition", "status"), [("no", "drifted"), ("yes", "unchanged")])
def test_a_random_branch_excuses_nothing_where_it_is_not_taken(tree, condition, status):
    branches = f"then_branch = {branch('p', 'RandomUniformLike(x)')}, else_branch = {branch('q', 'Abs(x)')}"
    body = f"no = Not(yes)  y = If({condition}) <{branches}>"
    supplied(tree, f"g (float[3] x) => (float[3] y) <bool yes = {{1}}> {{ {body} }}", X + 9)
    assert only(tree.check()).status == status


def test_a_random_node_that_reaches_no_output_is_no_cause_for_a_warning(tree):
    tree.add("test_a", "g (float[3] x) => (float[3] y) { y = Neg(x)  r = RandomUniformLike(x) }")
    assert not only(tree.run()).warnings


@pytest.mark.parametrize(
    ("result", "cause"),
    [
        ("np.zeros((2, 3), 'f')", None),
        ("np.zeros(1, 'f')", "wrong-shape"),
        ("np.zeros((2, 3))", "wrong-type"),
    ],
)
def test_a_random_output_keeps_its_type_and_shape(tree, result, cause):
    use_plugin(tree, ENGINE.format(f"[{result}]"))
    tree.add("test_a", "g (float[2,3] x) => (float[a,b] y) { y = RandomUniformLike(x) }")
    tree.run()
    assert [drift.cause for drift in only(tree.check(backend="mine")).drifts] == [cause] * bool(cause)


def test_a_shape_that_is_left_to_chance_may_differ(tree):
    text = "g (float[3] x) => (int64[1,n] y) { r = RandomUniformLike(x)  b = Round(r)  y = NonZero(b) }"
    supplied(tree, text, np.int64([[0, 1, 2, 3, 4]]))
    assert only(tree.check()).status == "unchanged"


def test_an_output_that_is_listed_twice_has_two_files(tree):
    folder = tree.add("test_a", TWICE, "inputs.values.x.value = [1, 2, 3]")
    tree.run()
    assert [load(folder / f"test_data_set_0/output_{k}.pb").tolist() for k in (0, 1)] == [[-1, -2, -3]] * 2
    assert only(tree.check()).status == "unchanged"
    (data_set,) = tree.case("test_a").data_sets
    data_set.assert_matches([-X, -X])
    with pytest.raises(AssertionError):
        data_set.assert_matches([X, -X])


@pytest.mark.parametrize("outputs", [(X, -X), (-X, X)])
def test_both_files_of_such_an_output_are_compared(tree, outputs):
    supplied(tree, TWICE, *outputs)
    assert only(tree.check()).status == "drifted"


def test_both_results_of_such_an_output_are_compared(tree):
    use_plugin(tree, ENGINE.format("[inputs['x'], -inputs['x']]"))
    supplied(tree, TWICE, -X, -X)
    result = only(tree.check(backend="mine"))
    assert (result.ok, result.cause) == (False, "wrong-values")


def test_refresh_restores_the_file_that_a_lock_lacks_for_such_an_output(tree):
    folder = tree.add("test_a", TWICE)
    tree.run()
    lock, lost = lock_of(folder), "test_data_set_0/output_0.pb"
    del lock["files"][lost]
    lock["stages"]["record"]["files"].remove(lost)
    (folder / "case.lock").write_text(json.dumps(lock))
    (folder / lost).unlink()
    assert "output_0.pb is missing" in only(tree.check()).message
    assert [only(command()).status for command in (tree.refresh, tree.check)] == ["refreshed", "unchanged"]


def test_a_model_without_outputs_fails(tree):
    proto = model(NEG3)
    del proto.graph.output[:]
    supplied(tree, proto)
    for report in tree.check(), tree.run():
        assert (only(report).status, "no outputs" in only(report).message) == ("failed", True)


def test_a_misspelt_backend_fails(tree):
    supplied(tree, NEG3, -X, recipe="record.backend = 'onnxruntim'")
    result = only(tree.check())
    assert (result.status, "did you mean 'onnxruntime'" in result.message) == ("failed", True)


def test_a_misspelt_module_fails(tree):
    supplied(tree, NEG3, -X, recipe="record.backend = 'module:my_engin'")
    result = only(tree.check())
    assert (result.status, "No module named 'my_engin'" in result.message) == ("failed", True)


def test_an_expected_failure_does_not_hide_that_no_engine_ran(tree):
    tree.add("test_b", None, "expect.fail = 'known'", {"model.py": "raise ValueError"})
    assert tree.check().ok
    assert "nothing was checked" in tree.check(backend="reference").problem
    supplied(tree, '<ir_version: 9, opset_import: ["": 18, "my": 1]>' + NEG3.replace("Neg", "my.Op"), -X)
    assert "nothing was checked" in tree.check().problem


def test_a_backend_that_the_lock_names_may_be_absent(tree):
    use_wobbly(tree)
    tree.add("test_a", NEG)
    tree.run()
    tree.write("pipeline.toml", "root = true\nrecord.backend = 'wobbly'")
    lock = lock_of(tree.path / "test_a")
    lock["stages"]["record"]["sources"] = []
    tree.write("test_a/case.lock", json.dumps(lock))
    assert only(tree.check()).status == "skipped"


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"config.txt": "per_sample_tolerence: 1e-9\n"}, "did you mean 'per_sample_tolerance'"),
        ({"config.txt": "per_sample_tolerance: 1e-9\nper_sample_tolerance: 1\n"}, "twice"),
        ({"config.txt": "post_processing: True\n"}, "counts as false"),
        ({"data.json": '{"Atol": 0}'}, "did you mean 'atol'"),
        ({"data.json": '{"atol": 0, "atol": 1}'}, "twice"),
        ({"data.json": '{"atol": true}'}, "must be a number"),
        ({"config.txt": "per_sample_tolerance: 1e-6\n", "data.json": '{"atol": 100}'}, "make them agree"),
        ({"config.txt": "per_sample_tolerance: 1e-6\n", "data.json": "{"}, "cannot read data.json"),
    ],
)
def test_a_tolerance_file_that_misleads_is_named(tree, files, words):
    supplied(tree, NEG3, -X, files=files)
    (warning,) = only(tree.check()).warnings
    assert (warning.code, words in warning.message) == ("tolerance-file", True)


def test_tolerance_files_that_agree_are_not(tree):
    sidecar = '{"rtol": 0.001, "atol": 1e-6, "model_name": "net", "url": "x"}'
    supplied(
        tree, NEG3, -X, files={"config.txt": "\ufeffper_sample_tolerance: 1e-6\r\n", "data.json": sidecar}
    )
    assert tree.check(strict=True).ok


ARGMAX = "g (float[4,9] x) => (int64[4] y) { y = ArgMax<axis=1, keepdims=0>(x) }"


@pytest.mark.parametrize(
    ("text", "recipe", "files", "words"),
    [
        (ARGMAX, "record.atol = 1", {}, "set integer_steps"),
        (NEG, "record.integer_steps = 1", {}, "no output holds integers"),
        (NEG, "record.atol = 0.125", {"data.json": '{"atol": 1e-6}'}, "tolerance file of your own"),
    ],
)
def test_a_tolerance_without_effect_is_noted(tree, text, recipe, files, words):
    tree.add("test_a", text, recipe, files)
    for report in tree.run(), tree.check():
        assert [note for note in only(report).notes if words in note]


def test_the_recipe_can_let_integers_be_off(tree):
    use_plugin(tree, ENGINE.format("[inputs['x'].argmax(1) + 1]"))
    tree.add("test_a", ARGMAX)
    tree.run()
    assert only(tree.check(backend="mine")).status == "drifted"
    before = tree.snapshot()
    tree.write("test_a/case.toml", "record.integer_steps = 1")
    tree.run()
    assert changed(before, tree.snapshot()) == ["test_a/case.lock", "test_a/case.toml", "test_a/config.txt"]
    assert only(tree.check(backend="mine")).status == "unchanged"


@pytest.mark.parametrize(
    ("text", "recipe"),
    [
        ("g (float[1] x) => (float[600000000] y) <int64[1] s = {600000000}> { y = Expand(x, s) }", ""),
        (
            "g (float[n,1] a, float[1,m] b) => (float[n,m] y) { y = Mul(a, b) }",
            "inputs.dims = {n = 30000, m = 30000}",
        ),
    ],
)
def test_an_output_past_the_limit_is_refused_before_it_is_computed(tree, text, recipe):
    tree.add("test_a", text, f"memory = 1\n{recipe}")
    assert "less than 2 GiB" in only(tree.run()).message


@pytest.mark.parametrize(
    ("results", "cause"), [("[]", "error"), ("[object()]", "wrong-type"), ("1 / 0", "error")]
)
def test_an_engines_failure_has_its_cause(tree, results, cause):
    use_plugin(tree, ENGINE.format(results))
    supplied(tree, NEG3, -X)
    assert only(tree.check(backend="mine")).cause == cause


def test_an_invalid_model_is_blamed_and_not_its_inputs(tree):
    supplied(tree, "g (float[3] x) => (float[3] y) { y = Add(x, nowhere) }", X)
    message = only(tree.check()).message
    assert "not valid" in message
    assert "refused the inputs" not in message
