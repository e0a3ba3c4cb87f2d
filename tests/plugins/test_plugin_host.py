"""What any plugin gets, and what it cannot get away with."""

import subprocess
import sys
import textwrap

import numpy as np
import onnx
import pytest

import onnx_fixtures as fx
from samples import ABORT, NEG, SCRIPT, changed, lock_of, only, statuses, use_plugin


def stage(body, name="mine", arguments='needs=("model",)'):
    body = textwrap.indent(textwrap.dedent(body), "    ")
    return (
        f"import onnx_fixtures as fx\n\ndef run(ctx, options):\n{body}\n\n"
        f"@fx.hookimpl\ndef onnx_fixtures_stages():\n    yield fx.Stage({name!r}, run, {arguments})\n"
    )


TO_ABS = "model = ctx.model.load()\nmodel.graph.node[0].op_type = 'Abs'\nctx.write_model(model)"
WITH_A_PATH = "import dataclasses, pathlib\n@dataclasses.dataclass\nclass Options:\n    file: pathlib.Path\n"
CHANGES_MODEL = 'needs=("model",), produces=("model",)'


def test_a_stage_between_model_and_externalize_comes_and_goes(tree):
    use_plugin(tree, stage(TO_ABS, arguments=CHANGES_MODEL))
    folder = tree.add("test_a", files={"model.py": SCRIPT})
    tree.run()
    without = tree.snapshot()
    tree.write("test_a/case.toml", "[mine]\n[externalize]")
    assert only(tree.run()).status == "built"
    assert list(lock_of(folder)["stages"]) == ["model", "mine", "externalize", "inputs", "record"]
    assert tree.case("test_a").data_sets[0].outputs["y"].min() >= 0
    assert only(tree.run()).status == "unchanged"
    (folder / "case.toml").unlink()
    assert only(tree.run()).status == "built"
    assert tree.snapshot() == without


def test_editing_a_plugin_rebuilds_just_the_cases_that_use_it_from_the_original(tree):
    append = "model = ctx.model.load()\nmodel.doc_string += %r\nctx.write_model(model)"
    use_plugin(tree, stage(append % "one", arguments=CHANGES_MODEL))
    tree.add("test_uses", recipe="[mine]", files={"model.py": SCRIPT})
    tree.add("test_other", files={"model.py": SCRIPT})
    tree.run(jobs=2)
    use_plugin(tree, stage(append % "two", arguments=CHANGES_MODEL))
    assert statuses(tree.run(jobs=2)) == {"test_other": "unchanged", "test_uses": "built"}
    assert onnx.load(tree.path / "test_uses/model.onnx").doc_string == "two"


def test_raising_an_installed_stages_version_rebuilds_just_its_cases(tree, tmp_path, cli, monkeypatch):
    site = tmp_path / "site"
    tree.write("../site/mine-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: mine\nVersion: 1.0\n")
    tree.write("../site/mine-1.0.dist-info/entry_points.txt", "[onnx_fixtures]\nmine = mine\n")
    monkeypatch.setenv("PYTHONPATH", str(site))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    folder = tree.add("test_uses", NEG, "[mine]")
    tree.add("test_other", NEG)
    for text, version, expected in (
        ("a", 1, "2 built"),
        ("b", 1, "2 unchanged"),
        ("c", 2, "1 built, 1 unchanged"),
    ):
        tree.write("../site/mine.py", stage(f"ctx.write('x.txt', b'{text}')", arguments=f"version={version}"))
        assert expected in cli("run", tree.path).stdout
    assert (folder / "x.txt").read_text() == "c"


def test_a_stage_can_change_the_inputs_before_they_are_recorded(tree):
    body = "for name in ctx.data_sets(): ctx.write_inputs(name, {'x': ctx.read_inputs(name)['x'] * 0 + 4})"
    use_plugin(tree, stage(body, arguments='needs=("inputs",), produces=("inputs",), always=True'))
    tree.add("test_a", NEG)
    tree.run()
    assert tree.case("test_a").data_sets[0].outputs["y"].tolist() == [[-4] * 3] * 2
    assert only(tree.check()).status == "unchanged"


def test_a_stage_after_record_follows_a_refresh(tree, monkeypatch):
    from samples import WOBBLY

    body = "ctx.write('first.txt', str(ctx.read_outputs('test_data_set_0')['y'].flat[0]).encode())"
    use_plugin(
        tree,
        WOBBLY + stage(body, arguments='needs=("outputs",), always=True'),
        defaults="record.backend = 'wobbly'",
    )
    folder = tree.add("test_a", NEG, "inputs.values.x.value = 1")
    tree.run()
    monkeypatch.setenv("WOBBLE", "3")
    tree.refresh()
    assert (folder / "first.txt").read_text() == "-3.0"


def test_a_stage_can_replace_a_built_in_one(tree):
    body = "import numpy\nctx.write_inputs('test_data_set_0', {'x': numpy.eye(2, 3, dtype='f')})"
    use_plugin(
        tree, stage(body, "inputs", 'needs=("model",), produces=("inputs",), always=True, replaces=True')
    )
    tree.add("test_a", NEG)
    tree.run()
    np.testing.assert_array_equal(tree.case("test_a").data_sets[0].outputs["y"], -np.eye(2, 3))


def test_a_declared_file_rebuilds_only_that_stage(tree):
    use_plugin(tree, stage("ctx.write('copy.txt', ctx.depend('../note.txt').read_bytes())"))
    tree.add("test_a", NEG, "[mine]")
    tree.write("note.txt", "one")
    tree.run()
    tree.write("note.txt", "two")
    before = tree.snapshot()
    tree.run()
    assert changed(before, tree.snapshot()) == ["test_a/case.lock", "test_a/copy.txt"]


