"""Motion forecasts, and samples for training.

Peers: `devkit`, a Python with nuscenes-devkit 1.2.0; `av2`, one with av2 0.3.6.
"""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import roadtest
from features.feature import Amount, Call, Feature, Size

TOOLS = Path(__file__).parents[1] / "forecast_tools.py"


def write_challenge(folder: Path, size: Size, seed: int) -> Amount:
    """The tenfold size has about the targets of nuScenes val."""
    from features.keyframe_inputs import _repeat, _town_tables
    from roadtest.formats.nuscenes.map_expansion import PLACES
    from roadtest.synth.forecasts import write_forecast_example

    def listed(root: Path) -> int:
        write_forecast_example(root, folder, seed).rename(folder / "results.json")
        targets = json.loads((root / "maps/prediction/prediction_scenes.json").read_text())
        return sum(map(len, targets.values()))

    root = _town_tables(folder, seed, 20)[1]
    wanted = {"small": 61, "usual": 904, "tenfold": 9041}[size]
    _repeat(root, folder, max(round(wanted / listed(root)), 1))
    targets, (own,) = listed(folder / "data"), folder.glob("data/maps/expansion/*.json")
    for place in PLACES:  # The devkit opens these four, and no other.
        os.link(own, own.with_stem(place))
    # It draws all four on every run. Scenes take turns, so that our first run draws them too.
    paths = [next(folder.glob(f"data/v1.0*/{table}.json")) for table in ("log", "scene", "map")]
    (log, *_), scenes, (mask, *_) = (json.loads(path.read_text()) for path in paths)
    logs = [{**log, "token": f"{n:032}", "location": place} for n, place in enumerate(PLACES)]
    scenes = [{**one, "log_token": logs[n % 4]["token"]} for n, one in enumerate(scenes)]
    masks = [{**mask, "log_tokens": [one["token"] for one in logs]}]
    for path, records in zip(paths, (logs, scenes, masks)):
        path.write_text(json.dumps(records))
    return Amount(targets, f"{targets:,} targets of 10 modes")


def write_av2(folder: Path, size: Size, seed: int) -> Amount:
    from roadtest.formats import forecasts
    from roadtest.synth.av2 import scenario_name, write_av2_scenario

    count = {"small": 20, "usual": 210, "tenfold": 2100}[size]
    first = write_av2_scenario(_traffic(seed, 12), folder / "data")
    roadtest.write_forecasts(_fan, folder / "data", folder / "results.parquet")
    one, names = _arrays(folder / "results.parquet"), [*map(scenario_name, range(count))]
    for name in names[1:]:
        os.link(first, first.with_name(f"scenario_{name}.parquet"))
    batches = ({**one, "scenario_id": [name]} for name in names)
    forecasts.write_av2(folder / "results.parquet", forecasts.from_arrays(batches))
    return Amount(count, f"{count:,} scenarios")


def write_scenarionet(folder: Path, size: Size, seed: int) -> Amount:
    from roadtest.formats.tracks.levelx import write_levelx

    count = {"small": 6, "usual": 30, "tenfold": 300}[size]
    write_levelx(_traffic(seed, 12), folder / "drone")
    roadtest.convert(folder / "drone", folder / "one", to="scenarionet", workers=1)
    (first,) = roadtest.open(folder / "one")
    content, name = min(folder.glob("one/**/sd_*.pkl")).read_bytes(), first.name.encode()
    (folder / "data").mkdir()
    for number in range(count):
        own = b"%0*d" % (len(name), number)
        (folder / f"data/sd_{number}.pkl").write_bytes(content.replace(name, own))
    roadtest.write_forecasts(_fan, folder / "data", folder / "results.npz")
    return Amount(count, f"{count:,} crowded ScenarioNet scenarios")


def _traffic(seed: int, seconds: int) -> Any:
    from roadtest.model.resampling import resample
    from roadtest.synth.mixed import make_mixed_traffic

    return resample(make_mixed_traffic(seed, seconds))


def _fan(observed: Any) -> tuple[np.ndarray, np.ndarray]:
    ahead_m = np.arange(6)[:, None, None] * np.arange(60)[:, None] * [0.2, 0.01]
    return np.tile(ahead_m, (len(observed), 1, 1, 1)), np.full((len(observed), 6), 1 / 6)


def _arrays(path: Path) -> dict[str, Any]:
    from roadtest.formats.forecasts import read_submission

    given = read_submission(path)
    modes_m, probability = given.padded(np.arange(len(given.track)))
    names = {"scenario_id": given.scenario, "track_id": given.track}
    return {**names, "forecast": modes_m, "probability": probability}


def scoring(name: str, file: str, write: Any, metric: str, **more: Any) -> Feature:
    """Without manoeuvres, which no official tool finds."""

    def score(results: Any, folder: Path) -> float:
        return roadtest.score_forecast(results, folder / "data", tags=False).metrics[metric]

    calls = {
        "files": lambda folder: partial(score, folder / file, folder),
        "arrays": lambda folder: partial(score, _arrays(folder / file), folder),
        **more.pop("calls", {}),
    }
    return Feature(
        f"score forecast, {name}",
        write,
        lambda at: ["score", "forecast", at / file, "--data", at / "data", "--no-tags"],
        calls,
        metric,
        **more,
    )


def tool(peer: str, file: str) -> Callable[[Path, Mapping[str, str]], list[object]]:
    return lambda folder, peers: [peers[peer], TOOLS, peer, folder / file, folder / "data"]


def drop_in(folder: Path) -> Call:
    from forecast_tools import devkit

    from roadtest.compat import install

    install()
    return lambda: devkit(folder / "results.json", folder / "data")["score"]


def sampling(data: Any) -> float:
    samples = roadtest.SampleSet(data, roadtest.Choice("moving"))
    return sum(float(batch.future.valid.sum()) for batch in samples.batches(64))


def comparing(folder: Path) -> Call:
    names = ["constant-velocity", "physics-oracle", "lane-follower"]
    return lambda: roadtest.compare_forecasters([folder / "data"], names, tags=False).metrics[
        _LANES
    ]


_LANES = "lane-follower/data/brier_fde_6"
FEATURES = [
    scoring(
        "nuscenes",
        "results.json",
        write_challenge,
        "min_ade_5",
        calls={"drop-in": drop_in},
        cached=True,
        official=tool("devkit", "results.json"),
    ),
    scoring(
        "av2",
        "results.parquet",
        write_av2,
        "min_fde_6",
        official=tool("av2", "results.parquet"),
        stored_s=0.041,
    ),
    scoring("unitraj", "results.npz", write_scenarionet, "brier_fde_6"),
    Feature(
        "forecast, three forecasters",
        write_scenarionet,
        lambda folder: ["forecast", folder / "data", "--no-tags"],
        {"files": comparing},
        _LANES,
    ),
    Feature(
        "samples for training",
        write_scenarionet,
        calls={
            "files": lambda folder: partial(sampling, folder / "data"),
            "arrays": lambda folder: partial(sampling, list(roadtest.open(folder / "data"))),
        },
        cached=True,
    ),
]
