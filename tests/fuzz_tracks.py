"""Recordings and their maps, for `fuzzing.py`. What is read is also measured or converted."""

import contextlib
import json
import lzma
import shutil
import zlib
from pathlib import Path

import drone_layouts as layouts
import numpy as np
import polars as pl
from drone_layouts import State, save
from fuzz_readers import ONE, first, reader, small_town, tables
from lanelet_support import STREET, relation, way
from scene_support import arrays_of, field, fork, waymo_scenario
from support import CASES, dump

import roadtest
from roadtest import InputError
from roadtest.base.files import scratch_folder
from roadtest.formats.tracks import tfrecord
from roadtest.formats.tracks.export_scene import Scene
from roadtest.formats.tracks.gpudrive_writer import encode_scenario
from roadtest.formats.tracks.inventory import describe_recordings
from roadtest.formats.tracks.lanelet2 import read_lanelet2
from roadtest.formats.tracks.lanelet2_writer import write_lanelet2
from roadtest.formats.tracks.scenarionet import SUMMARY
from roadtest.formats.tracks.waymo_writer import encode_example
from roadtest.maps.blocks import for_driving
from roadtest.synth.nuscenes import write_detection_example

# Long enough for one scenario, and few rows, as frames are far apart.
MOTION = [
    State(id, frame, label, x + vx * frame / 30, y + vy * frame / 30, yaw, vx, vy, *size)
    for id, label, x, y, yaw, vx, vy, size in [
        (1, "car", 8, 2, 0, 2, 0, (4, 2)),
        (2, "truck", 25, 2.5, 0, 0.5, 0, (8, 2.5)),
        (3, "pedestrian", 20, -4, 1.57, 0, 1, (0, 0)),
    ]
    for frame in range(0, 301, 30)
]
_USES = [
    *({"to": to} for to in ("scenarionet", "waymo", "gpudrive", "interaction")),
    {"to": "scenarionet", "windows": "authors"},
    {"to": "waymo", "mine": 2},
    None,
    None,
]


def using(data, **options):
    """The changed file's checksum chooses the use. Its refusals name a recording, not a file."""

    def call(path, out):
        recordings = roadtest.open_recordings(data, **options)
        read, use = list(recordings), _USES[zlib.crc32(path.read_bytes()) % len(_USES)]
        shutil.rmtree(out, ignore_errors=True)
        with contextlib.suppress(InputError):
            if use:
                return roadtest.convert(recordings, out, **use, **ONE)
            describe_recordings(recordings)
            for recording in read:
                _ = recording.road_map and for_driving(recording.road_map)
            return roadtest.interactions(read, window_s=0.2, **ONE)

    return call


