"""`triage` on an engine with planted faults. The cases' names say nothing of what they hold."""

import json
import shlex
import sys

import numpy as np
import pytest

import faulty_engine
import onnx_fixtures as fx
from onnx_fixtures_plugins.lib.bugs.inquiry import Inquiry
from samples import model

SQUARES = "(float[3,3] a, float[3,3] b, float[{bias}] c) => (float[3,3] y)"


def unary(call, shape="2,3", type="float"):
    return f"g ({type}[{shape}] x) => ({type}[{shape}] y) {{ y = {call}(x) }}"


def gemm(attributes="", bias="3,3"):
    return f"g {SQUARES.format(bias=bias)} {{ y = Gemm{attributes}(a, b, c) }}"


def chain(*calls):
    names = ["x", *(f"t{number}" for number in range(len(calls) - 1)), "y"]
    nodes = [f"{names[k + 1]} = {call.format(names[k])}" for k, call in enumerate(calls)]
    return f"g (float[3,3] x, float[3,3] w) => (float[3,3] y) {{ {' '.join(nodes)} }}"


@pytest.fixture
def cases(tree):
    def make(*models, recipe=""):
        for number, text in enumerate(models):
            tree.add(f"test_{number}", text, recipe)
        assert tree.run(jobs=1).ok
        return tree.path

    return make


def test_one_bug_under_two_operators_and_two_bugs_under_one(cases, find, out, run_alone):
    path = cases(
        unary("Elu<alpha=2.0>"),
        unary("LeakyRelu<alpha=0.5>", "2,3,4"),
        unary("Elu"),
        gemm("<transA=1, transB=1, alpha=2.0>"),
        gemm("<beta=2.0>", bias="3"),
        gemm("<transA=1, transB=1>", bias="3"),
        gemm("<transA=1>"),
        gemm("<transB=1>"),
    )
    faults = "alpha,both_transposed,lost_bias"
    found = find("triage", path, faults=faults)
    assert found.titles == {
        "Elu and LeakyRelu ignore `alpha`": ["test_0", "test_1"],
        "Gemm gives wrong values when `transA` is 1 and `transB` is 1": ["test_3", "test_5"],
        "Gemm ignores `C`": ["test_4", "test_5"],
    }
    assert (found.status, found.tried, found.failed, found.explained) == (1, 8, 5, 5)
    assert (found.version, (out / "index.html").is_file()) == ("1.2.3", True)
    elu = next(bug for bug in found.bugs if "Elu" in bug["operators"])
    assert (elu["nearest_pass"], elu["nodes"]) == ("test_2", 1)
    assert fx.Case(out / elu["folder"]).data_sets[0].inputs["x"].size == 1
    script = (out / elu["folder"] / "reproduce.py").read_text()
    assert len(script.splitlines()) < 40 and "onnx_fixtures" not in script
    assert script in (out / elu["folder"] / "report.md").read_text()
    assert "Not equal to tolerance" in run_alone(out / elu["folder"], faults).stderr
    assert run_alone(out / elu["folder"]).returncode == 0
    assert fx.check(out, backend="onnxruntime", jobs=1).counts == {"unchanged": 3}


def test_a_graph_is_cut_down_to_each_of_its_bugs(cases, find):
    path = cases(chain("Neg({})", "MatMul({}, w)", "Add({}, w)", "Neg({})", "Elu<alpha=3.0>({})", "Neg({})"))
    found = find("triage", path, faults="alpha,add_after_matmul")
    assert {bug["title"]: (bug["nodes"], bug["cases"]) for bug in found.bugs} == {
        "Elu ignores `alpha`": (1, ["test_0"]),
        "MatMul → Add gives wrong values": (2, ["test_0"]),
    }


def test_conditions_on_sizes_constants_and_ranks(cases, find):
    path = cases(
        unary("Abs", "2,70"),
        unary("Abs", "70,2"),
        "g (float[3] x) => (float[3] y) <float[3] k = {7, 8, 9}> { y = Sub(k, x) }",
        unary("Softmax", "2,2,2,2,2"),
        unary("Transpose", "2,2,2,2,2,2"),
    )
    assert find("triage", path, faults="long_rows,constant_first,rank_five").titles == {
        "Abs gives wrong values when the last axis of the result is longer than 32": ["test_0"],
        "Sub gives wrong values when `A` is a constant": ["test_2"],
        "Softmax and Transpose give an error when the rank is above 4": ["test_3", "test_4"],
    }


