"""One side of a data set, its inputs or its outputs, as files."""

from collections.abc import Callable, Collection, Mapping, Sequence

from onnx import ValueInfoProto

from onnx_fixtures._api.errors import CaseError
from onnx_fixtures._api.value import Value
from onnx_fixtures._formats import codec
from onnx_fixtures._formats.bundle import decode_bundle, encode_bundle, needs_bundle
from onnx_fixtures._formats.layout import Role


def encode_side(
    data_set: str,
    role: Role,
    slots: Sequence[ValueInfoProto],
    values: Mapping[str, Value],
    present: Collection[str] = (),
) -> dict[str, bytes]:
    """The files for these values, in the form of those that are `present` if there are any."""
    if f"{data_set}/{role}s.pb" in present or (not present and needs_bundle(slots)):
        return {f"{data_set}/{role}s.pb": encode_bundle(slots, values)}
    return {
        f"{data_set}/{role}_{k}.pb": codec.encode(values[slot.name], slot.name, slot.type)
        for k, slot in enumerate(slots)
        if slot.name in values
    }


def side_files(
    data_set: str, role: Role, slots: Sequence[ValueInfoProto], present: Collection[str]
) -> dict[str, str]:
    """Which file holds each value that is there. `present` is the side's files; a leftover is an error."""
    bundle = f"{data_set}/{role}s.pb"
    places = [
        (s.name, bundle if bundle in present else f"{data_set}/{role}_{k}.pb") for k, s in enumerate(slots)
    ]
    if extra := sorted(set(present) - {file for _, file in places}):
        raise CaseError(
            f"{extra[0]} is a leftover or follows a gap in the numbering: the model has {len(slots)} "
            f"{role}(s), counted from {role}_0.pb; remove or renumber it"
        )
    return {name: file for name, file in places if file in present}


def decode_side(
    data_set: str,
    role: Role,
    slots: Sequence[ValueInfoProto],
    present: Collection[str],
    read: Callable[[str], bytes],
) -> dict[str, Value]:
    """The values that are there, by name. Consumers bind by name or by position, so both must agree."""
    files = side_files(data_set, role, slots, present)
    if (bundle := f"{data_set}/{role}s.pb") in present:
        records = decode_bundle(read(bundle), bundle)
        if len(records) != len(slots):
            raise CaseError(
                f"{bundle} holds {len(records)} value(s), and the model has {len(slots)} {role}(s)"
            )
    else:
        slots = [slot for slot in slots if slot.name in files]
        records = [codec.decode(read(files[slot.name]), slot.type, files[slot.name]) for slot in slots]
    for slot, (name, _) in zip(slots, records, strict=True):
        if name and name != slot.name:
            raise CaseError(
                f"{files[slot.name]} has the stored name {name!r}, but that {role} of the model is "
                f"{slot.name!r}; mend it with `onnx-fixtures pb --action update_name_in_pb`"
            )
    return {slot.name: value for slot, (_, value) in zip(slots, records, strict=True)}
