"""Scoring plans and driving planners.

NAVSIM can only score caches that it wrote, so scenes are copies of the tests' and plans come from
the seed. Peers: `navsim`, a Python with NAVSIM 2; `nuplan`, one with nuplan and tuplan_garage.
"""

from __future__ import annotations

import json
import os
import pickle
import shutil
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np

import roadtest
from features.feature import Amount, Call, Feature, Size
from roadtest.base.errors import counted

_SCRIPTS = Path(__file__).parents[1]
_NAVSIM, _LOOP = (_SCRIPTS.parent / "tests/cases" / name for name in ("navsim", "closed-loop"))
_BATCH_PLANS, _EPISODE = 64, "too_fast"


def _count(size: Size, small: int, usual: int) -> int:
    return {"small": small, "usual": usual, "tenfold": 10 * usual}[size]


def _copy_of(token: str, copy: int) -> str:
    return f"{copy:06x}{token[6:]}"


def _plans(seed: int, tokens: list[str], count: int) -> np.ndarray:
    """(B, count, 8, 3): the tests' plans for each scene, slowed."""
    random = np.random.default_rng(seed)
    with np.load(_NAVSIM / "trajectories.npz") as arrays:
        known = {_copy_of(token, 0): own for token, own in zip(arrays["tokens"], arrays["poses"])}
    poses = np.array([random.choice(known[_copy_of(token, 0)], count) for token in tokens])
    return (poses * random.uniform(0.4, 1, (len(tokens), count, 1, 1))).astype(np.float32)


def _unpack_inputs(folder: Path) -> None:
    """nuPlan opens every city's map."""
    shutil.unpack_archive(_NAVSIM / "inputs.tar.xz", folder)
    (own,) = folder.glob("maps/*/*")
    for city, listed in json.loads((folder / "maps/nuplan-maps-v1.0.json").read_text()).items():
        if city != own.parent.name:
            shutil.copytree(own, folder / "maps" / city / listed["version"])


def _write_cache(folder: Path, originals: list[str], copies: int) -> list[str]:
    for token in originals:
        source = shutil.copy(next(_NAVSIM.glob(f"metric_cache/*/*/{token}/*")), folder / token)
        for copy in range(copies):
            scene = folder / "cache" / f"log-{copy}" / "unknown" / _copy_of(token, copy)
            scene.mkdir(parents=True)
            os.link(source, scene / "metric_cache.pkl")
    return [_copy_of(token, copy) for copy in range(copies) for token in originals]


def _first_stage() -> list[str]:
    return sorted(path.name for path in _NAVSIM.glob("metric_cache/*/*/" + "?" * 16))


def _submit(folder: Path, tokens: list[str], poses: np.ndarray) -> None:
    """The first plan of each scene."""
    team = dict.fromkeys(("team_name", "authors", "email", "institution", "country"), "")
    roadtest.write_submission(folder / "plans.pkl", dict(zip(tokens, poses[:, 0])), **team)
    np.savez(folder / "plans.npz", tokens=tokens, poses=poses)


def _saved(folder: Path) -> tuple[list[str], np.ndarray]:
    with np.load(folder / "plans.npz") as arrays:
        return arrays["tokens"].tolist(), arrays["poses"]


def write_one_stage(folder: Path, size: Size, seed: int) -> Amount:
    tokens = _write_cache(folder, _first_stage(), _count(size, 1, 50))
    _submit(folder, tokens, _plans(seed, tokens, _BATCH_PLANS))
    return Amount(len(tokens), f"{len(tokens):,} scenes")


def write_two_stages(folder: Path, size: Size, seed: int) -> Amount:
    from roadtest.formats.navsim.split import read_split

    _unpack_inputs(folder)
    (group,) = read_split(_NAVSIM / "config/train_test_split/two_stage.yaml").groups
    tokens = _write_cache(folder, group.tokens, _count(size, 1, 12))
    _submit(folder, tokens, _plans(seed, tokens, 1))
    pairs = np.reshape(tokens, (-1, len(group.pairs) + 1, 2)).tolist()
    split = {"scene_filter": {}, "reactive_all_mapping": [[*one, rest] for one, *rest in pairs]}
    (folder / "split.yaml").write_text(json.dumps(split))
    return Amount(len(tokens), f"{len(tokens):,} scenes")


