"""Waymo's protocol buffers, declared at run time so that any protobuf will do.

Enumerations are declared as integers, and numerous small messages as bytes, for `table` to read.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from roadtest.base.arrays import Array

# Each field is its number, its type and its name. A star means repeated.
_MESSAGES = {
    "Outline": "2 bytes* tracks",
    "Scenario": "1 double* time_s, 2 Track* tracks, 4 int32* of_interest, 5 bytes id, 6 int32 ego,"
    "7 Signals* signals, 8 MapFeature* features, 10 int32 current, 11 Prediction* to_predict",
    "Prediction": "1 int32 track, 2 int32 difficulty",
    "Track": "1 int32 id, 2 int32 type, 3 bytes* states",
    "State": "2 double x, 3 double y, 4 double z, 5 float length, 6 float width, 7 float height,"
    "8 float heading, 9 float velocity_x, 10 float velocity_y, 11 bool valid",
    "Signals": "1 Signal* lanes",
    "Signal": "1 int64 lane, 2 int32 state, 3 bytes stop",
    "MapFeature": "1 int64 id, 3 Lane lane, 4 Line line, 5 Line edge, 7 StopSign stop_sign,"
    "8 Area crosswalk, 9 Area speed_bump, 10 Area driveway",
    "Lane": "1 double speed_limit_mph, 2 int32 type, 8 bytes* points, 9 int64* entries,"
    "10 int64* exits, 11 Neighbor* left, 12 Neighbor* right",
    "Neighbor": "1 int64 id",
    "Line": "1 int32 type, 2 bytes* points",
    "StopSign": "1 int64* lanes, 2 bytes* points",
    "Area": "1 bytes* points",
    "Point": "1 double x, 2 double y, 3 double z",
    "Example": "1 Entries features",
    "Entries": "1 Entry* entries",
    "Entry": "1 bytes name, 2 Values values",
    "Values": "1 Texts texts, 2 Floats floats, 3 Integers integers",
    "Texts": "1 bytes* value",
    "Floats": "1 float* value",
    "Integers": "1 int64* value",
    "Packed": "1 bytes value",  # What `Floats` and `Integers` look like in a file.
}
_Field = descriptor_pb2.FieldDescriptorProto
_FIXED = {
    _Field.TYPE_DOUBLE: ("<f8", 1),
    _Field.TYPE_FLOAT: ("<f4", 5),
    _Field.TYPE_BOOL: ("u1", 0),
}


def _classes() -> dict[str, Any]:
    file = descriptor_pb2.FileDescriptorProto(name="motion.proto")
    for name, fields in _MESSAGES.items():
        declared = file.message_type.add(name=name)
        for number, kind, label in map(str.split, fields.split(",")):
            field = declared.field.add(name=label, number=int(number))
            field.label = _Field.LABEL_REPEATED if kind.endswith("*") else _Field.LABEL_OPTIONAL
            kind = kind.rstrip("*")
            if kind in _MESSAGES:
                field.type, field.type_name = _Field.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = getattr(_Field, f"TYPE_{kind.upper()}")
            if name in ("Floats", "Integers"):
                field.options.packed = True
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return {
        name: message_factory.GetMessageClass(pool.FindMessageTypeByName(name))
        for name in _MESSAGES
    }


MESSAGE = _classes()


def table(name: str, encoded: Sequence[bytes]) -> Array:
    """(N, fields) of messages whose fields all have fixed sizes.

    One that has every field, in order, is a plain struct. Only the others go through protobuf.
    """
    message = MESSAGE[name]
    fields = message.DESCRIPTOR.fields
    layout = np.dtype([("", [("tag", "u1"), ("value", _FIXED[one.type][0])]) for one in fields])
    tags = [one.number << 3 | _FIXED[one.type][1] for one in fields]
    zeros = message(**{one.name: one.default_value for one in fields}).SerializeToString()

    def completed(raw: bytes) -> bytes:
        whole = message.FromString(zeros + raw)
        whole.DiscardUnknownFields()
        return bytes(whole.SerializeToString())

    size = layout.itemsize
    mended = {raw: completed(raw) for raw in {raw for raw in encoded if len(raw) != size}}
    plain = [raw if len(raw) == size else mended[raw] for raw in encoded] if mended else encoded
    rows = np.frombuffer(b"".join(plain), layout)
    columns = layout.names or ()
    if not all(np.all(rows[column]["tag"] == tag) for column, tag in zip(columns, tags)):
        rows = np.frombuffer(b"".join(map(completed, encoded)), layout)
    return np.stack([rows[column]["value"] for column in columns], axis=1)
