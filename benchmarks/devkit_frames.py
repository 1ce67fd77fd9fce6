"""Run one of nuscenes-devkit's frame-by-frame tools on an input of `features/keyframes.py`."""

import argparse
import json
import sys
import time
from pathlib import Path

from nuscenes import NuScenes

task, folder = sys.argv[1], Path(sys.argv[2])
root, results, out = (str(folder / name) for name in ("data", "results", "out"))
VERSION, SPLIT = "v1.0-town", "town"


def own_splits(verbose=False):
    """These tools know only the official splits. Nothing else is changed."""
    return json.loads(Path(root, VERSION, "splits.json").read_text())


def own_samples(nusc, split):
    return [sample["token"] for sample in nusc.sample]


if task == "lidarseg":
    from nuscenes.eval.lidarseg import evaluate

    evaluate.get_samples_in_eval_set = own_samples

    def work(nusc):
        return evaluate.LidarSegEval(nusc, results, SPLIT).evaluate()["miou"]

elif task == "panoptic":
    from nuscenes.eval.panoptic import evaluate

    evaluate.create_splits_scenes = own_splits
    evaluate.get_samples_in_panoptic_eval_set = own_samples

    def work(nusc):
        evaluate.NuScenesPanopticEval(nusc, results, SPLIT, "tracking", 15, out).evaluate()
        return json.loads(Path(out, "tracking-result.json").read_text())["tracking"]["all"]["PAT"]

elif task == "derive":
    from nuscenes.panoptic.generate_panoptic_labels import generate_panoptic_labels

    def work(nusc):
        generate_panoptic_labels(nusc, out)

else:
    from nuscenes.scripts import export_2d_annotations_as_json as export

    def work(nusc):
        export.nusc = nusc
        export.args = argparse.Namespace(
            dataroot=out,
            version=VERSION,
            filename="image_annotations.json",
            visibilities=["", "1", "2", "3", "4"],
            image_limit=-1,
        )
        export.main(export.args)


started = time.perf_counter()
score = work(NuScenes(VERSION, root, verbose=False))
print("\n" + json.dumps({"work_s": time.perf_counter() - started, "score": score}))
