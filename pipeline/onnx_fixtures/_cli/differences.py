"""How two files, data sets, cases or trees differ."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from msgspec.structs import replace

from onnx_fixtures._api.errors import CaseError, UsageError
from onnx_fixtures._api.results import Tolerance
from onnx_fixtures._api.value import Value
from onnx_fixtures._cli.files import holds_values, read_model_file, read_value_file
from onnx_fixtures._cli.model_differences import EXACT, ModelDiffer
from onnx_fixtures._formats import layout
from onnx_fixtures._formats.compare import compare
from onnx_fixtures._recipes.policy import default_tolerance
from onnx_fixtures._tree.cases import Case, find_cases


class Differ:
    """Gives a line for each difference. `compared` counts the values that it has looked at.

    With `a_may_be_empty`, a folder A without cases is no error: an old revision may have had none.
    """

    def __init__(self, rtol: float | None, atol: float | None, *, a_may_be_empty: bool = False) -> None:
        self._asked = {key: value for key, value in (("rtol", rtol), ("atol", atol)) if value is not None}
        self._a_may_be_empty = a_may_be_empty
        self.compared = 0

    def between(self, a: Path, b: Path) -> Iterator[str]:
        if a.is_dir() and b.is_dir():
            is_data_set = _value_files(a) and not layout.list_folder(str(a)).models
            return self._data_set_folders(a, b) if is_data_set else self._trees(a, b)
        if a.is_dir() or b.is_dir() or holds_values(a) != holds_values(b):
            raise UsageError("give two .pb files or two folders, or two models")
        return self._value_files(a, b) if holds_values(a) else self._model_files(a, b)

    def _model_files(self, a: Path, b: Path) -> Iterator[str]:
        models = ModelDiffer(read_model_file(a), read_model_file(b), replace(EXACT, **self._asked))
        yield from models.differences()
        self.compared += models.compared

    def _value_files(self, a: Path, b: Path) -> Iterator[str]:
        ones, others = read_value_file(a), read_value_file(b)
        if len(ones) != len(others):
            yield f"{len(ones)} values became {len(others)}"
        above = a.absolute().parent.parent
        is_output = layout.role_of(f"set/{a.name}") == "output"
        if is_output and layout.list_folder(str(above)).models:
            tolerance = Case(above).tolerance
        else:
            tolerance = default_tolerance(value for _, value in ones)
        for (name, expected), (_, actual) in zip(ones, others, strict=False):
            yield from self._values(name or "(no name)", expected, actual, tolerance)

    def _data_set_folders(self, a: Path, b: Path) -> Iterator[str]:
        files, others = _value_files(a), _value_files(b)
        yield from _one_sided(files, others)
        for name in files:
            if name in others:
                yield from (f"{name}: {line}" for line in self._value_files(a / name, b / name))

    def _trees(self, a: Path, b: Path) -> Iterator[str]:
        try:
            cases = _cases(a)
        except UsageError:
            if not self._a_may_be_empty:
                raise
            cases = {}
        other_cases = _cases(b)
        yield from _one_sided(cases, other_cases)
        for name, folder in cases.items():
            if name not in other_cases:
                continue
            prefix = "" if name == "." else f"{name}: "
            try:
                yield from (prefix + line for line in self._cases(Case(folder), Case(other_cases[name])))
            except CaseError as error:
                yield f"{prefix}cannot be compared: {error}"
        if not self.compared and cases.keys() == other_cases.keys():
            yield "there are no values to compare"

    def _cases(self, a: Case, b: Case) -> Iterator[str]:
        yield from (f"the models differ: {line}" for line in ModelDiffer(a.model, b.model).differences())
        if a.tolerance != b.tolerance:
            yield f"the tolerance was {_describe(a.tolerance)}, and became {_describe(b.tolerance)}"
        others = {data_set.name: data_set for data_set in b.data_sets}
        yield from _one_sided([data_set.name for data_set in a.data_sets], others)
        for one in a.data_sets:
            if other := others.get(one.name):
                yield from self._named_values(f"{one.name}: input", one.inputs, other.inputs, EXACT)
                yield from self._named_values(f"{one.name}: output", one.outputs, other.outputs, a.tolerance)

    def _named_values(
        self, place: str, a: Mapping[str, Value], b: Mapping[str, Value], tolerance: Tolerance
    ) -> Iterator[str]:
        yield from (f"{place} {line}" for line in _one_sided(a, b))
        for name, value in a.items():
            if name in b:
                yield from self._values(f"{place} {name}", value, b[name], tolerance)

    def _values(self, place: str, expected: Value, actual: Value, tolerance: Tolerance) -> Iterator[str]:
        self.compared += 1
        if drift := compare(actual, expected, replace(tolerance, post_processing=False, **self._asked)):
            yield f"{place}: {drift}"


def _describe(tolerance: Tolerance) -> str:
    text = f"rtol {tolerance.rtol:g}, atol {tolerance.atol:g}"
    return f"{text}, {tolerance.integer_steps} for integers" if tolerance.integer_steps else text


def _cases(folder: Path) -> dict[str, Path]:
    return {"." if case.path == folder.resolve() else case.name: case.path for case in find_cases(folder)}


def _value_files(folder: Path) -> list[str]:
    return layout.natural_order(path.name for path in folder.glob("*.pb"))


def _one_sided(a: Iterable[str], b: Iterable[str]) -> Iterator[str]:
    yield from (f"{name}: only in A" for name in layout.natural_order(set(a) - set(b)))
    yield from (f"{name}: only in B" for name in layout.natural_order(set(b) - set(a)))
