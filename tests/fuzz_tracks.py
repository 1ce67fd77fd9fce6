"""Recordings and their maps, for `fuzzing.py`."""

from fuzz_readers import ONE, first, reader

import roadtest
from roadtest.formats.tracks.lanelet2 import read_lanelet2
from roadtest.formats.tracks.lanelet2_writer import write_lanelet2
from roadtest.formats.tracks.levelx import write_levelx
from roadtest.synth.mixed import make_mixed_traffic


@reader
def osm(folder):
    write_lanelet2(make_mixed_traffic(0, 1).road_map, path := folder / "map.osm")
    return [path], lambda path, out: read_lanelet2(path)


@reader
def tfrecord(folder):
    write_levelx(make_mixed_traffic(0, 10, density=0.2), folder / "drone")
    roadtest.convert(folder / "drone", folder / "waymo", to="waymo", **ONE)
    (path,) = first(folder, "*.tfrecord*")
    path = path.rename(folder / "a.tfrecord")
    return [path], lambda path, out: list(roadtest.open_recordings(path))