def _in_degrees(path, text=STREET, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    write_lanelet2(read_lanelet2(path).road_map, path, **options)
    return path


def _csv(folder):
    return sorted(folder.rglob("*.csv"))


@reader
def levelx(folder):
    states = layouts.levelx(MOTION, folder, origin=(166_021.4431, 0))
    _in_degrees(folder / "maps/3.osm")
    return [*_csv(folder), states], using(folder)


@reader
def highd(folder):
    states = layouts.highd(MOTION, folder, ("-12;-8", "-4;0;4"))
    return [*_csv(folder), states], using(folder)


@reader
def sind(folder):
    own = layouts.sind(MOTION, folder).parent
    save(own / "Veh_tracks_meta.csv", "trackId Frame_nums", [(1, 11), (2, 11)])
    changes = [(0, "", 0, 1), (30, 1000, 1, 0), (60, 2000, 3, 0)]
    save(own / "Traffic_Lights.csv", "RawFrameID timestamp(ms) light_1 light_2", changes)
    light = way(108, [10, 11], type="stop_line") + way(109, [12, 13], name="light_1")
    light += relation(8, [("ref_line", 108), ("refers", 109)], subtype="traffic_light")
    (own / "city.osm").write_text(STREET.replace("</osm>", f"{light}</osm>"))
    return [*_csv(folder), own / "city.osm"], using(folder)


@reader
def interaction(folder):
    layouts.interaction(MOTION, folder)
    _in_degrees(folder / "maps/Site.osm")
    return _csv(folder), using(folder)


@reader
def interaction_cases(folder):
    names = "case_id track_id frame_id timestamp_ms agent_type x y vx vy psi_rad length width"
    rows = [
        (case, s.id, s.frame // 30 + 1, s.frame // 0.3 + 100, *s[2:5], *s[6:8], s.yaw, *s[8:], 1)
        for case in (1, 2)
        for s in MOTION
    ]
    return [save(folder / "test/DR_A_B_obs.csv", f"{names} track_to_predict", rows)], using(folder)


def _own(path, time):
    rows = [("a", s.id, s.frame / 30, *s[2:]) for s in MOTION]
    return save(path, f"scene id {time} class x y yaw_rad vx vy length width", rows)


@reader
def own_table(folder):
    return [_own(folder / "own.csv", "time_s")], using(folder)


@reader
def own_parquet(folder):
    pl.read_csv(_own(folder / "own.txt", "frame")).write_parquet(folder / "own.parquet")
    return [folder / "own.parquet"], using(folder, columns="hz=1,ego=1")


@reader
def osm(folder):
    path = folder / "map.osm"
    path.write_text(STREET)
    return [path], using(_own(folder / "own.csv", "time_s"), columns={"map": str(path)})


@reader
def osm_in_degrees(folder):
    path = _in_degrees(folder / "map.osm")
    return [path], using(_own(folder / "own.csv", "time_s"), columns={"map": str(path)})


@reader
def av2_log(folder):
    log = shutil.copytree(CASES / "av2-detection/val/log-a", folder / "log")
    boxes = pl.read_ipc((log / "annotations.feather").read_bytes()).head(40)
    uuid = pl.int_range(pl.len()).over("timestamp_ns").cast(str)
    boxes.with_columns(track_uuid=uuid).write_ipc(log / "annotations.feather")
    return first(log, "annotations.feather", "city*.feather", "*.json"), using(log)


@reader
def av2_scenario(folder):
    def line(*points):
        return [{"x": x, "y": y, "z": 0} for x, y in points]

    def lane(x, y, **links):
        sides = {
            f"{side}_lane_{part}": value
            for side, at in (("left", y + 4), ("right", y))
            for part, value in (
                ("boundary", line((x, at), (x + 20, at))),
                ("mark_type", "SOLID_WHITE"),
            )
        }
        plain = {"is_intersection": x > 0, "lane_type": "VEHICLE"}
        return {**plain, "successors": [], "predecessors": [], **sides, **links}

    lanes = {"1": lane(0, 0, successors=[2], left_neighbor_id=3), "2": lane(20, 0), "3": lane(0, 4)}
    crossing = {"edge1": line((20, 0), (20, 8)), "edge2": line((23, 0), (23, 8))}
    content = {"lane_segments": lanes, "pedestrian_crossings": {"4": crossing}}
    content["drivable_areas"] = {"5": {"area_boundary": line((0, 0), (40, 0), (40, 8), (0, 8))}}
    names = "track_id timestep object_type position_x position_y heading velocity_x velocity_y"
    rows = [("AV" if s.id == 1 else str(s.id), s.frame // 6, *s[2:8], "pit", s.id) for s in MOTION]
    table = pl.read_csv(save(folder / "rows.txt", f"{names} city object_category", rows))
    table.write_parquet(path := folder / f"scenario_{'0' * 36}.parquet")
    return [path, dump(content, folder / f"log_map_archive_{'0' * 36}.json")], using(folder)


@reader
def nuscenes_tracks(folder):
    root, _ = write_detection_example(small_town(), folder)
    return tables(root), using(root)


def _scene():
    return Scene.of(fork([("pedestrian", 15, 1)]))


@reader
def gpudrive(folder):
    path, packed = folder / "tfrecord-a.json", folder / "tfrecord-b.json.xz"
    path.write_bytes(encode_scenario(_scene(), path.name))
    packed.write_bytes(lzma.compress(path.read_bytes(), preset=0))
    return [*[path] * 9, packed], lambda path, out: using(path)(path, out)


@reader
def waymo_scenarios(folder):
    (path := folder / "a.tfrecord").write_bytes(tfrecord.framed(waymo_scenario()))
    return [path], using(path)


def _example(arrays):
    def feature(values):
        kind = np.array(values).dtype.kind
        if kind == "f":
            return field(2, field(1, np.array(values, "<f4").tobytes()))
        if kind == "i":
            return field(3, b"".join(field(1, int(value)) for value in np.ravel(values)))
        return field(1, b"".join(field(1, str(value).encode()) for value in np.ravel(values)))

    entries = (field(1, name.encode()) + field(2, feature(arrays[name])) for name in arrays)
    return tfrecord.framed(field(1, b"".join(field(1, entry) for entry in entries)))


@reader
def waymo_examples(folder):
    """Changed bytes would mostly be padding, so the record is also made from changed JSON."""
    arrays = {}
    for name, values in arrays_of(encode_example(_scene()), ("s", "t", "roadg")).items():
        if name.startswith("roadgraph"):
            values = values[: len(values) // 100]
        elif name.startswith("state"):
            values = values[: len(values) // 64]
        elif "timestamp" not in name and name.startswith("traffic"):
            values = values[::16]
        arrays[name] = ["id"] if name == "scenario/id" else values.tolist()
    (record := folder / "a.tfrecord").write_bytes(_example(arrays))
    source = dump(arrays, folder / "arrays.json")

    def call(path, out):
        with scratch_folder() as scratch:
            made = Path(shutil.copy(record, scratch))
            if path == source:
                with contextlib.suppress(AttributeError, RecursionError, TypeError, ValueError):
                    made.write_bytes(_example(json.loads(source.read_bytes())))
            return using(made)(path, out)

    return [source, source, source, record], call


@reader
def conversion_records(folder):
    """A conversion goes on from what is left of an earlier one."""
    data, earlier = _own(folder / "own.csv", "time_s"), folder / "earlier"
    options = {"to": "scenarionet", "mine": 1, **ONE}
    roadtest.convert(data, earlier, **options)
    records = {}
    for path in sorted(earlier.glob(".roadtest/*.*")):
        is_text = path.suffix not in (".json", ".summary")
        records[path.rename(folder / f"{path.name}{'.txt' * is_text}")] = path

    def call(path, out):
        shutil.rmtree(out, ignore_errors=True)
        shutil.copytree(earlier, out)
        for changed, own in records.items():
            shutil.copy(changed, out / own.relative_to(earlier))
        if path.stem.endswith("journal"):
            next(out.glob("sd_*")).unlink()
        with contextlib.suppress(InputError):  # It names `out`.
            roadtest.convert(data, out, **options)
            assert (out / SUMMARY).read_bytes() == (earlier / SUMMARY).read_bytes()

    return list(records), call
