"""The two files that hold a case's tolerance: config.txt and data.json."""

import json
import math
from collections.abc import Callable, Collection
from difflib import get_close_matches
from typing import Any

import msgspec

from onnx_fixtures._api.errors import CaseError
from onnx_fixtures._api.results import Tolerance
from onnx_fixtures._formats.layout import CONFIG, RUNNER_DEFAULT, SIDECAR

_ATOL, _RTOL = "per_sample_tolerance", "relative_per_sample_tolerance"
# onnx_test_runner passes over the last one, as it does over any key that it does not know.
_CONFIG_KEYS = (_ATOL, _RTOL, "post_processing", "integer_steps")
_SIDECAR_KEYS = ("rtol", "atol")

Read = Callable[[str], bytes]


def encode_tolerance(tolerance: Tolerance) -> dict[str, bytes]:
    """The content of both files, by name."""
    config = f"{_ATOL}: {tolerance.atol!r}\n{_RTOL}: {tolerance.rtol!r}\n"
    if tolerance.post_processing:
        config += "post_processing: true\n"
    if tolerance.integer_steps:
        config += f"integer_steps: {tolerance.integer_steps}\n"
    sidecar = f'{{"rtol": {tolerance.rtol!r}, "atol": {tolerance.atol!r}}}\n'
    return {CONFIG: config.encode(), SIDECAR: sidecar.encode()}


def read_tolerance(names: Collection[str], read: Read) -> Tolerance | None:
    """The tolerance in config.txt, or else in data.json, with their readers' defaults for missing keys."""
    name = CONFIG if CONFIG in names else SIDECAR
    return _parse(name, read)[0] if name in names else None


def tolerance_doubts(names: Collection[str], read: Read) -> list[str]:
    """What the files among `names` state in vain: a misspelt or repeated key, or two tolerances."""
    doubts, tolerances = [], []
    for name in CONFIG, SIDECAR:
        if name not in names:
            continue
        try:
            tolerance, entries = _parse(name, read)
        except CaseError as error:
            doubts.append(str(error))
        else:
            tolerances.append(f"rtol {tolerance.rtol!r} and atol {tolerance.atol!r}")
            doubts += _doubtful_entries(name, entries)
    if len(set(tolerances)) > 1:
        doubts.append(
            f"{CONFIG} gives {tolerances[0]}, and {SIDECAR} gives {tolerances[1]}; "
            "consumers read one or the other, so make them agree"
        )
    return doubts


def _doubtful_entries(name: str, entries: list[tuple[str, Any]]) -> list[str]:
    known = _CONFIG_KEYS if name == CONFIG else _SIDECAR_KEYS
    doubts, seen = [], set()
    for key, value in entries:
        if key in seen:
            doubts.append(f"{name} has the key {key!r} twice")
        elif key == "post_processing" and name == CONFIG and value not in ("true", "false"):
            doubts.append(f"{name}: post_processing must be true or false, and {value!r} counts as false")
        elif key in _SIDECAR_KEYS and name == SIDECAR and isinstance(value, bool | str):
            doubts.append(f"{name}: {key} must be a number, and it is {json.dumps(value)}")
        elif key not in known and (name == CONFIG or _looks_like_a_tolerance(key)):
            (nearest,) = get_close_matches(key.lower(), known, 1, 0)
            doubts.append(f"{name} has the key {key!r}, which nothing reads; did you mean {nearest!r}?")
        seen.add(key)
    return doubts


def _looks_like_a_tolerance(key: str) -> bool:
    """data.json may hold other things too, such as a model's name and address."""
    return "tol" in key.lower() or bool(get_close_matches(key, _SIDECAR_KEYS, 1, 0.7))


def _parse(name: str, read: Read) -> tuple[Tolerance, list[tuple[str, Any]]]:
    try:
        text = read(name).decode("utf-8-sig")
        if name == CONFIG:
            entries = _config_entries(text)
            keys = dict(entries)
            tolerance = Tolerance(
                float(keys.get(_RTOL, RUNNER_DEFAULT.rtol)),
                float(keys.get(_ATOL, RUNNER_DEFAULT.atol)),
                keys.get("post_processing") == "true",
                int(keys.get("integer_steps", 0)),
            )
        else:
            keys = msgspec.json.decode(text, type=dict)
            entries = json.loads(text, object_pairs_hook=list)  # This keeps a key that is there twice.
            tolerance = Tolerance(float(keys.get("rtol", 1e-3)), float(keys.get("atol", 1e-7)))
    except (ValueError, TypeError, OverflowError, msgspec.DecodeError) as error:
        raise CaseError(f"cannot read {name}: {error}") from error
    if not all(
        0 <= number < math.inf for number in (tolerance.rtol, tolerance.atol, tolerance.integer_steps)
    ):
        raise CaseError(f"{name}: a tolerance must be finite and not negative")
    return tolerance, entries


def _config_entries(text: str) -> list[tuple[str, Any]]:
    entries = []
    for line in filter(str.strip, text.splitlines()):
        key, colon, value = line.partition(":")
        if not colon:
            raise ValueError(f"onnx_test_runner accepts only 'key: value' lines, not {line!r}")
        entries.append((key.strip(), value.strip()))
    return entries
