"""Time loading a levelX recording beside lxd-io, and check that both read the same.

python benchmarks/loading.py DATA --peer-python PATH

DATA is a HetroD or levelX folder, of which the first recording is read. The peer's Python needs
`pip install lxd-io`. Each run is a new process, and nothing is cached between runs.
"""

from __future__ import annotations

import argparse
import json
import math
import sys

from measure import peak_bytes, timed

from roadtest.formats.tracks.recordings import open_recordings

# Both start their clocks after their imports, and stop them when every track is at hand.
_CLOCK = """
import json, sys, time
{imports}
started = time.perf_counter(), time.process_time()
{load}
spent = time.perf_counter() - started[0], time.process_time() - started[1]
{sums}
print(json.dumps([spent, sums]))
"""
OURS = _CLOCK.format(
    imports="import numpy, polars, pyproj\n"
    "from roadtest.formats.tracks.recordings import open_recordings",
    load="found = next(iter(open_recordings(sys.argv[1])))",
    sums="""
sums = [len(found.ids), len(found.frame), *found.position_m.sum(axis=0).tolist()]
sums += [*found.velocity_mps.sum(axis=0).tolist(), float(numpy.sin(found.yaw_rad).sum())]""",
)
PEER = _CLOCK.format(
    imports="import numpy, pathlib, loguru\nfrom lxd_io.recording import Recording\n"
    "loguru.logger.remove()",
    load="""
states, meta, about = map(pathlib.Path, sys.argv[1:4])
found = Recording(0, about, meta, states, states)
ids = found.track_ids if sys.argv[4] == "all" else found.track_ids[:1]
tracks = [found.get_track(id) for id in ids]""",
    sums="""
names = "xCenter", "yCenter", "xVelocity", "yVelocity", "heading"
*rest, heading = (numpy.concatenate([t.get_data(name) for t in tracks]) for name in names)
sums = [len(tracks), len(heading), *(float(column.sum()) for column in rest)]
sums.append(float(numpy.sin(numpy.radians(heading)).sum()))""",
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data")
    parser.add_argument("--peer-python", required=True)
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    files = open_recordings(arguments.data).parts[0].files
    commands = {
        "roadtest, with the map": [sys.executable, "-c", OURS, files[0]],
        "lxd-io, every track": [arguments.peer_python, "-c", PEER, *files, "all"],
        # This parses the whole file, and leaves dividing it into tracks undone.
        "lxd-io, first track only": [arguments.peer_python, "-c", PEER, *files, "first"],
    }
    times: dict[str, list[list[float]]] = {name: [] for name in commands}
    sums = {}
    for _ in range(arguments.runs):
        for name, command in commands.items():
            run = timed(command)
            spent, sums[name] = json.loads(run.output)
            times[name].append([*spent, run.wall_s])
    ours, peers, _ = sums.values()
    if not all(math.isclose(a, b, rel_tol=1e-9, abs_tol=1e-6) for a, b in zip(ours, peers)):
        raise SystemExit(f"They read different numbers: {sums}")
    print(f"{ours[0]:,} tracks, {ours[1]:,} rows. The sums of five columns agree.")
    print(f"{'Median of ' + str(arguments.runs):24}  wall s   CPU s  with imports  peak MB")
    medians = []
    for name, command in commands.items():
        medians.append([sorted(column)[len(column) // 2] for column in zip(*times[name])])
        wall_s, cpu_s, whole_s = medians[-1]
        peak_mb = peak_bytes(command) / 1e6
        print(f"{name:24}{wall_s:8.2f}{cpu_s:8.2f}{whole_s:14.2f}{peak_mb:9.0f}")
    for name, peer in zip(("every track", "first track"), medians[1:]):
        wall, cpu, whole = (theirs / own for own, theirs in zip(medians[0], peer))
        print(f"{'ratio to ' + name:24}{wall:7.1f}x{cpu:7.1f}x{whole:13.1f}x")


if __name__ == "__main__":
    main()