def write_vocabulary(folder: Path, size: Size, seed: int) -> Amount:
    tokens = _write_cache(folder, _first_stage()[:1], _count(size, 1, 10))
    poses = _plans(seed, tokens[:1], 256 if size == "small" else 8192)
    _submit(folder, tokens, poses)
    np.save(folder / "vocabulary.npy", poses[0])
    return Amount(
        len(tokens) * poses.shape[1], f"{poses.shape[1]:,} plans in {counted(len(tokens), 'scene')}"
    )


def write_logs(folder: Path, size: Size, seed: int) -> Amount:
    _unpack_inputs(folder)
    shutil.rmtree(folder / "synthetic_scene_pickles")
    (path,) = folder.glob("navsim_logs/test/*.pkl")
    frames = pickle.loads(path.read_bytes())[: 15 if size == "small" else None]
    path.unlink()
    for copy in range(_count(size, 1, 3)):
        log = [{**f, "token": _copy_of(f["token"], copy), "log_name": str(copy)} for f in frames]
        # Under NumPy 1's name for it, which NumPy 2 also knows.
        content = pickle.dumps(log, 3).replace(b"numpy._core", b"numpy.core")
        path.with_name(f"{copy}.pkl").write_bytes(content)
    scenes = len(roadtest.open_logs(folder))
    return Amount(scenes, f"{scenes:,} scenes")


def write_episodes(folder: Path, size: Size, seed: int) -> Amount:
    shutil.unpack_archive(_LOOP / "map.tar.xz", folder / "town/1")
    (folder / "count").write_text(str(count := _count(size, 1, 6)))
    return Amount(count, f"{counted(count, 'episode')} of 8 s")


def write_traffic(folder: Path, size: Size, seed: int) -> Amount:
    from roadtest.formats.tracks.levelx import write_levelx
    from roadtest.synth.mixed import make_mixed_traffic

    write_levelx(make_mixed_traffic(seed, 100 if size == "tenfold" else 20), folder / "data")
    (folder / "count").write_text(str(count := _count(size, 1, 6)))
    return Amount(count, f"{counted(count, 'episode')} of 8 s in mixed traffic")


def _asked(folder: Path) -> int:
    return int((folder / "count").read_text())


def _options(folder: Path) -> dict[str, Path]:
    two = (folder / "split.yaml").exists()
    return {"split": folder / "split.yaml", "maps": folder / "maps"} if two else {}


def score_command(folder: Path) -> list[object]:
    options = [f"--{name}={path}" for name, path in _options(folder).items()]
    return ["score", "driving", folder / "plans.pkl", "--data", folder / "cache", *options]


def score_files(metric: str, folder: Path) -> Call:
    given = folder / "plans.pkl", folder / "cache"
    return lambda: roadtest.score_driving(*given, **_options(folder)).metrics[metric]


def score_arrays(folder: Path) -> Call:
    scenes, given = roadtest.open(folder / "cache"), _saved(folder)
    return lambda: float(roadtest.score_plans(scenes, *given, progress="batch")["pdm_score"].mean())


def label_command(folder: Path) -> list[object]:
    return ["label", folder / "vocabulary.npy", "--data", folder / "cache", "--out", folder / "out"]


def label_files(folder: Path) -> Call:
    def call() -> None:
        roadtest.label(folder / "vocabulary.npy", folder / "cache", folder / "out")

    return call


def navsim_scoring(plans: int | None, folder: Path, peers: Mapping[str, str]) -> list[object]:
    (tokens, poses), scenes = _saved(folder), roadtest.open(folder / "cache")
    np.save(folder / "poses.npy", poses[:, :plans])
    job = {
        "scenes": [str(scenes.path(token)) for token in tokens],
        "poses": str(folder / "poses.npy"),
        "maps": str(folder / "maps") if _options(folder) else None,
        "first_stage": sum(len(token) == 16 for token in tokens),
    }
    (folder / "job.json").write_text(json.dumps(job))
    return [peers["navsim"], _SCRIPTS / "navsim_driving.py", folder / "job.json"]