def test_a_bug_in_the_last_axes_is_not_split_by_rank_or_joined_to_another(cases, find):
    tall, wide = ["3,2", "4,2", "2,3,2", "2,2,2,4,3"], ["2,3", "3,4", "4,2,3", "3,3", "2,2,2,3,4"]
    path = cases(*(unary("Trilu", shape) for shape in (*tall, *wide)), unary("Elu<alpha=2.0>", "3,2"))
    assert find("triage", path, faults="tall,alpha").titles == {
        "Trilu gives wrong values when `input` has more rows than columns": [f"test_{k}" for k in range(4)],
        "Elu ignores `alpha`": ["test_9"],
    }


def test_a_bug_that_needs_an_earlier_run(cases, find, out, run_alone):
    found = find("triage", cases(unary("Neg"), recipe="inputs.sets = 3"), faults="second_run")
    assert list(found.titles) == ["Neg gives wrong values when the session has run before"]
    folder = out / found.bugs[0]["folder"]
    assert (run_alone(folder, "second_run").returncode, run_alone(folder).returncode) == (1, 0)


def test_the_worst_is_first_and_lost_precision_is_last(tree, cases, find):
    tree.add("test_large", unary("Neg", "2", "int64"), "inputs.values.x.value = [4611686018427387905, 3]")
    path = cases(unary("Sin"), unary("Cos"), unary("Elu<alpha=2.0>"))
    found = find("triage", path, "--timeout", "3", faults="alpha,crash,hang,large_integers")
    assert list(found.titles) == [
        "Elu ignores `alpha`",
        "Sin crashes",
        "Cos hangs",
        "Neg loses precision in int64 when an operand holds a large number",
    ]


def test_integers_that_lose_their_high_bits_under_many_operators_are_one_bug(tree, cases, find):
    recipe = "inputs.values.x.value = [[4611686018427387905, 3]]"
    for call in "Neg", "Abs", "Transpose", "ReduceMax", "Flatten", "ReduceSum":
        shape = {"Transpose": "2,1", "ReduceMax": "1,1", "ReduceSum": "1,1"}.get(call, "1,2")
        tree.add(f"test_{call}", f"g (int64[1,2] x) => (int64[{shape}] y) {{ y = {call}(x) }}", recipe)
    found = find("triage", cases(unary("Elu<alpha=2.0>")), faults="narrow_integers,alpha")
    assert sorted(len(bug["operators"]) for bug in found.bugs) == [1, 6]


def test_two_spellings_of_one_fusion_are_one_bug(cases, find):
    path = cases(
        chain("Div({}, w)", "Erf({})", "Add({}, w)", "Mul({}, w)"),
        chain("Mul({}, w)", "Div({}, w)", "Erf({})", "Add({}, w)"),
    )
    assert [bug["cases"] for bug in find("triage", path, faults="gelu_fusion").bugs] == [["test_0", "test_1"]]


def test_chains_that_are_refused_in_the_same_words_are_one_bug(cases, find):
    path = cases(chain("Abs({})", "Relu({})"), chain("Abs({})", "Neg({})"))
    assert [bug["cases"] for bug in find("triage", path, faults="refuses_after_abs").bugs] == [
        ["test_0", "test_1"]
    ]


def test_a_loop_keeps_the_shapes_that_its_body_declares(cases, find, out):
    body = "b (int64 i, bool go, float[3,2] a) => (bool on, float[3,2] z) { on = Identity(go) z = Neg(a) }"
    text = f'g (float[3,2] x) => (float[3,2] y) <int64 n = {{3}}> {{ y = Loop<body = {body}>(n, "", x) }}'
    (bug,) = find("triage", cases(text), faults="loop").bugs
    assert [y.shape for y in fx.Case(out / bug["folder"]).data_sets[0].outputs.values()] == [(3, 2)]


def test_a_smallest_case_is_valid_although_the_engine_fails_invalid_ones_alike(cases, find, out):
    operands = ", ".join(f"float[3] {name}" for name in "sbmv")
    path = cases(
        "g (float[2,3,2] x) => (float[2,3,2] y) { y = DFT(x) }",
        f"g (float[2,3,4] x, {operands}) => (float[2,3,4] y) {{ y = BatchNormalization(x, s, b, m, v) }}",
    )
    assert len(find("triage", path, faults="no_transforms").bugs) == 2
    assert fx.check(out, backend="onnxruntime", jobs=1).counts == {"unchanged": 2}


def test_the_last_bits_are_no_bug_even_if_the_case_leaves_no_room_for_them(cases, find):
    recipe = "inputs.values.x.value = [0.0, 8.0]\nrecord = { rtol = 1e-3, atol = 1e-7 }"
    found = find(
        "triage", cases(unary("Relu", "2"), unary("Abs", "2"), recipe=recipe), faults="rounds_otherwise"
    )
    assert [[one["cases"] for one in found.bugs], [one["cases"] for one in found.departures]] == [
        [["test_1"]],
        [["test_0"]],
    ]


