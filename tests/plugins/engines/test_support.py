"""The table of operators by engines."""

from markdown_it import MarkdownIt

import onnx_fixtures as fx
from onnx_fixtures_plugins.reporters.support_report import render
from samples import build_for_picky


def rows(text):
    lines = [line.split(" | ") for line in text.splitlines() if line.startswith("|")]
    return {cells[0].strip("|`* "): [cell.strip("|`* ") for cell in cells[1:]] for cells in lines}


def result(operators, cause="", types=("float32",), opset=21, **fields):
    fields = {"status": "failed" if cause else "unchanged", "backend_version": "1"} | fields
    return fx.CaseResult(
        name="t", backend="e", operators=operators, cause=cause, types=types, opset=opset, **fields
    )


def table(*cases):
    return render(fx.Report(command="check", cases=cases, engines=("e",)))


def test_a_check_writes_operators_by_engines_and_counts_known_failures(tree, cli, tmp_path, monkeypatch):
    build_for_picky(
        tree, {"test_abs": "Abs", "test_neg": "Neg", "test_sin": "Sin"}, "engines.picky.known = 'known.toml'"
    )
    monkeypatch.setenv("PICKY", "Abs=crash Sin=wrong-values")
    flags = "--backend", "picky", "--backend", "reference", "--update-known"
    done = cli("check", tree.path, *flags, "--support", tmp_path / "a.md", "--json", tmp_path / "r.json")
    assert done.returncode == 0
    found = rows((tmp_path / "a.md").read_text())
    assert found["Operator"][0] == "picky 2.0"
    assert found["All cases"] == ["1/3", "3/3"]
    assert [found[name] for name in ("Abs", "Neg", "Sin")] == [
        ["0/1 (1 crash)", "1/1"],
        ["1/1", "1/1"],
        ["0/1 (1 wrong-values)", "1/1"],
    ]
    cli("merge", tmp_path / "r.json", "--support", tmp_path / "b.md")
    assert (tmp_path / "b.md").read_text() == (tmp_path / "a.md").read_text()


def test_it_names_the_types_and_opsets_with_which_nothing_passes():
    text = table(
        result(("Cast",)),
        result(("Cast",), "unsupported", ("float32", "int4"), 25),
        result(("Cast",), "wrong-values", opset=11),
        result(("Cast",), "unsupported", ("float32",)),
    )
    assert rows(text)["Cast"] == ["1/4 (2 unsupported, 1 wrong-values; fails with int4, opset 11)"]


def test_a_larger_model_counts_for_each_operator_and_blames_no_type_or_opset():
    text = table(result(("Abs",)), result(("Abs", "Expm1"), "unsupported", ("float16",), 29))
    assert rows(text)["Abs"] == ["1/2 (1 unsupported; alone 1/1)"]
    assert rows(text)["Expm1"] == ["0/1 (1 unsupported)"]


def test_a_case_that_the_engine_never_got_is_not_counted():
    text = table(result(("Abs",)), result(("Abs",), status="stale", backend_version=""))
    assert rows(text)["Abs"] == ["1/1"]


def test_an_operators_name_stays_text():
    html = MarkdownIt("commonmark").enable("table").render(table(result(("a|b`<i>\n",))))
    assert "<td><code>a|b`&lt;i&gt;\\n</code></td>" in html
