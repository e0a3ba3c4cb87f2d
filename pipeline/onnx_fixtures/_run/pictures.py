"""Keeping the pictures of many drifts small in the parent."""

from msgspec.structs import replace

from onnx_fixtures._api.results import CaseResult, Drift


class PictureCells:
    """Lets all pictures share one float object for each value.

    A cell has three digits, so few values occur. Without sharing, 20,000 pictures take most of a gigabyte,
    and freeing them delays the exit.
    """

    def __init__(self) -> None:
        self._cells: dict[float, float] = {}

    def shared(self, result: CaseResult) -> CaseResult:
        return replace(result, drifts=tuple(map(self._shared, result.drifts))) if result.drifts else result

    def _shared(self, drift: Drift) -> Drift:
        share = self._cells.setdefault
        return replace(drift, picture=tuple(tuple(map(share, row, row)) for row in drift.picture))
