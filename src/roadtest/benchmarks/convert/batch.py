"""Converting one batch: some parts of a dataset, whose files are all redone or all kept."""

from __future__ import annotations

import contextlib
import math
import re
import shutil
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Optional

import msgspec
import numpy as np

from roadtest.base.arrays import F64
from roadtest.base.cache import digest
from roadtest.base.files import reading, removing, writing
from roadtest.benchmarks.convert.choice import scenarios_of
from roadtest.benchmarks.convert.folder import Slot
from roadtest.benchmarks.convert.job import Job
from roadtest.formats.tracks.export_scene import Scene
from roadtest.formats.tracks.part import Part
from roadtest.formats.tracks.recordings import read_part
from roadtest.maps.edges import with_oriented_edges
from roadtest.maps.outlines import with_outlines
from roadtest.mining.scenarios import Pick, mine
from roadtest.model.recording import Recording
from roadtest.model.resampling import STEP_US
from roadtest.model.scenario import VEHICLE

_Written = tuple[Optional[str], Counter[str]]  # The file, and what it cannot hold.
_AUTHORS_HEIGHT_M = 1.5
_FLOAT32_REACH_M = 32_768.0  # Up to here it steps by 2 mm at most.


class Mined(msgspec.Struct):
    recording: int  # Its place in the batch.
    time_us: list[int]
    fields: dict[str, Any]  # The pick's others.

    def pick(self) -> Pick:
        return Pick(time_us=np.array(self.time_us), **self.fields)


class Receipt(msgspec.Struct):
    sources: list[str] = []
    recordings: int = 0
    files: dict[str, int] = {}  # And their sizes.
    scenarios: list[dict[str, Any]] = []  # As the manifest lists them.
    summary_sizes: list[int] = []  # ScenarioNet: of each one's metadata, in the summary record.
    summary_checksum: int = 0
    losses: dict[str, int] = {}


@dataclass(frozen=True, eq=False)
class Batch:
    job: Job
    parts: Sequence[Part]
    sources: Sequence[str]  # A file of each part, from the top of the dataset.
    slot: Slot
    mined: Sequence[Mined] = ()

    def recordings(self) -> Iterator[tuple[Part, Recording]]:
        return ((part, recording) for part in self.parts for recording in read_part(part))

    def receipt(self) -> Receipt | None:
        """If all that it lists is still there."""
        receipt, slot = self.slot.load("receipt", Receipt), self.slot
        if receipt is None:
            return None
        sizes = {slot.out / name: size for name, size in receipt.files.items()}
        whole = all(path.is_file() and path.stat().st_size == size for path, size in sizes.items())
        if whole and receipt.summary_sizes:
            summary = slot.record("summary")
            with reading(summary):
                whole = summary.is_file() and (
                    zlib.crc32(summary.read_bytes()) == receipt.summary_checksum
                )
        return receipt if whole else None


def best_of(batch: Batch) -> list[Mined]:
    """As many as the whole job asks for, best first."""
    job, best = batch.job, batch.slot.load("mined", list[Mined])
    if best is None:
        best = []
        for number, (_, recording) in enumerate(batch.recordings()):
            for pick in mine(recording, job.mine, egos=job.mined_egos, tag=job.tag):
                fields = {key: value for key, value in vars(pick).items() if key != "time_us"}
                best.append(Mined(number, pick.time_us.tolist(), msgspec.to_builtins(fields)))
            best = sorted(best, key=lambda one: -one.fields["score"])[: job.mine]
        batch.slot.save("mined", best)
    return best


def convert_batch(batch: Batch) -> None:
    slot = batch.slot
    with slot.held(), writing(slot.out):
        if batch.receipt() is None:
            slot.withdraw()
            shutil.rmtree(slot.draft(""), ignore_errors=True)
            slot.draft("").mkdir(parents=True)
            with removing(slot.draft("")), contextlib.ExitStack() as stack:
                receipt = _Writer(batch, stack).write_all()
            slot.save("receipt", receipt)
        shutil.rmtree(slot.record("work"), ignore_errors=True)