def test_errors_about_sequences_in_nearly_the_same_words_are_one_bug(cases, find):
    path = cases(
        "g (float[2] x) => (seq(float[2]) y) { y = SequenceConstruct(x) }",
        "g (float[2] x) => (seq(float[1]) y) { y = SplitToSequence(x) }",
    )
    assert [bug["cases"] for bug in find("triage", path, faults="no_sequences").bugs] == [
        ["test_0", "test_1"]
    ]


def test_a_limit_that_the_engine_states_in_a_run_is_no_bug(cases, find):
    found = find("triage", cases(unary("Elu<alpha=2.0>"), unary("Elu")), faults="late_refusal")
    assert (found.bugs, [gap["cases"] for gap in found.missing]) == ([], [["test_0"]])


def test_what_the_engine_lacks_is_no_bug(cases, find):
    mean = "g (float[2,3] x) => (float{} y) {{ y = ReduceMean<keepdims={}>(x) }}"
    doubles = [unary(name, type="double") for name in ("Neg", "Abs", "Relu")]
    path = cases(
        *doubles, *map(unary, ["Neg", "Abs", "Relu", "Tanh"]), mean.format("", 0), mean.format("[1,1]", 1)
    )
    found = find("triage", path, faults="lacks")
    assert (found.status, found.bugs, found.explained) == (0, [], 5)
    assert {gap["title"]: gap["count"] for gap in found.missing} == {
        "float64": 3,
        "Tanh": 1,
        "ReduceMean when `keepdims` is 0": 1,
    }


def test_a_second_run_says_what_is_fixed_and_adds_only_what_is_new(cases, find, out):
    path = cases(unary("Elu<alpha=2.0>"), gemm(bias="3"), unary("Abs", "40"))
    first = find("triage", path, faults="alpha,lost_bias")
    (notes := out / first.bugs[0]["folder"] / "notes.txt").write_text("mine")
    second = find("triage", path, faults="lost_bias,long_rows")
    statuses = {bug["operators"][0]: bug["status"] for bug in second.bugs}
    assert statuses == {"Elu": "fixed", "Gemm": "old", "Abs": "new"}
    assert {bug["id"] for bug in first.bugs} < {bug["id"] for bug in second.bugs}
    assert notes.read_text() == "mine"
    assert find("triage", path).status == 0


def test_an_earlier_report_and_known_failures(cases, find, cli, monkeypatch):
    path, engine = cases(unary("Elu<alpha=2.0>")), ("--backend", "module:faulty_engine")
    monkeypatch.setenv("FAULTS", "alpha")
    cli("check", path, *engine, "--json", "report.json", "--known", "known.toml", "--update-known")
    found = find("triage", "report.json", faults="alpha")
    assert (found.status, found.titles) == (1, {"Elu ignores `alpha`": ["test_0"]})
    found = find("triage", "report.json", "--known", "known.toml", faults="alpha")
    assert (found.status, found.bugs[0]["known"]) == (0, True)
    assert (
        "not of reference"
        in find("triage", "report.json", out=path / "b", engine=("--backend", "reference")).output
    )


def test_it_never_writes_into_a_folder_that_it_did_not_make(cases, find, out):
    path = cases(unary("Neg"))
    out.mkdir()
    for name in "index.html", "bugs.json":
        (out / name).write_text('{"mine": 1}')
        assert find("triage", path).status == 2
        assert {file.read_text() for file in out.iterdir()} == {'{"mine": 1}'}


def test_it_counts_what_its_budget_leaves_unexplained(cases, find):
    found = find("triage", cases(unary("Elu<alpha=2.0>")), "--budget", "1e-9", faults="alpha")
    assert (found.status, found.bugs, found.unexplained) == (1, [], ["test_0"])
    assert found.unfinished == "the budget ran out"


def test_ctrl_c_keeps_the_bugs_so_far(cases, find, out, monkeypatch):
    def interrupt(inquiry, graphs):
        if graphs:
            raise KeyboardInterrupt
        return []

    monkeypatch.setattr(Inquiry, "_guilty_parts", interrupt)
    found = find(
        "triage",
        cases(unary("Elu<alpha=2.0>"), chain("MatMul({}, w)", "Add({}, w)")),
        faults="alpha,add_after_matmul",
    )
    assert (found.status, list(found.titles), found.unexplained) == (130, ["Elu ignores `alpha`"], ["test_1"])
    assert (out / found.bugs[0]["folder"] / "reproduce.py").is_file()


