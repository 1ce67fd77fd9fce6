"""NAVSIM's and nuPlan's files, for `fuzzing.py`."""

import json
import lzma
import shutil
from types import SimpleNamespace

import numpy as np
import yaml
from driving_support import as_training_cache, editable, writable
from fuzz_readers import ONE, copies, first, pickled, reader
from PIL import Image
from support import CASES, unpack

import roadtest
from roadtest.formats import pickles
from roadtest.formats.navsim.logs import logged_recordings
from roadtest.formats.navsim.split import read_split
from roadtest.formats.nuplan_map import INDEX, find_map

CASE = CASES / "navsim"
CACHE, SUBMISSION = CASE / "metric_cache", CASE / "submission.pkl"
SPLIT = CASE / "config/train_test_split/two_stage.yaml"
TOKEN = "bad055f2d5464b9d"
PLANS = np.arange(1, 9)[:, None] * np.array([[[4.0, 0, 0]], [[6, 0.5, 0.05]]])


def outline(value):
    """As JSON, so that any field of a pickle of nuPlan's classes can be changed."""
    if isinstance(value, (pickles.Call, pickles.Instance)):
        name, content = vars(value).values()
        return outline(content if isinstance(content, dict) else {"()": content}) | {"of": name}
    if isinstance(value, np.ndarray):
        return {"array": value.tolist()}
    if isinstance(value, dict):
        return {key: outline(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return list(map(outline, value))
    return {"hex": value.hex()} if isinstance(value, bytes) else value


def _filled(fields):
    if "of" in fields:
        name = str(fields.pop("of"))
        return (
            pickles.Call(name, (*fields["()"],))
            if "()" in fields
            else pickles.Instance(name, fields)
        )
    if "array" in fields:
        return np.array(fields["array"])
    return bytes.fromhex(fields["hex"]) if "hex" in fields else fields


def outlined(content, folder, pickle, call):
    """The file to change is that pickle's outline. `call` gets a copy of the folder with it."""
    path = pickle.with_suffix(".json")
    path.write_text(json.dumps(outline(writable(content))))

    def rewritten(path, out):
        copy = shutil.copytree(folder, out / "copy", dirs_exist_ok=True)
        try:
            with (copy / pickle.relative_to(folder)).open("wb") as file:
                pickles.dump(json.loads(path.read_text(), object_hook=_filled), file)
        except (ValueError, TypeError, RecursionError):
            return None
        try:
            return call(copy)
        except roadtest.InputError as error:
            raise roadtest.InputError(str(error).replace(str(copy), str(folder))) from error

    return [path], rewritten


def packed(path):
    """Then only its bytes are changed, which needs none of its classes."""
    path.write_bytes(lzma.compress(path.read_bytes(), preset=0))
    return path


def _scoring(folder):
    for traffic in ("replay", "reactive"):
        options = {"traffic": traffic, "maps": folder / "maps", "details": True}
        roadtest.score_plans(folder / "cache", [TOKEN], PLANS[None], **options, **ONE)
    return roadtest.score_driving({TOKEN: PLANS[0]}, folder / "cache", **ONE)


def _one_scene(folder, cache=CACHE):
    (scene := unpack(CASE, folder, "inputs") / "cache/log/unknown" / TOKEN).mkdir(parents=True)
    return copies(scene, *first(cache, f"{TOKEN}/*.pkl"))[0]


@reader
def metric_cache(folder):
    return [_one_scene(folder)], lambda path, out: _scoring(folder)


@reader
def metric_cache_fields(folder):
    cache = editable(path := _one_scene(folder))
    del cache.past_detections_tracks, cache.future_tracked_objects
    del cache.observation._detections_tracks
    return outlined(cache, folder, path, _scoring)


def _scoring_first_kind(folder):
    roadtest.score_plans(folder / "cache", [TOKEN], PLANS[None], details=True, **ONE)
    return roadtest.score_driving({TOKEN: PLANS[0]}, folder / "cache", **ONE)


@reader
def navsim_1_cache_fields(folder):
    path = _one_scene(folder, CASE / "metric_cache_v1")
    return outlined(editable(path), folder, path, _scoring_first_kind)


@reader
def training_cache_fields(folder):
    cache = editable(path := _one_scene(folder, CASE / "metric_cache_v1"))
    as_training_cache(cache, 20.0)
    return outlined(cache, folder, path, _scoring_first_kind)


@reader
def map_index(folder):
    """It is read only for a map of several versions."""
    for version in "12":
        (folder / "town" / version).mkdir(parents=True)
        (folder / "town" / version / "map.gpkg").touch()
    (folder / INDEX).write_text(json.dumps({"town": {"version": "2"}}))
    return [folder / INDEX], lambda path, out: find_map(folder, "town")


def _driving(folder):
    split = read_split(SPLIT)
    for planner, traffic in [("pdm", "replay"), ("idm", "nuplan"), ("human", "reactive")]:
        mode = "open-loop" if planner == "human" else "closed-loop"
        options = {"traffic": traffic, "seconds": 4, "scenes": 1, "split": split.path}
        roadtest.drive(folder, planner, mode, **options, **ONE)
    list(logged_recordings(folder))


@reader
def geopackage(folder):
    return first(unpack(CASE, folder, "inputs"), "map.gpkg"), lambda path, out: _driving(folder)


@reader
def navsim_log(folder):
    """Cut to the split's frames, so that most changes fall on what is driven."""
    (path,) = first(unpack(CASE, folder, "inputs"), "2021*.pkl")
    frames = editable(path)
    now = [frame["token"] for frame in frames].index(TOKEN)
    return [pickled(frames[now - 4 : now + 10], path)], lambda path, out: _driving(folder)


class _SeeingAgent:
    def initialize(self):
        pass

    def get_sensor_config(self):
        return SimpleNamespace(cam_f0=[3], lidar_pc=[3])

    def compute_trajectory(self, _):
        sampling = SimpleNamespace(interval_length=0.5)
        return SimpleNamespace(poses=PLANS[0], trajectory_sampling=sampling)


@reader
def navsim_log_sensors(folder):
    """The file to change holds the sensors' fields of the frame that is shown and driven."""
    root = unpack(CASE, folder / "sound", "inputs")
    (log,) = first(root, "2021*.pkl")
    (blobs := root / "sensor_blobs/test").mkdir(parents=True)
    Image.new("RGB", (4, 3)).save(blobs / "front.png")
    header = "FIELDS x y z intensity lidar_info ring\nSIZE 4 4 4 1 1 1\nTYPE F F F U U U\n"
    (blobs / "now.pcd").write_bytes(
        f"{header}WIDTH 1\nHEIGHT 1\nDATA binary\n".encode() + bytes(15)
    )
    (split := folder / "split.yaml").write_text(f"frame_interval: 1\ntokens: [{TOKEN}]")
    frames = editable(log)
    now = [frame["token"] for frame in frames].index(TOKEN)
    cameras = {"CAM_F0": frames[now]["cams"]["CAM_F0"] | {"data_path": "front.png"}}
    fields = {"cams": cameras, "lidar_path": "now.pcd", "driving_command": np.eye(4)[1]}
    (path := folder / "sensors.json").write_text(json.dumps(outline(fields)))

    def call(path, out):
        copy = shutil.copytree(root, out / "copy", dirs_exist_ok=True)
        try:
            changed = frames[now] | json.loads(path.read_text(), object_hook=_filled)
            pickled(
                [*frames[now - 3 : now], changed, *frames[now + 1 : now + 11]],
                copy / log.relative_to(root),
            )
        except (ValueError, TypeError, RecursionError):
            return
        try:
            roadtest.view(copy, out / "view.html", scene=TOKEN, seconds=0)
            roadtest.drive(copy, _SeeingAgent, "open-loop", split=split, **ONE)
        except roadtest.InputError as error:
            if "which is not recorded there" not in str(error):  # That names the scene.
                raise

    return [path], call


@reader
def second_stage_scene(folder):
    (path,) = first(unpack(CASE, folder, "inputs"), "synthetic_scene_pickles/*")

    def call(copy):
        roadtest.drive(copy, "idm", "pseudo", split=SPLIT, **ONE)

    return outlined(editable(path), folder, path, call)


def _submitted(path, out=None):
    return roadtest.score_driving(path, CACHE, split=SPLIT, traffic="replay", **ONE)


@reader
def navsim_submission(folder):
    tokens = read_split(SPLIT).groups[0].tokens
    np.savez(folder / "plans.npz", tokens=tokens, poses=PLANS[[0, 1] * 3], step_s=0.5)
    return [packed(*copies(folder, SUBMISSION)), folder / "plans.npz"], _submitted


@reader
def navsim_submission_fields(folder):
    return outlined(
        editable(SUBMISSION),
        folder,
        folder / "plans.pkl",
        lambda copy: _submitted(copy / "plans.pkl"),
    )


@reader
def navsim_split(folder):
    """JSON is YAML too."""
    text = SPLIT.read_text()
    files = [unpack(CASE, folder, "inputs") / f"split.{kind}" for kind in ("yaml", "txt", "json")]
    for path, content in zip(files, [text, text, json.dumps(yaml.safe_load(text))]):
        path.write_text(content)

    def call(path, out):
        roadtest.label(PLANS, folder, out, split=path, **ONE)
        roadtest.score_driving(SUBMISSION, folder, split=path, traffic="replay", **ONE)
        shutil.rmtree(out)

    return files, call


@reader
def vocabulary(folder):
    np.save(path := folder / "plans.npy", PLANS)

    def call(path, out):
        roadtest.label(path, CACHE, out / "labels.pkl", split=SPLIT, **ONE)

    return [path], call


@reader
def labels(folder):
    roadtest.label(PLANS, CACHE, folder, **ONE)
    return first(folder, "*.json", "*.npz"), lambda path, out: dict(roadtest.Labels(folder))