class _Writer:
    def __init__(self, batch: Batch, stack: contextlib.ExitStack) -> None:
        self._batch, self._slot, self._job = batch, batch.slot, batch.job
        self._receipt = Receipt(list(batch.sources))
        self._losses, self._stems = Counter[str](), set[str]()
        # What all the scenarios of a batch share: Waymo's records, or ScenarioNet's summary.
        self._shared = stack.enter_context(self._slot.draft("shared").open("wb"))
        self._shared_name = f"{_safe_stem(batch.parts[0], batch.parts[0].name)}.tfrecord"

    def write_all(self) -> Receipt:
        receipt, slot = self._receipt, self._slot
        for number, (part, recording) in enumerate(self._batch.recordings()):
            receipt.recordings += 1
            mined = [one.pick() for one in self._batch.mined if one.recording == number]
            resampled = _has_other_rate(recording)
            for scenario, pick in scenarios_of(recording, self._job, mined, self._losses):
                write = self._write_cases if self._job.to == "interaction" else self._write_scene
                entry = {"scenario": scenario.name, "recording": recording.name, **_measures(pick)}
                road_map = scenario.road_map and with_oriented_edges(scenario.road_map)
                name, lost = write(part, replace(scenario, road_map=road_map), entry)
                lost["edges"] += road_map is not scenario.road_map
                lost["rate"] += resampled
                losses = {key: int(count) for key, count in sorted(lost.items()) if count}
                self._losses.update(losses)
                if name is not None:
                    receipt.scenarios.append({"file": name, **entry, "losses": losses})
        self._shared.close()
        if receipt.summary_sizes:
            slot.draft("shared").replace(slot.record("summary"))
        elif self._job.to == "waymo" and receipt.scenarios:
            slot.draft("shared").replace(slot.draft(self._shared_name))
            receipt.files[self._shared_name] = slot.publish(self._shared_name)
        for path in sorted(slot.draft("maps").rglob("*.osm")):
            name = path.relative_to(slot.draft("")).as_posix()
            receipt.files[name] = slot.publish(name, shared=True)
        receipt.losses = {name: int(count) for name, count in self._losses.items() if count}
        return receipt

    def _write_cases(self, part: Part, whole: Recording, entry: dict[str, Any]) -> _Written:
        from roadtest.formats.tracks.interaction_writer import write_interaction

        whole = replace(whole, name=self._stem(part, whole.name))
        if whole.road_map is not None:
            whole = replace(whole, road_map=with_outlines(whole.road_map))
        files, losses = write_interaction(whole, self._slot.draft(""))
        if not files:
            return None, losses
        name = files[0].relative_to(self._slot.draft("")).as_posix()
        entry["start_us"] = int(whole.frame_us[0])
        self._receipt.files[name] = self._slot.publish(name)
        return name, losses

    def _write_scene(self, part: Part, scenario: Recording, entry: dict[str, Any]) -> _Written:
        scene = Scene.of(scenario, _AUTHORS_HEIGHT_M if self._job.windows == "authors" else None)
        scene = scene if self._job.to == "scenarionet" else scene.in_91_steps()
        origin = self._origin(scene)
        scene = scene.seen_from(origin) if origin.any() else scene
        scene.losses["other-ego"] += int(scene.kind[scene.ego] != VEHICLE)
        entry |= {
            "ego": scene.ids[scene.ego],
            "ego_class": scene.labels[scene.ego],
            "start_us": scene.start_us,
            "origin": origin.tolist(),
        }
        return self._encode(part, scene, entry), scene.losses

    def _origin(self, scene: Scene) -> F64:
        """The pose, in the source's frame, that becomes the origin."""
        start: F64 = scene.drive[0]
        if self._job.frame == "ego":
            return start
        if self._job.to == "scenarionet" or np.abs(start[:2]).max() < _FLOAT32_REACH_M:
            return np.zeros(3)
        scene.losses["moved"] += 1
        return np.append(np.round(start[:2], -3), 0.0)

    def _encode(self, part: Part, scene: Scene, entry: dict[str, Any]) -> str:
        """Returns the name of the file. Only the format's own libraries are imported."""
        if self._job.to == "waymo":
            from roadtest.formats.tracks import tfrecord, waymo_writer

            self._shared.write(tfrecord.framed(waymo_writer.encode_example(scene)))
            return self._shared_name
        if self._job.to == "gpudrive":
            from roadtest.formats.tracks.gpudrive_writer import encode_scenario

            name = f"tfrecord-{self._stem(part, scene.name)}.json"  # GPUDrive looks for that start.
            self._slot.draft(name).write_bytes(encode_scenario(scene, name))
        else:
            from roadtest.formats.tracks.scenarionet_writer import write_scenario

            dataset = re.sub(r"[^a-z0-9]+", "-", part.format.lower())
            name = f"sd_{dataset}_{self._stem(part, scene.name)}.pkl"
            with self._slot.draft(name).open("wb") as file:
                metadata = write_scenario(scene, file, dataset, {"roadtest": entry})
            receipt = self._receipt
            receipt.summary_sizes.append(self._shared.write(metadata.opcodes))
            receipt.summary_checksum = zlib.crc32(metadata.opcodes, receipt.summary_checksum)
        self._receipt.files[name] = self._slot.publish(name)
        return name

    def _stem(self, part: Part, name: str) -> str:
        """Distinct even where a part repeats a name."""
        stem = first = _safe_stem(part, name)
        copies = 1
        while stem.lower() in self._stems:
            copies += 1
            stem = f"{first}-{copies}"
        self._stems.add(stem.lower())
        return stem


def _safe_stem(part: Part, name: str) -> str:
    """Safe on any disk, and distinct from those of other parts."""
    return f"{digest(part.name)[:8]}_{re.sub(r'[^A-Za-z0-9_-]+', '-', name)[-120:]}"


def _has_other_rate(recording: Recording) -> bool:
    even = np.all(np.diff(recording.frame_us) == STEP_US)
    return not even and recording.nominal_step_us != STEP_US


def _measures(pick: Pick | None) -> dict[str, Any]:
    if pick is None:
        return {}
    found: dict[str, Any] = {"first_frame": pick.first_frame}
    if not math.isnan(pick.score):
        found |= {key: getattr(pick, key) for key in ("score", "path_m", "turn_deg", "partners")}
    tags = {"tags": pick.tags, "ego_tags": pick.ego_tags, "untested_tags": pick.untested}
    return found | {key: list(names) for key, names in tags.items()}
