"""Each method in two steps: the geometry once, then the boxes for any settings."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from roadtest.base.arrays import I32, I64, positions_in
from roadtest.base.errors import InputError, counted, shortened, some_of
from roadtest.benchmarks.detection.submission import Submission
from roadtest.benchmarks.fusion.inputs import MOST_BOXES
from roadtest.benchmarks.fusion.settings import FilterSettings, LateSettings
from roadtest.formats.nuscenes.cameras import read_cameras
from roadtest.formats.nuscenes.store import Store
from roadtest.fusion.filtering import camera_distance_m, confirmed
from roadtest.fusion.late import rescored
from roadtest.fusion.pairing import pair_with_images
from roadtest.model.boxes import Boxes
from roadtest.model.finding import Finding, raise_errors
from roadtest.model.images import Cameras, ImageBoxes

_FEWEST_TELLING_PAIRS = 100
_FEWEST_MIXED_PAIRS = 20
_FEWEST_TELLING_BOXES = 200


@dataclass(frozen=True, eq=False)
class Fuser:
    apply: Callable[[Any], Boxes]  # When tuning, also to other radii or weights.
    counts: dict[str, int]
    findings: list[Finding]


def filtering(lidar: Boxes, camera: Submission, settings: FilterSettings, tune: bool) -> Fuser:
    """Labels of `lidar` are into the classes of `settings`."""
    lacking = np.flatnonzero(positions_in(camera.samples, lidar.samples) < 0)
    if lacking.size:
        message = (
            f"No camera results for {len(lacking):,} of the lidar's "
            f"{counted(len(lidar.samples), 'sample')}, such as "
            f"{shortened(lidar.samples[lacking[0]])!r}."
        )
        fix = "Run both detectors on the same samples, and list one without boxes as []."
        raise_errors([camera.finding("missing-samples", "error", message, fix)])
    findings, named = [], _used(camera.boxes.classes, camera.boxes.label)
    if foreign := [name for name in named if name not in settings.radius_m]:
        message = f"Boxes of {some_of(foreign, 10)} confirm nothing: the lidar has no such class."
        findings.append(camera.finding("unknown-class", "warning", message, "Use the same names."))
    filtered = [n for n in _used(lidar.classes, lidar.label) if settings.radius_m[n] is not None]
    if lost := [name for name in filtered if name not in named]:
        message = f"There is no box of {some_of(lost, 20)}, so filtering removes all of these."
        fix = "To keep a class, give it a radius of null in --settings."
        findings.append(camera.finding("class-not-confirmed", "warning", message, fix))
    unneeded = [] if tune else [name for name in lidar.classes if name not in filtered]
    distance_m = camera_distance_m(lidar, camera.boxes, unneeded)
    if np.isfinite(distance_m).any() and distance_m.min() > 100:
        message = f"No box is within {distance_m.min():,.0f} m of a lidar box of its class."
        fix = "Give both in the global frame."
        findings.append(camera.finding("other-frame", "warning", message, fix))
    counts = {
        "camera_boxes": len(camera.boxes),
        "camera_samples_unused": len(camera.samples) - len(lidar.samples),
    }
    return Fuser(lambda chosen: confirmed(lidar, distance_m, chosen.radius_m), counts, findings)


def late_fusion(
    lidar: Boxes,
    found: ImageBoxes,
    source: str,
    store: Store,
    settings: LateSettings,
    raw_scores: bool,
    workers: int | None,
) -> Fuser:
    """`source` names the 2D detections in messages."""
    rows = positions_in(store.texts("sample", "token"), lidar.samples)
    if (rows < 0).any():
        raise InputError(
            f"{store.folder} lacks {counted(int((rows < 0).sum()), 'sample')} of the lidar's "
            f"results, such as {shortened(lidar.samples[rows.argmin()])!r}. Give their dataset."
        )
    cameras, place_of = read_cameras(store, rows, workers)
    place = _places(found, source, cameras, place_of)
    image = place[found.image]
    label = positions_in(lidar.classes, found.classes).astype(np.int32)[found.label]
    findings = []

    def warn(check: str, message: str, fix: str) -> None:
        findings.append(Finding(check, "warning", message, fix, source))

    if (label < 0).any():
        foreign = some_of(_used(found.classes, found.label[label < 0]), 10)
        if (label < 0).all():
            raise InputError(
                f"{source}: its classes are {foreign}. Use the names of the lidar's: "
                f"{some_of(lidar.classes, 20)}."
            )
        message = f"Boxes of {foreign} are left out: the lidar has no such class."
        warn("unknown-class", message, "Use the same names.")
    boxed = np.bincount(image[image >= 0], minlength=len(cameras.size_px))
    if boxed.max() > MOST_BOXES:
        raise InputError(f"{source}: an image has over {MOST_BOXES:,} boxes. Keep the best-scored.")
    blind = np.diff(np.append(0, np.cumsum(boxed))[cameras.sample_start]) == 0
    if blind.any():
        message = (
            f"No 2D box in any image of {counted(int(blind.sum()), 'sample')}, such as "
            f"{lidar.samples[blind.argmax()]!r}. Lidar boxes in view there count as unconfirmed."
        )
        warn("samples-without-boxes", message, "Check that the 2D detector ran on every image.")
    samples, named = set(lidar.samples), ((n.rpartition("@"), at) for n, at in place_of.items())
    channels = [(channel, at) for (sample, _, channel), at in named if sample in samples]
    if idle := {name for name, _ in channels} - {name for name, at in channels if boxed[at]}:
        message = (
            f"No 2D box in any image of {some_of(sorted(idle), 10)}. Lidar boxes in view there "
            "count as unconfirmed."
        )
        warn("cameras-without-boxes", message, "Check that the 2D detector ran on every camera.")

    strong = lidar.subset(np.flatnonzero(lidar.score > settings.min_lidar_score))
    used = np.where((found.score >= settings.min_camera_score) & (label >= 0), image, -1)
    pairing = pair_with_images(strong, cameras, used, found.corners_px, settings.min_iou, workers)
    pairs, usable = len(pairing.lidar_row), int((used >= 0).sum())
    sides = strong.label[pairing.lidar_row], label[pairing.image_row]
    agreeing = int((sides[0] == sides[1]).sum())
    if pairs >= _FEWEST_TELLING_PAIRS and agreeing < pairs / 5:
        message = f"Only {agreeing:,} of {pairs:,} pairs agree on the class."
        warn("classes-disagree", message, "Check the numbering of the 2D classes.")
    elif mixed := _mixed_up(*sides, lidar.classes):
        message = f"The 2D boxes mostly have {some_of(mixed, 10)}."
        warn("classes-disagree", message, "Check the numbering of the 2D classes.")
    if pairs < min(usable, len(strong)) / 50:
        message = f"Only {pairs:,} of {usable:,} 2D boxes pair with a lidar box."
        warn("few-pairs", message, "Give pixels of the full image, and lidar boxes in the map.")
    elif usable >= _FEWEST_TELLING_BOXES:
        corners_px, size_px = found.corners_px[used >= 0], cameras.size_px[used[used >= 0]]
        center = (corners_px[:, 0] + corners_px[:, 2]) / 2 / size_px[:, 0]
        reach = np.quantile(corners_px[:, 2] / size_px[:, 0], 0.98)  # Some may be unclipped.
        if reach < 0.92 or np.mean(center > 1) > 0.05:
            message = f"The 2D boxes reach to about {reach:.0%} of the width of the images."
            warn("other-image-size", message, "If the images were resized, scale the boxes back.")

    def apply(chosen: LateSettings) -> Boxes:
        return rescored(
            *(strong, pairing, label, found.score),
            weight=np.array(list(chosen.weight.values())),
            prior=np.array(list(chosen.prior.values())),
            unpaired_factor=chosen.unpaired_factor,
            raw_scores=raw_scores,
        )

    counts = {
        "camera_boxes": len(image),
        "camera_boxes_of_other_images": int((image < 0).sum()),
        "camera_boxes_used": usable,
        "images": len(boxed),
        "images_without_boxes": int((boxed == 0).sum()),
        "lidar_boxes_in_view": int(pairing.seen.sum()),
        "pairs": pairs,
        "pairs_of_one_class": agreeing,
    }
    return Fuser(apply, counts, findings)


def _mixed_up(lidar_label: I32, image_label: I32, classes: tuple[str, ...]) -> list[str]:
    """Two classes that are each other's usual partner. Confusing siblings goes one way only."""
    counts = np.zeros((len(classes),) * 2, np.int64)
    np.add.at(counts, (lidar_label, image_label), 1)
    most = np.maximum(counts.sum(axis=0), counts.sum(axis=1)[:, None]) / 2
    return [
        f"{classes[seen]} for the lidar's {classes[own]}"
        for own, seen in np.argwhere((counts > most) & (counts >= _FEWEST_MIXED_PAIRS))
        if own != seen
    ]


def _places(found: ImageBoxes, source: str, cameras: Cameras, place_of: dict[str, int]) -> I64:
    """Where each image stands among the cameras', or -1."""
    places = [place_of.get(n, place_of.get(n.rpartition("/")[2], -1)) for n in found.images]
    if max(places, default=-1) < 0:
        example = f", such as {shortened(found.images[0])!r}," if places else ""
        raise InputError(
            f"{source}: none of its {counted(len(places), 'image')}{example} is a key frame of the "
            "lidar's samples. Name an image by its file in sample_data.json, by its token there, "
            "or as <sample token>@<CAMERA>."
        )
    for name, place in zip(found.images, places):
        size_px = tuple(cameras.size_px[place].tolist())
        if place >= 0 and found.size_px.get(name, size_px) != size_px:
            sizes = ["{:g} by {:g}".format(*size) for size in (found.size_px[name], size_px)]
            raise InputError(
                f"{source}: the image {name!r} is {sizes[0]} pixels, and in the dataset "
                f"{sizes[1]}. Scale the boxes to the dataset's images."
            )
    return np.array(places)


def _used(classes: tuple[str, ...], label: Any) -> list[str]:
    return [classes[code] for code in np.flatnonzero(np.bincount(label))]
