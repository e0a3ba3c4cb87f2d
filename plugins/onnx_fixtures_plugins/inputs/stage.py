"""Fill in a case's data sets, leaving alone whatever the user supplied."""

import itertools
from collections.abc import Mapping, Sequence
from typing import TypeVar

import onnx_fixtures as fx

from .explain import note, refusal
from .feeds import Feeds, Study
from .hints import Hint, read_dims, read_hints
from .options import ImageOptions, InputsOptions
from .search import Found, Refused, search
from .slots import Slot

T = TypeVar("T")


def run(ctx: fx.StageContext, options: InputsOptions) -> None:
    slots = [Slot.of(info) for info in ctx.model.inputs]
    hints = read_hints(ctx, options, slots)
    dims = read_dims(ctx, options, slots) if options.dims else {}
    existing = ctx.data_sets()
    count = options.sets or len(existing) or _longest_list(ctx, hints, dims)
    study, noted = Study(ctx, slots, options.seed), set()
    for number, name in enumerate([*existing, *_new_names(existing, count)]):
        stored = ctx.read_inputs(name) if number < len(existing) else {}
        missing = [slot for slot in slots if slot.name not in stored]
        if not missing:
            if number >= len(existing):
                ctx.write_inputs(name, {})
            continue
        if number < len(existing) and ctx.has_outputs(name):
            raise fx.CaseError(
                f"{name} has outputs but no value for input {missing[0].name!r}, and generated inputs would "
                "not give those outputs; add the input, or remove the outputs"
            )
        feeds, found = _find(study, number, stored, _for_set(hints, number), _for_set(dims, number))
        ctx.write_inputs(name, found.feed.values, found.outputs)
        for slot in missing:
            if slot.name not in noted:
                noted.add(slot.name)
                ctx.note(slot.name, note(feeds, found, slot))


def _find(
    study: Study,
    number: int,
    stored: Mapping[str, fx.Value],
    hints: Mapping[str, Hint],
    dims: Mapping[str, int],
) -> tuple[Feeds, Found]:
    feeds = Feeds(study, number, stored, hints, dims)
    result = search(feeds)
    if isinstance(result, Found):
        return feeds, result
    if study.static_plan is None and any(_keeps_its_size(hint) for hint in hints.values()):
        resized = Feeds(study, number, stored, hints, dims, resize=True)
        second: Found | Refused = search(resized)
        if isinstance(second, Found):
            return resized, second
    raise fx.CaseError(refusal(feeds, result)) from result.last


def _keeps_its_size(hint: Hint) -> bool:
    return isinstance(hint.options, ImageOptions) and hint.options.size is None and hint.shape is None


def _for_set(lists: Mapping[str, Sequence[T]], number: int) -> dict[str, T]:
    return {name: items[number % len(items)] for name, items in lists.items()}


def _longest_list(
    ctx: fx.StageContext, hints: Mapping[str, list[Hint]], dims: Mapping[str, list[int]]
) -> int:
    files = [hint.files(ctx) for entries in hints.values() for hint in entries]
    longest = max([1, *map(len, hints.values()), *map(len, dims.values()), *files])
    if longest > fx.MAX_DATA_SETS:
        raise fx.CaseError(
            f"{longest} data sets are over the limit of {fx.MAX_DATA_SETS}; set `sets` to fewer"
        )
    return longest


def _new_names(existing: Sequence[str], count: int) -> list[str]:
    unused = (name for n in itertools.count() if (name := f"test_data_set_{n}") not in existing)
    return list(itertools.islice(unused, max(0, count - len(existing))))