def prepare_files(folder: Path) -> Call:
    """The figure is how far PDM-Closed's plans reach."""
    from roadtest.base.cache import cache_folder

    for kept in ("scenes", "logs"):
        shutil.rmtree(cache_folder() / kept, ignore_errors=True)

    def call() -> float:
        scenes = roadtest.open_logs(folder)
        scenes.prepare()
        ends = (scene.reference.pose[[0, -1], :2] for scene in scenes.values())
        return float(np.mean([np.hypot(*(last - first)) for first, last in ends]))

    return call


def navsim_caching(folder: Path, peers: Mapping[str, str]) -> list[object]:
    places = folder / "navsim_logs/test", folder / "maps", folder / "out"
    return [peers["navsim"], _SCRIPTS / "navsim_caching.py", *places, *roadtest.open_logs(folder)]


def loop_arrays(planner: str, folder: Path) -> Call:
    from roadtest.benchmarks.drive.planners import BUILT_IN
    from roadtest.metrics.closed_loop import score_drive
    from roadtest.selftest.episodes import read_episodes
    from roadtest.sim.closed_loop import drive_episodes

    episodes = [read_episodes(_LOOP, folder / "town/1/map.gpkg")[_EPISODE]] * _asked(folder)
    drive = partial(drive_episodes, episodes, BUILT_IN[planner])
    return lambda: float(np.mean([score_drive(driven).score for driven in drive()]))


def nuplan_loop(planner: str, folder: Path, peers: Mapping[str, str]) -> list[object]:
    script, run = _SCRIPTS / "nuplan_closed_loop.py", f"replay:{planner}:{_EPISODE}"
    return [peers["nuplan"], script, _LOOP, folder / "out", run]


def drive_command(planner: str, mode: str, folder: Path) -> list[object]:
    options = ["--planner", planner, "--mode", mode, "--scenes", _asked(folder)]
    return ["drive", folder / "data", *options]


def drive_files(planner: str, mode: str, folder: Path) -> Call:
    return lambda: roadtest.drive(folder / "data", planner, mode, scenes=_asked(folder)).score


FEATURES = [
    *(
        Feature(
            name,
            write,
            score_command,
            {"files": partial(score_files, metric)},
            metric,
            cached=True,
            official=partial(navsim_scoring, 1),
            tolerance=1e-6,
        )
        for name, write, metric in [
            ("driving, one stage", write_one_stage, "pdm_score"),
            ("driving, two stages", write_two_stages, "pdm_score_stage_one"),
        ]
    ),
    Feature(
        f"driving, {_BATCH_PLANS} plans a scene",
        write_one_stage,
        calls={"arrays": score_arrays},
        official=partial(navsim_scoring, None),
        tolerance=1e-6,
    ),
    Feature(
        "driving, label",
        write_vocabulary,
        label_command,
        {"files": label_files, "arrays": score_arrays},
        official=partial(navsim_scoring, None),
        tolerance=1e-6,
    ),
    Feature(
        "driving, scenes from logs",
        write_logs,
        calls={"files": prepare_files},
        official=navsim_caching,
        tolerance=1e-4,
    ),
    Feature(
        "drive, open loop on logs",
        write_logs,
        lambda folder: ["drive", folder, "--planner", "constant-velocity", "--mode", "open-loop"],
        metric="score",
    ),
    *(
        Feature(
            f"drive, nuPlan's loop with {planner}",
            write_episodes,
            calls={"arrays": partial(loop_arrays, planner)},
            official=partial(nuplan_loop, official),
            tolerance=1e-5,
        )
        for planner, official in [("idm", "idm"), ("pdm", "pdm_closed")]
    ),
    *(
        Feature(
            f"drive, {mode} with {planner}",
            write_traffic,
            partial(drive_command, planner, mode),
            {"files": partial(drive_files, planner, mode)},
            metric="score",
        )
        for planner, mode in [("pdm", "closed-loop"), ("idm", "pseudo")]
    ),
]