def test_a_program_gets_the_files_and_one_command(cases, find, out):
    command = shlex.join([sys.executable, "engine.py"]) + " {model} {inputs} {outputs}"
    (out.parent / "engine.py").write_text(open(faulty_engine.__file__).read())  # noqa: SIM115
    found = find(
        "triage",
        cases(unary("Elu<alpha=2.0>", "1"), recipe="inputs.values.x.value = -1"),
        faults="alpha",
        engine=("--command", command),
    )
    report = (out / found.bugs[0]["folder"] / "report.md").read_text()
    assert "python engine.py model.onnx test_data_set_0 ." in report
    assert sys.executable not in report + json.dumps(found.bugs) + found.flags


def test_a_plugin_names_the_guilty_rewrite(tree, cases, find):
    plugin = tree.write(
        "../mine.py",
        """
        import numpy as np, msgspec, onnx_fixtures as fx

        class Options(msgspec.Struct):
            skip: list[str] = []

        def load(ctx, options):
            return fx.Session(lambda inputs: [np.abs(inputs["x"]) + ("fuse" not in options.skip)], "1")

        @fx.hookimpl
        def onnx_fixtures_backends():
            yield fx.Backend("mine", load, options=Options)

        @fx.hookimpl
        def onnx_fixtures_engine_rewrites(engine):
            return "skip", ["inline", "fuse", "fold", "sort"]
        """,
    )
    found = find("triage", cases(unary("Abs")), engine=("--backend", "mine", "--plugin", plugin))
    assert [bug["rewrite"] for bug in found.bugs] == ["fuse"]


def test_onnxruntime_turns_off_the_rewrite_that_it_is_told_to():
    """It makes 1 / x * x into x / x, which shows in the last bit."""
    import onnx

    text = """<ir_version: 8, opset_import: ["": 13]> g (float[1] x) => (float[1] y) <float one = {1}>
        { t = Div(one, x) u = Mul(t, x) y = Identity(u) }"""
    model, feed = onnx.parser.parse_model(text), {"x": np.array([41], np.float32)}

    def result(*names):
        with fx.open_session(
            model, "onnxruntime", {"optimization": "all", "disabled_rewrites": names}
        ) as session:
            return session.run(feed)["y"][0]

    assert result() == 1
    assert result("CastElimination", "DivMulFusion") == np.float32(1) / np.float32(41) * np.float32(41) != 1


def test_an_experiment_that_never_ends_is_given_up(cases, find):
    """The case's own limit is ten minutes, and the test's is less."""
    found = find("triage", cases(unary("Selu<alpha=2.0>")), "--budget", 100, faults="hang_without_alpha")
    assert (list(found.titles.values()), found.unfinished) == ([["test_0"]], "")


def test_a_bug_of_a_later_run_has_its_case_when_the_sizes_change(tree, find, out, run_alone):
    feeds = [{"x": np.ones((rows, 3), np.float32)} for rows in (2, 4)]
    fx.create_case(tree.path / "test_0", model(unary("Relu", "n,3")), feeds)
    (bug,) = find("triage", tree.path, faults="stale_shape").bugs
    assert "the session has run before" in bug["condition"]
    assert run_alone(out / bug["folder"], "stale_shape").returncode == 1
    assert run_alone(out / bug["folder"]).returncode == 0


def test_an_engine_that_is_slow_to_start_does_not_seem_to_hang(tree, cases, find):
    plugin = tree.write(
        "../slow.py",
        """
        import functools, time, onnx_fixtures as fx

        start = functools.cache(lambda: time.sleep(1.2))

        def load(ctx, options):
            start()
            node = ctx.model.proto.graph.node[0]
            if node.op_type == "Elu" and node.attribute:
                time.sleep(600)
            if node.op_type == "Elu":
                raise fx.SessionError("it went wrong")
            return fx.Session(lambda inputs: list(inputs.values()), "1")

        @fx.hookimpl
        def onnx_fixtures_backends():
            yield fx.Backend("slow", load)
        """,
    )
    engine = "--backend", "slow", "--plugin", plugin, "--timeout", "2.5"
    assert list(find("triage", cases(unary("Elu<alpha=2.0>")), engine=engine).titles) == [
        "Elu hangs when `alpha` is not 1"
    ]


def test_the_smallest_case_of_a_hang_is_not_one_that_is_only_slow(cases, find, out):
    path = cases(unary("Elu<alpha=2.0>", "1"))
    (bug,) = find("triage", path, "--timeout", "2.5", faults="slow_without_alpha").bugs
    assert "alpha" in (out / bug["folder"] / "model.txt").read_text()
