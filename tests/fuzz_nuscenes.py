"""nuScenes' tables, maps and sensor files, for `fuzzing.py`."""

from fuzz_readers import reader

from roadtest.formats.pcd import read_pcd


@reader
def pcd(folder):
    path = folder / "a.pcd"
    head = "FIELDS x y\nSIZE 4 2\nTYPE F I\nCOUNT 1 1\nWIDTH 3\nHEIGHT 1\nDATA binary\n"
    path.write_bytes(head.encode() + bytes(18))
    return [path], lambda path, out: read_pcd(path, "scan", "xy", by_name=True)
