"""Run SparseOcc's voxel mIoU or MapTR's Chamfer AP from a checkout, without its training stack."""

import importlib
import json
import sys
import time
from pathlib import Path
from unittest import mock

import numpy as np

project, checkout, folder = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])


def sparseocc(module):
    metric, arrays_s = module.Metric_mIoU(use_image_mask=True), 0
    for path in (folder / "data/gts").glob("*/*/labels.npz"):
        truth = dict(np.load(path))
        found = np.load(folder / "results" / f"{path.parent.name}.npz")["semantics"]
        started = time.perf_counter()
        metric.add_batch(found, truth["semantics"], None, truth["mask_camera"].astype(bool))
        arrays_s += time.perf_counter() - started
    return {"score": np.nanmean(metric.per_class_iu(metric.hist)[:-1]), "arrays_s": arrays_s}


def maptr(module):
    """On one core: starting its pools of 24 processes would outweigh a small input."""
    module.Pool = lambda count: mock.Mock(starmap=lambda call, tasks: [call(*t) for t in tasks])
    results = json.loads((folder / "results.json").read_text())["results"]
    truth = json.loads((folder / "truth.json").read_text())["GTs"]
    classes = ["divider", "ped_crossing", "boundary"]
    lines = module.format_res_gt_by_classes(
        str(folder / "results.json"), results, truth, classes, 20, True
    )
    found = [
        module.eval_map(results, truth, *lines, limit_m, classes, "silent", metric="chamfer")[1]
        for limit_m in (0.5, 1.0, 1.5)
    ]
    return {"score": float(np.mean([each["ap"] for own in found for each in own]))}


if project == "sparseocc":
    sys.path.insert(0, str(checkout / "loaders"))
    work, module = sparseocc, importlib.import_module("old_metrics")
else:
    stack = ["mmcv", "mmcv.utils", "mmdet.core.evaluation.bbox_overlaps", "terminaltables"]
    sys.modules.update({name: mock.MagicMock() for name in stack})
    sys.path.insert(0, str(checkout / "projects/mmdet3d_plugin/datasets"))
    work, module = maptr, importlib.import_module("map_utils.mean_ap")
started = time.perf_counter()
figures = work(module)
print(json.dumps({"work_s": time.perf_counter() - started, **figures}))