def test_a_plugin_applies_only_below_its_pipeline_toml(tree):
    tree.write("a/mine.py", stage("ctx.write('x.txt', b'')", arguments="always=True"))
    tree.write("a/pipeline.toml", "plugins = ['mine.py']")
    for name in "a/test_a", "b/test_b":
        tree.add(name, NEG)
    tree.run()
    assert [name for name in tree.snapshot() if name.endswith("x.txt")] == ["a/test_a/x.txt"]


def test_a_plugin_can_be_switched_off(tree):
    use_plugin(tree, stage("raise ValueError"), "mine", "disable_plugins = ['mine', 'externalize']")
    tree.add("test_a", NEG, "[mine]\n[externalize]")
    assert only(tree.run()).status == "built"


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("raise fx.CaseError('too tall')", "mine: too tall"),
        ("1 / 0", "mine: ZeroDivisionError"),
        ("import os; os.abort()", f"mine: the worker was killed by {ABORT}"),
        ("ctx.write('../outside.txt', b'')", "outside the case"),
        ("ctx.write('case.toml', b'')", "not the pipeline's"),
        ("ctx.write('notes.txt', b'')", "notes.txt is yours"),
        ("ctx.write('logs/a.txt', b'')", "a data set"),
        ("ctx.write('second.onnx', b'')", "a model"),
        (TO_ABS, 'must list "model"'),
    ],
)
def test_a_stage_that_goes_wrong_fails_its_case_and_publishes_nothing(tree, body, words):
    use_plugin(tree, stage("ctx.write('early.txt', b'x')\n" + body))
    tree.add("test_a", recipe="[mine]", files={"model.py": SCRIPT, "notes.txt": "mine"})
    before = tree.snapshot()
    assert words in only(tree.run()).message
    assert tree.snapshot() == before


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("import not_installed_anywhere", "'local' failed to load: ModuleNotFoundError"),
        ("def (", "'local' failed to load: SyntaxError"),
        (stage("pass").replace("_stages", "_stage"), "'local'.*did you mean 'onnx_fixtures_stages'"),
        (stage("pass").replace("@fx.hookimpl", ""), "'local'.*needs the decorator"),
        (stage("pass").replace("_stages()", "_stages(config)"), "'local' failed to load"),
        (stage("pass").replace("_stages", "_backends"), "'local'.*must yield Backend"),
        (stage("pass", "record"), "'record' and 'local' both declare|'local' and 'record' both declare"),
        (stage("pass", "matrix"), "'local'.*recipe key"),
        (stage("pass", arguments='needs=("modle",)'), "'local'.*'modle', which no stage produces"),
        (stage("pass", arguments='needs="model"'), "'local'.*tuple"),
        (stage("pass", arguments="options=int"), "'local'.*dataclass"),
        (stage("pass", arguments='needs=("outputs",), produces=("inputs",)'), "cycle.*'local'"),
        (stage("pass", "recrod", "replaces=True"), "'local'.*no stage 'recrod' to replace"),
        (WITH_A_PATH + stage("pass", arguments="options=Options"), "'local'.*ctx.path"),
    ],
    ids=range(14),
)
def test_a_plugin_that_cannot_load_stops_the_run_and_is_named(tree, source, words):
    use_plugin(tree, source)
    tree.add("test_a", NEG)
    before = tree.snapshot()
    with pytest.raises(fx.UsageError, match=words):
        tree.run()
    assert tree.snapshot() == before


def test_a_case_without_outputs_never_passes_a_check(tree):
    tree.write("pipeline.toml", "disable_plugins = ['record']")
    tree.add("test_a", NEG)
    assert only(tree.run()).status == "built"
    assert (only(tree.check()).status, only(tree.refresh()).status) == ("stale", "failed")


def test_outputs_of_the_wrong_type_are_refused(tree):
    body = "ctx.record({'test_data_set_0': {'y': ctx.run_data_set('test_data_set_0')['y'].astype('f8')}})"
    use_plugin(tree, stage(body, "record", 'needs=("inputs",), produces=("outputs",), replaces=True'))
    tree.add("test_a", NEG)
    assert "float64[2,3], but the model declared float32[2,3]" in only(tree.run()).message


def test_an_observer_that_raises_fails_the_run_and_stops_no_case(tree):
    use_plugin(tree, "import onnx_fixtures as fx\n@fx.hookimpl\ndef onnx_fixtures_case_finished(): 1 / 0")
    tree.add("test_a", NEG)
    tree.add("test_b", NEG)
    report = tree.run()
    assert (report.counts, report.ok) == ({"built": 2}, False)
    assert "'local' failed in case_finished" in report.problem


def test_an_executor_that_loses_jobs_fails_them(tree):
    use_plugin(tree, """
        import onnx_fixtures as fx
        @fx.hookimpl
        def onnx_fixtures_executors():
            yield fx.Executor("lazy", lambda execution: [])
    """)  # fmt: skip
    tree.add("test_a", NEG)
    assert "never ran it" in only(tree.run(executor="lazy")).message


def test_annotating_with_the_public_types_keeps_a_plugin_light():
    types = (
        "fx.StageContext, fx.BackendContext, fx.Value, fx.InputRequest, fx.Operand, fx.Execution, fx.Report"
    )
    program = f"import sys, onnx_fixtures as fx; {types}; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"
