"""Time TTC over all pairs of a recording beside Two-Dimensional-Time-To-Collision's.

The peer gets every pair-frame of some stretches, as a ready table: all would not fit in memory.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import shapely
from measure import peak_bytes, timed

from roadtest.formats.tracks.recordings import open_recordings
from roadtest.geometry.plane import box_corners
from roadtest.metrics.interactions.encroachment import find_encroachments
from roadtest.metrics.interactions.sweep import find_approaches
from roadtest.mining.scenarios import mine
from roadtest.model.recording import Recording
from roadtest.model.resampling import resample

HORIZON_S, STRETCH_FRAMES = 5.0, 96
PEER = """
import sys, time, numpy, pandas
sys.path.insert(0, sys.argv[1])
import TwoDimSSM
table = pandas.DataFrame(dict(numpy.load(sys.argv[2])))
pieces = [table[first : first + 50_000].copy() for first in range(0, len(table), 50_000)]
started = time.process_time()
ttc = [TwoDimSSM.TTC(piece, "values") for piece in pieces]
print(time.process_time() - started)
numpy.save(sys.argv[3], numpy.concatenate(ttc))
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", required=True, help="a Python with pandas")
    parser.add_argument("--peer", type=Path, required=True, help="the folder with TwoDimSSM.py")
    parser.add_argument("--data", type=Path, required=True, help="a dataset of one long recording")
    parser.add_argument("--stretches", type=int, default=20, help="of 96 frames, for the peer")
    parser.add_argument("--copies", type=int, default=45, help="of it, for the whole command")
    job = parser.parse_args()
    recording = next(iter(open_recordings(job.data)))
    present = np.bincount(recording.frame)
    pair_frames = int((present * (present - 1) // 2).sum())
    print(f"{len(recording.frame):,} rows, {pair_frames:,} pair-frames")
    own_s = cpu_s(lambda: find_approaches(recording, HORIZON_S, 2.0).merged())
    with tempfile.TemporaryDirectory() as scratch:
        peer_rate, differences = beside_peer(job, recording, Path(scratch))
        print(
            f"TTC, million pair-frames per CPU s: peer {peer_rate / 1e6:.2f}, roadtest "
            f"{pair_frames / own_s / 1e6:,.0f} ({own_s:.3f} s), "
            f"{pair_frames / own_s / peer_rate:,.0f}x"
        )
        even = resample(recording)
        print(f"PET at 10 Hz: {cpu_s(lambda: find_encroachments(even, HORIZON_S)):.2f} CPU s")
        print(f"Mining with tags: {cpu_s(lambda: mine(recording)):.2f} CPU s")
        if job.copies:
            whole_command(job, Path(scratch))
    if differences:
        raise SystemExit(f"{differences} answers differ.")


def cpu_s(work: Callable[[], object]) -> float:
    """The median of three runs, after one that may compile."""
    times_s = []
    for _ in range(4):
        started = time.process_time()
        work()
        times_s.append(time.process_time() - started)
    return float(np.median(times_s[1:]))


def beside_peer(job: argparse.Namespace, recording: Recording, scratch: Path) -> tuple[float, int]:
    """The peer's pair-frames per CPU second, and how many least TTCs in a stretch differ."""
    frame, track = recording.frame, recording.track
    chosen = np.unique(np.linspace(0, frame.max() // STRETCH_FRAMES, job.stretches).astype(int))
    rows = np.flatnonzero(np.isin(frame // STRETCH_FRAMES, chosen))
    rows = rows[np.argsort(frame[rows], kind="stable")]
    frames = np.split(rows, np.flatnonzero(np.diff(frame[rows])) + 1)
    i, j = np.hstack([each[np.array(np.triu_indices(len(each), 1))] for each in frames])
    heading = np.cos(recording.yaw_rad), np.sin(recording.yaw_rad)
    states = [*recording.position_m.T, *recording.velocity_mps.T, *heading]
    names = ("x", "y", "vx", "vy", "hx", "hy", "length", "width")
    columns = {
        f"{name}_{side}": values[own]
        for name, values in zip(names, [*states, *recording.state_box_lwh_m().T])
        for side, own in (("i", i), ("j", j))
    }
    np.savez(scratch / "pairs.npz", **columns)
    files = scratch / "pairs.npz", scratch / "ttc.npy"
    peer_s = float(timed([job.peer_python, "-c", PEER, job.peer, *files]).output)
    ttc_s, theirs = np.load(files[1]), {}
    close = np.flatnonzero((ttc_s > 0) & (ttc_s <= HORIZON_S))
    pose = np.column_stack([recording.position_m, recording.yaw_rad])
    sizes_m = recording.state_box_lwh_m()
    boxes = [shapely.polygons(box_corners(pose[own], sizes_m[own])) for own in (i[close], j[close])]
    # The peer can miss an overlap in which neither box holds a corner of the other.
    missed = shapely.intersects(*boxes)
    print(f"The peer gives a TTC for {missed.sum()} pair-frames that overlap, by shapely.")
    for row in close[~missed]:
        key = frame[i[row]] // STRETCH_FRAMES, track[i[row]], track[j[row]]
        theirs[key] = min(theirs.get(key, np.inf), ttc_s[row])
    found = find_approaches(recording, HORIZON_S, 2.0, STRETCH_FRAMES).merged(STRETCH_FRAMES)
    keys = zip(found.frame // STRETCH_FRAMES, found.track_i, found.track_j)
    ours = {key: s for key, s in zip(keys, found.ttc_s) if key[0] in chosen and s < np.inf}
    both = {*ours, *theirs}
    same = sum(np.isclose(ours.get(key, np.inf), theirs.get(key, np.inf), 1e-6) for key in both)
    print(f"The peer measured {len(i):,}. Least TTCs that agree: {same:,} of {len(both):,}")
    return len(i) / peer_s, len(both) - same


def whole_command(job: argparse.Namespace, scratch: Path) -> None:
    (scratch / "copies").mkdir()
    for copy in range(job.copies):
        (scratch / "copies" / str(copy)).symlink_to(job.data.resolve())
    line = [sys.executable, "-m", "roadtest", "interactions", scratch / "copies"]
    started = time.perf_counter()
    peak = peak_bytes([*line, "--out", scratch / "out"])
    if not (scratch / "out/report.html").exists():
        raise SystemExit(f"{line} failed.")
    wall_s = time.perf_counter() - started
    print(f"{job.copies} copies with the report: {wall_s:.0f} s, {peak / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
