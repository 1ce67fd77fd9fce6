"""Writing the layout of INTERACTION's prediction challenge, which trajdata reads."""

from __future__ import annotations

import functools
import hashlib
import re
from collections import Counter
from pathlib import Path

import numpy as np

from roadtest.base.arrays import I64
from roadtest.base.files import PathLike, user_path
from roadtest.formats.tracks.lanelet2_writer import write_lanelet2
from roadtest.formats.tracks.map_builder import Strip, build_map
from roadtest.formats.tracks.states import whole_ids
from roadtest.formats.tracks.table_files import write_table
from roadtest.geometry.plane import wrapped
from roadtest.model.recording import Recording
from roadtest.model.resampling import resample
from roadtest.model.road_map import LANE_LAYERS, Layer, RoadMap
from roadtest.model.scenario import FIRST_STATIC_KIND, TWO_WHEELER, VEHICLE

CASE_FRAMES = 40
_FARTHEST_M = 1e5  # Lanelet2 refuses what lies outside the UTM zone of its origin.
# Asked for vector maps, trajdata opens one for each of these sites, whatever the data holds.
_OFFICIAL_SITES = """
    CHN_Merging_ZS0 CHN_Merging_ZS2 CHN_Roundabout_LN DEU_Merging_MT DEU_Roundabout_OF
    Intersection_CM LaneChange_ET0 LaneChange_ET1 Merging_TR0 Merging_TR1 Roundabout_RW
    USA_Intersection_EP0 USA_Intersection_EP1 USA_Intersection_GL USA_Intersection_MA
    USA_Roundabout_EP USA_Roundabout_FT USA_Roundabout_SR"""


