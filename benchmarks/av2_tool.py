"""Score with av2 0.3.6 and print its table, unrounded, as JSON. Runs in the peer's environment.

With `--hierarchy`, also its hierarchical AP. `evaluate_hierarchy` fails in that version, so this
calls the function below it on the boxes that `evaluate` kept, with its matcher's slip mended.
"""

import argparse
import inspect
import json
import os
import time
from pathlib import Path

import numpy as np
import pandas as pd
from av2.evaluation.detection import constants, utils
from av2.evaluation.detection import eval as tool


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("split", type=Path)
    parser.add_argument("--config", type=json.loads, default={}, help="fields of DetectionCfg")
    parser.add_argument("--hierarchy", action="store_true")
    parser.add_argument("--timed", action="store_true", help="print only what table.py needs")
    job, started, imports_s = parser.parse_args(), time.perf_counter(), time.process_time()
    tool.NUM_DECIMALS = utils.NUM_DECIMALS = 15
    logs = sorted(job.split.glob("*/annotations.feather"))
    truth = pd.concat([pd.read_feather(log).assign(log_id=log.parent.name) for log in logs])
    config = utils.DetectionCfg(dataset_dir=job.split, **job.config)
    found, truth, table = tool.evaluate(
        pd.read_feather(job.results), truth, config, len(os.sched_getaffinity(0))
    )
    if job.timed:
        work_s = time.perf_counter() - started - imports_s  # Its workers import it all again.
        print(json.dumps({"work_s": work_s, "score": table["CDS"]["AVERAGE_METRICS"]}))
        return
    table = table.drop("AVERAGE_METRICS")
    if job.hierarchy:
        table[["LCA0", "LCA1", "LCA2"]] = hierarchy(found, truth, config)
    sides = {"truth": truth, "predicted": found}
    kept = {
        n: int(s[s.category.isin(config.categories)].is_evaluated.sum()) for n, s in sides.items()
    }
    print(json.dumps({"kept": kept, "classes": table.to_dict("index")}, indent=1))


def hierarchy(found, truth, config):
    source, scope = inspect.getsource(utils.accumulate_hierarchy), dict(vars(utils))
    exec(source.replace("gt_idx))\n", "match_gt_idx[i]))\n"), scope)
    found, truth = (side[side.is_evaluated > 0] for side in (found, truth))
    columns = [found[list(tool.DTS_COLUMNS)].to_numpy(), truth[list(tool.GTS_COLUMNS)].to_numpy()]
    columns += [side.category.to_numpy() for side in (found, truth)]
    columns += [np.array(side[list(tool.UUID_COLUMNS)], str) for side in (found, truth)]

    def ap(name, level):
        kin = constants.LCA[level[constants.HIERARCHY["FINEGRAIN"].index(name)]]
        return scope["accumulate_hierarchy"](*columns, name, kin, "", config)[0]

    return [
        [ap(name, level) for level in constants.HIERARCHY.values()] for name in config.categories
    ]


if __name__ == "__main__":
    main()
