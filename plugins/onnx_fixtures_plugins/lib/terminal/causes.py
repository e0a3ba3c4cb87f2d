"""Sorting an engine's failures into groups that have one cause and, as far as messages show, one reason."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import onnx_fixtures as fx

# What the host puts around an engine's own words.
_DATA_SET = re.compile(r"^(test_data_set_\d+|checking): ")
_REFUSAL = re.compile(r"^the model does not load \(.*?: (.*?)\)?(; \S+ has it as .*)?$")
# What differs from case to case: quoted names, brackets and numbers.
_PARTICULARS = re.compile(r"""(?<!\w)'[^']*'|"[^"]*"|\[[^\]]*\]|\b\d+\b""")
_LONGEST_REASON = 90
_MOST_REASONS = 6
_NON_FINITE = "a result became NaN or infinite"


class Group(NamedTuple):
    """`reason` is empty where the cause says all, or where the cases have no reason in common."""

    cause: str
    reason: str
    cases: list[fx.CaseResult]

    def __str__(self) -> str:
        count = f"{len(self.cases):,} case{'' if len(self.cases) == 1 else 's'}"
        return ": ".join(filter(None, [count, self.cause, self.reason]))


def by_cause(cases: Iterable[fx.CaseResult]) -> list[Group]:
    """The largest group first."""
    causes = defaultdict(list)
    for case in cases:
        causes[case.cause].append(case)
    return _largest_first(Group(cause, "", members) for cause, members in causes.items())


def by_reason(group: Group) -> list[Group]:
    """Within one cause: results that became NaN or infinite, the commonest reasons, and all the rest."""
    reasons = defaultdict(list)
    for case in group.cases:
        reasons[reason_of(case)].append(case)
    groups = _largest_first(Group(group.cause, reason, members) for reason, members in reasons.items())
    groups.sort(key=lambda group: group.reason != _NON_FINITE)
    if len(groups) <= _MOST_REASONS:
        return groups
    rest = [case for small in groups[_MOST_REASONS - 1 :] for case in small.cases]
    return [*groups[: _MOST_REASONS - 1], Group(group.cause, "other reasons", rest)]


def became_non_finite(case: fx.CaseResult) -> bool:
    return any(drift.non_finite for drift in case.drifts)


def _largest_first(groups: Iterable[Group]) -> list[Group]:
    return sorted(groups, key=lambda group: (-len(group.cases), group.cause, group.reason))


def reason_of(case: fx.CaseResult) -> str:
    """The start of the message's pattern."""
    if case.drifts:
        return _NON_FINITE if became_non_finite(case) else ""
    text = pattern_of(case.message, [*case.operators, *case.types])
    return text if len(text) <= _LONGEST_REASON else f"{text[:_LONGEST_REASON].rstrip('… ')}…"


def pattern_of(message: str, names: Iterable[str]) -> str:
    """The engine's own words, with `…` for these operators and types and for whatever else is particular."""
    text = _REFUSAL.sub(r"\1", _DATA_SET.sub("", message)).partition("; ")[0]
    words = sorted(
        {word for name in names for word in (name, name.rpartition(".")[2])}, key=len, reverse=True
    )
    if words:
        text = re.sub(rf"\b({'|'.join(map(re.escape, words))})\b", "…", text)
    return re.sub(r"…([ ,-]*…)+", "…", _PARTICULARS.sub("…", text))
