"""How two files, data sets, cases or trees differ."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from msgspec.structs import replace

from onnx_fixtures._api.errors import CaseError, UsageError
from onnx_fixtures._api.results import Tolerance
from onnx_fixtures._api.value import Value
from onnx_fixtures._cli.describe import read_file
from onnx_fixtures._formats import layout
from onnx_fixtures._formats.compare import compare
from onnx_fixtures._formats.model_identity import same_model
from onnx_fixtures._formats.tolerance import default_tolerance
from onnx_fixtures._tree.cases import Case, find_cases

_EXACT = Tolerance(0, 0)


class Differ:
    def __init__(self, rtol: float | None, atol: float | None) -> None:
        self._asked = {key: value for key, value in (("rtol", rtol), ("atol", atol)) if value is not None}
        self.compared = 0

    def between(self, a: Path, b: Path) -> Iterator[str]:
        if a.is_dir() != b.is_dir():
            raise UsageError("give two .pb files or two folders")
        if not a.is_dir():
            yield from self._files(a, b)
        elif (files := _value_files(a)) and not layout.list_folder(str(a)).models:
            others = _value_files(b)
            yield from _one_sided(files, others)
            yield from (f"{n}: {line}" for n in files if n in others for line in self._files(a / n, b / n))
        else:
            cases, other_cases = _cases(a), _cases(b)
            yield from _one_sided(cases, other_cases)
            for name in filter(other_cases.__contains__, cases):
                prefix = "" if name == "." else f"{name}: "
                try:
                    yield from (
                        prefix + line for line in self._cases(Case(cases[name]), Case(other_cases[name]))
                    )
                except CaseError as error:
                    yield f"{prefix}cannot be compared: {error}"
            if not self.compared and cases.keys() == other_cases.keys():
                yield "there are no values to compare"

    def _files(self, a: Path, b: Path) -> Iterator[str]:
        ones, others = read_file(a), read_file(b)
        if len(ones) != len(others):
            yield f"{len(ones)} values became {len(others)}"
        case = Case(a.absolute().parent.parent)
        in_case = case._listing.models and layout.role_of(f"set/{a.name}") == "output"
        tolerance = case.tolerance if in_case else default_tolerance(value for _, value in ones)
        for (name, expected), (_, actual) in zip(ones, others, strict=False):
            yield from self._values(name or "(no name)", expected, actual, tolerance)

    def _cases(self, a: Case, b: Case) -> Iterator[str]:
        same_file = a.model.to_bytes() == b.model.to_bytes()
        if not (same_file if a.model.name.endswith(".ort") else same_model(a.model, b.model)):
            yield "the models differ in more than where their weights lie"
        if a.tolerance != b.tolerance:
            was, now = (f"rtol {t.rtol:g}, atol {t.atol:g}" for t in (a.tolerance, b.tolerance))
            yield f"the tolerance was {was}, and became {now}"
        others = {data_set.name: data_set for data_set in b.data_sets}
        yield from _one_sided([data_set.name for data_set in a.data_sets], others)
        for one in a.data_sets:
            if other := others.get(one.name):
                yield from self._sides(f"{one.name}: input", one.inputs, other.inputs, _EXACT)
                yield from self._sides(f"{one.name}: output", one.outputs, other.outputs, a.tolerance)

    def _sides(
        self, place: str, a: Mapping[str, Value], b: Mapping[str, Value], tolerance: Tolerance
    ) -> Iterator[str]:
        yield from (f"{place} {line}" for line in _one_sided(a, b))
        for name in filter(b.__contains__, a):
            yield from self._values(f"{place} {name}", a[name], b[name], tolerance)

    def _values(self, place: str, expected: Value, actual: Value, tolerance: Tolerance) -> Iterator[str]:
        self.compared += 1
        if drift := compare(actual, expected, replace(tolerance, post_processing=False, **self._asked)):
            yield f"{place}: {drift}"


def _cases(folder: Path) -> dict[str, Path]:
    return {"." if case.path == folder.resolve() else case.name: case.path for case in find_cases(folder)}


def _value_files(folder: Path) -> list[str]:
    return layout.natural_order(path.name for path in folder.glob("*.pb"))


def _one_sided(a: Iterable[str], b: Iterable[str]) -> Iterator[str]:
    yield from (f"{name}: only in A" for name in layout.natural_order(set(a) - set(b)))
    yield from (f"{name}: only in B" for name in layout.natural_order(set(b) - set(a)))
