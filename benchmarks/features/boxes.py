"""Detection, LT3D, tracking and fusion, on nuScenes-format tables."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import roadtest
from features.box_inputs import collected, write_detections, write_long_tail
from features.feature import Amount, Call, Feature, Size
from roadtest.formats.nuscenes.results import read_results
from roadtest.synth.nuscenes import SPLIT, VERSION

_PEER = Path(__file__).parents[1] / "devkit_boxes.py"


def _scoring(
    title: str, name: str, write: Callable[[Path, Size, int], Amount], peer: str
) -> Feature:
    task, metric = ("tracking", "amota") if name == "tracking" else ("detection", "mean_ap")
    protocol = {"protocol": name} if name == "lt3d" else {}

    def call(results: object, data: object) -> Call:
        score = getattr(roadtest, f"score_{task}")
        return lambda: score(results, data, split=SPLIT, **protocol).metrics[metric]

    return Feature(
        title,
        write,
        command=lambda folder: [
            *("score", task, folder / f"{name}.json", "--data", folder, "--split", SPLIT),
            *(f"--{option}={value}" for option, value in protocol.items()),
            *("--out", folder / "out"),
        ],
        calls={
            "files": lambda folder: call(folder / f"{name}.json", folder),
            "arrays": lambda folder: call(collected(folder, name), roadtest.open(folder)),
        },
        metric=metric,
        cached=name != "tracking",  # It finds the cache that LT3D leaves.
        official=lambda folder, peers: [peers[peer], _PEER, name, folder, VERSION, SPLIT],
    )


def _fusing(title: str, camera: str, *, late: bool) -> Feature:
    def call(lidar: object, other: object, **options: object) -> Call:
        return lambda: len(roadtest.fuse(lidar, other, **options).boxes)

    def files(folder: Path) -> Call:
        data = folder if late else None
        return call(folder / "lt3d.json", folder / camera, data=data, out=folder / "out" / camera)

    def arrays(folder: Path) -> Call:
        return call(collected(folder, "lt3d").boxes, read_results(folder / camera).boxes)

    return Feature(
        title,
        write_long_tail,
        command=lambda folder: [
            *("fuse", folder / "lt3d.json", folder / camera, "--out", folder / "out" / camera),
            *(["--data", folder] if late else []),
        ],
        calls={"files": files} if late else {"files": files, "arrays": arrays},
    )


FEATURES = [
    _scoring("detection", "detection", write_detections, "devkit"),
    _scoring("LT3D", "lt3d", write_long_tail, "lt3d"),
    _scoring("tracking", "tracking", write_long_tail, "devkit-tracking"),
    _fusing("fuse, filtering", "camera.json", late=False),
    _fusing("fuse, late", "images.json", late=True),
]
