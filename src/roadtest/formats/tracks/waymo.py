"""Waymo's motion records: files of `Scenario` messages or of `tf.Example`s."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from roadtest.base.errors import InputError
from roadtest.formats.tracks.part import Part, parts_by_file
from roadtest.model.recording import Recording

LABELS = {1: "vehicle", 2: "pedestrian", 3: "cyclist", 4: "other"}
_NAME = re.compile(r"\.tfrecords?(-\d+-of-\d+)?$")


def find(files: Sequence[Path]) -> list[Part]:
    return parts_by_file("waymo", "Waymo motion", [one for one in files if _NAME.search(one.name)])


def read(part: Part) -> Iterator[Recording]:
    from google.protobuf.message import DecodeError

    from roadtest.formats.tracks import tfrecord, waymo_example, waymo_scenario
    from roadtest.formats.tracks.waymo_messages import MESSAGE

    for where, content in tfrecord.records(part.files[0]):
        try:
            is_scenario = bool(MESSAGE["Outline"].FromString(content).tracks)
            recording = (waymo_scenario if is_scenario else waymo_example).decode(where, content)
        except DecodeError:
            raise InputError(
                f"{where} is neither a Scenario nor a tf.Example of Waymo's motion dataset. "
                "Is it the right file?"
            ) from None
        yield recording