def write_interaction(recording: Recording, folder: PathLike) -> tuple[list[Path], Counter[str]]:
    """One file of back-to-back cases at 10 Hz, and the map unless an earlier call wrote it.

    Returns the files that make up this recording, and counts of what the layout cannot hold.
    Lanes need their bounds: see `maps.outlines`.
    """
    folder, recording, lost = user_path(folder), resample(recording), Counter[str]()
    frames, kind = len(recording.frame_us), recording.kind
    whole = frames - frames % CASE_FRAMES if frames > CASE_FRAMES else frames
    lost["frames after the last whole case of 40"] = frames - whole
    lost["tracks that are not road users"] = int((kind >= FIRST_STATIC_KIND).sum())
    lost["two-wheelers, written as pedestrian/bicycle"] = int((kind == TWO_WHEELER).sum())
    lost["traffic lights"] = len(recording.lights.ids) if recording.lights else 0
    lost["marks of the ego"] = int(recording.ego_track is not None)
    lost["marks of tracks to predict"] = len(recording.focus.to_predict) if recording.focus else 0
    lost["recordings' heights"] = int(recording.z_m is not None)
    rows = np.flatnonzero((recording.frame < whole) & (kind[recording.track] < FIRST_STATIC_KIND))
    if not len(rows):
        return [], +lost + Counter({"recordings without road users": 1})

    road_map = recording.road_map
    # trajdata fails on a map without lanes.
    mapped = road_map is not None and len(road_map.areas.points_m) > 0 and _has_lanes(road_map)
    known_m = road_map.areas.points_m if road_map and mapped else recording.position_m
    far = np.abs(known_m).max() > _FARTHEST_M
    east_m, north_m = known_m.mean(axis=0).round(-3).tolist() if far else (0.0, 0.0)
    if far:
        lost[f"recordings' origins, moved to ({east_m:.0f}, {north_m:.0f})"] = 1
    site = f"DR_{_word(recording.place or 'site').lower()[:40]}_"
    site += _fingerprint(road_map) if road_map and mapped else "unmapped"
    files = []
    if road_map and mapped:
        files.append(folder / "maps" / f"{site}.osm")
        if not files[0].exists():
            _write_stand_ins(folder)
            lost += write_lanelet2(road_map, files[0], origin_m=(east_m, north_m))

    _, case = np.unique(recording.frame[rows] // CASE_FRAMES, return_inverse=True)
    order = np.argsort(case, kind="stable")
    rows, case = rows[order], case[order]
    track, frame = recording.track[rows], recording.frame[rows] % CASE_FRAMES + 1
    # trajdata takes a track to be there in every frame between its first and its last.
    begins = np.append(True, (np.diff(case) != 0) | (np.diff(track) != 0))
    resumes = ~begins & (np.diff(frame, prepend=0) > 1)
    ids = whole_ids(recording.ids)
    piece_ids = np.where(resumes, ids.max() + np.cumsum(resumes), ids[track])[begins | resumes]
    lost["identities after a gap, where a new track begins"] = int(resumes.sum())
    is_car = kind == VEHICLE
    size_m = np.where(is_car[:, None], recording.box_lwh_m, recording.size_lwh_m)[track]
    lost.update(_changed_tracks(recording, np.unique(track), ids))
    lost["no-map" if road_map is None else "maps left out that have no lanes"] = int(not mapped)
    columns = {
        "case_id": case + 1,
        "track_id": piece_ids[np.cumsum(begins | resumes) - 1],
        "frame_id": frame,
        "timestamp_ms": 100 * frame,
        "agent_type": (is_car[track].astype(np.uint8), ["pedestrian/bicycle", "car"]),
        "x": recording.position_m[rows, 0] - east_m,
        "y": recording.position_m[rows, 1] - north_m,
        "vx": recording.velocity_mps[rows, 0],
        "vy": recording.velocity_mps[rows, 1],
        "psi_rad": wrapped(recording.yaw_rad[rows]),
        "length": size_m[:, 0],
        "width": size_m[:, 1],
    }
    files.insert(0, folder / "train" / f"{site}_{_file_word(recording.name)}_train.csv")
    write_table(files[0], columns)
    return files, +lost


def _has_lanes(road_map: RoadMap) -> bool:
    return bool(np.isin(road_map.layer, LANE_LAYERS).any())


def _changed_tracks(recording: Recording, written: I64, ids: I64) -> dict[str, int]:
    """By the names that the other formats use."""
    cars = written[recording.kind[written] == VEHICLE]
    differs = recording.state_box_lwh_m()[:, :2] != recording.box_lwh_m[recording.track, :2]
    return {
        "class": sum(recording.labels[car].lower() != "car" for car in cars.tolist()),
        "track-id": sum(recording.ids[track] != str(ids[track]) for track in written.tolist()),
        "footprint": int(np.isnan(recording.size_lwh_m[cars, :2]).any(axis=1).sum()),
        "varying-size": len(np.intersect1d(recording.track[differs.any(axis=1)], written)),
    }


def _word(text: str) -> str:
    """trajdata finds the site and the split by the underscores in a file's name."""
    return re.sub(r"[^A-Za-z0-9]+", "-", text)


def _file_word(name: str) -> str:
    """Distinct names stay distinct."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "-", name)[:150]
    return plain if plain == name else f"{plain}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"


@functools.lru_cache(4)
def _fingerprint(road_map: RoadMap) -> str:
    drawn = road_map.areas, road_map.center_lines, road_map.lines and road_map.lines.shapes
    arrays = [shapes.points_m for shapes in drawn if shapes]
    links = road_map.successors.rows if road_map.successors else None
    held = (each for each in (*arrays, links, road_map.speed_limit_mps) if each is not None)
    return hashlib.sha256(b"".join(each.tobytes() for each in held)).hexdigest()[:12]


def _write_stand_ins(folder: Path) -> None:
    right_m = np.array([[0.0, 0.0], [5.0, 0.0]])
    for site in _OFFICIAL_SITES.split():
        if not (path := folder / "maps" / "stand-ins" / f"DR_{site}.osm").exists():
            lane = Strip("1", Layer.LANE, right_m + np.array([0, 3]), right_m)
            write_lanelet2(build_map(site, [lane], [], []), path)
