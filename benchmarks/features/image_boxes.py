"""COCO's figures for 2D boxes and masks, and the export of nuImages."""

from __future__ import annotations

import base64
import json
from pathlib import Path
from typing import Any

import numpy as np

import roadtest
from features.feature import Amount, Call, Feature, Size
from roadtest.benchmarks.detection.protocol import NUSCENES_CATEGORIES
from roadtest.formats.nuimages import TABLES

_IMAGES = 50  # As in nuImages' mini set. Larger inputs repeat them.
_PIXELS = {"width": 1600, "height": 900}
_PYCOCOTOOLS = """
import json, sys, time
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
started, truth = time.perf_counter(), COCO(sys.argv[2])
results = json.load(open(sys.argv[1]))
for kind, unused in (("bbox", "segmentation"), ("segm", "bbox")):
    found = truth.loadRes([{k: v for k, v in r.items() if k != unused} for r in results])
    run = COCOeval(truth, found, kind)
    run.evaluate(), run.accumulate(), run.summarize()
print(json.dumps({"work_s": time.perf_counter() - started, "score": run.stats[0]}))
"""
Record = dict[str, Any]


def _marked(seed: int, copies: int) -> tuple[list[Record], list[Record]]:
    """Eight objects to an image, and five results for each."""
    from hotcoco import mask as run_lengths

    random, turn = np.random.default_rng(seed), np.exp(np.linspace(0, 2j * np.pi, 12))

    def record(image: int, label: int, box: np.ndarray, **more: object) -> Record:
        ring = box[:2] + box[2:] / 2 * (1 + np.column_stack([turn.real, turn.imag]))
        counts = run_lengths.frPyObjects([ring.ravel().tolist()], 900, 1600)[0]["counts"]
        more["segmentation"] = {"size": [900, 1600], "counts": counts.decode()}
        return {"image_id": image, "category_id": label, "bbox": box.tolist(), **more}

    truth, results = [], []
    for image in np.repeat(np.arange(_IMAGES), 8).tolist():
        box, label = random.uniform((0, 0, 10, 10), (1300, 600, 200, 200)), int(random.integers(10))
        truth.append(record(image, label, box, area=box[2] * box[3], iscrowd=0))
        for guess in range(5):
            near = np.abs(box + random.normal(0, 0.06 * (1 + guess), 4) * box[[2, 3, 2, 3]])
            kind = label if guess < 3 else int(random.integers(10))
            results.append(record(image, kind, near, score=round(random.random(), 3)))
    truth, results = (
        [{**r, "image_id": r["image_id"] + _IMAGES * copy} for copy in range(copies) for r in side]
        for side in (truth, results)
    )
    return [{**record, "id": at} for at, record in enumerate(truth, 1)], results


def write_coco(folder: Path, size: Size, seed: int) -> Amount:
    copies = {"small": 1, "usual": 10, "tenfold": 100}[size]
    annotations, results = _marked(seed, copies)
    truth = {
        "info": {},
        "images": [{"id": at, **_PIXELS} for at in range(_IMAGES * copies)],
        "categories": [{"id": at, "name": f"class-{at}"} for at in range(10)],
        "annotations": annotations,
    }
    for path, content in zip(_files(folder), (results, truth)):
        path.write_text(json.dumps(content))
    return Amount(copies, f"{_IMAGES * copies:,} images, {len(results):,} boxes and masks")


def write_nuimages(folder: Path, size: Size, seed: int) -> Amount:
    count = {"small": 5, "usual": _IMAGES, "tenfold": 10 * _IMAGES}[size]
    tables: dict[str, list[Record]] = {name: [] for name in TABLES}
    tables["category"] = [{"token": str(at), "name": n} for at, n in enumerate(NUSCENES_CATEGORIES)]
    tables["log"] = [{"token": "log"}]
    for token in map(str, range(count)):
        image = {"sample_token": token, "is_key_frame": True, "filename": f"samples/{token}.jpg"}
        tables["sample"].append({"token": token, "log_token": "log"})
        tables["sample_data"].append({"token": token, **image, **_PIXELS})
    for each in _marked(seed, -(-count // _IMAGES))[0][: 8 * count]:
        (left, top, width, height), mask = each["bbox"], each["segmentation"]
        links = {"sample_data_token": str(each["image_id"])}
        links["category_token"] = str(each["category_id"])
        mask = {**mask, "counts": base64.b64encode(mask["counts"].encode()).decode()}
        box = [left, top, left + width, top + height]
        tables["object_ann"].append({"token": str(each["id"]), **links, "bbox": box, "mask": mask})
    (version := folder / "nuimages" / "v1.0-mini").mkdir(parents=True)
    for name, records in tables.items():
        (version / f"{name}.json").write_text(json.dumps(records))
    return Amount(count, f"{count:,} images")


def _files(folder: Path) -> tuple[Path, Path]:
    return folder / "results.json", folder / "truth.json"


def _scoring(results: Any, folder: Path) -> Call:
    return lambda: roadtest.score_boxes_2d(results, _files(folder)[1]).metrics["mask_ap"]


def _exporting(folder: Path) -> Call:
    return lambda: roadtest.export_coco(folder / "nuimages", folder / "out")[0].annotations


FEATURES = [
    Feature(
        "boxes-2d",
        write_coco,
        command=lambda folder: [
            "score",
            "boxes-2d",
            _files(folder)[0],
            "--data",
            _files(folder)[1],
        ],
        calls={
            "files": lambda folder: _scoring(_files(folder)[0], folder),
            "arrays": lambda folder: _scoring(json.loads(_files(folder)[0].read_text()), folder),
        },
        metric="mask_ap",
        official=lambda folder, peers: [peers["devkit"], "-c", _PYCOCOTOOLS, *_files(folder)],
    ),
    Feature(
        "nuImages to COCO",
        write_nuimages,
        command=lambda f: ["convert", f / "nuimages", "--to", "coco", "--out", f / "out"],
        calls={"files": _exporting},
    ),
]
