"""Forecasts, pickles and checkpoints, for `fuzzing.py`."""

import contextlib
import pickle
from dataclasses import replace

from forecast_support import plain_scenario, still
from fuzz_readers import ONE, copies, pickled, reader, small_town
from road_support import road
from support import CASES
from traffic_support import User, recording_of

import roadtest
from roadtest.formats import forecasts
from roadtest.formats.pickles import MISMATCHES
from roadtest.formats.torch_pickles import saved
from roadtest.formats.tracks.export_scene import Scene
from roadtest.formats.tracks.scenarionet_writer import write_scenario
from roadtest.synth.av2 import write_av2_scenario
from roadtest.synth.forecasts import write_forecast_example
from roadtest.synth.nuscenes import write_detection_example


@reader
def torch_pickles(folder):
    def call(path, out):
        with saved(path) as file:
            for value in file.content.values() if isinstance(file.content, dict) else ():
                with contextlib.suppress(*MISMATCHES):  # Callers name the record.
                    file.array(value)

    files = copies(folder, *sorted((CASES / "torch-pickles").glob("*.p*")))
    files[1] = files[1].rename(folder / "old.pkl")
    return files, call


@reader
def forecast(folder):
    root, _ = write_detection_example(small_town(8), folder)
    files = [write_forecast_example(root, folder), folder / "a.npz", folder / "a.parquet"]
    given = forecasts.read_submission(files[0])
    forecasts.write_arrays(files[1], given)
    forecasts.write_av2(files[2], given)
    return files, lambda path, out: roadtest.score_forecast(path, root, protocol="nuscenes", **ONE)


@reader
def challenge_targets(folder):
    root, _ = write_detection_example(small_town(8), folder)
    results, files = write_forecast_example(root, folder), list(root.glob("maps/prediction/*"))
    return files, lambda path, out: roadtest.score_forecast(results, root, missing="skip", **ONE)


@reader
def av2_forecast(folder):
    users = (User("car", [(0, 0, y), (12, 60, y)]) for y in (0, 5))
    files = [write_av2_scenario(recording_of(*users), folder / "data"), folder / "a.parquet"]
    roadtest.write_forecasts(still, folder / "data", files[1])
    return files, lambda path, out: roadtest.score_forecast(files[1], folder / "data", **ONE)


@reader
def unitraj_forecast(folder):
    (data := folder / "sd_a.pkl").write_bytes(pickle.dumps(plain_scenario()))
    roadtest.write_forecasts(still, data, results := folder / "a.npz")
    return [results], lambda path, out: roadtest.score_forecast(results, data, **ONE)


@reader
def scenarionet(folder):
    def call(path, out):
        try:
            loaded = list(roadtest.open_recordings(path))
        except roadtest.InputError:
            with contextlib.suppress(roadtest.InputError):  # The damage may be in what it skips.
                roadtest.SampleSet(path, **ONE)[:4]
            raise
        with contextlib.suppress(roadtest.InputError):  # It names a recording.
            one, other = (roadtest.SampleSet(data, **ONE) for data in (loaded, path))
            assert one.digest() == other.digest() and len(other[:4]) == min(len(one), 4)
            roadtest.score_forecaster("lane-follower", path, **ONE)

    files = [folder / f"sd_{number}.pkl" for number in range(4)]
    for path, protocol in zip(files, (2, 4, 5)):
        path.write_bytes(pickle.dumps(plain_scenario(), protocol))
    with files[3].open("wb") as file:
        write_scenario(Scene.of(replace(_bend().window(0, 91), ego_track=0)), file, "bend", {})
    return files, call


@reader
def scenarionet_mapping(folder):
    def call(path, out):
        return list(roadtest.open_recordings(path.parent)), roadtest.SampleSet(path.parent, **ONE)

    (folder / "merged").mkdir()
    pickled(plain_scenario(), folder / "sd_a.pkl")
    return [pickled({"sd_a.pkl": ".."}, folder / "merged/dataset_mapping.pkl")], call


def _bend():
    corners = [(0, 0), (20, 0), (20, 30)]
    user = User("car", [(time_s, *at) for time_s, at in zip((0, 4, 10), corners)])
    return recording_of(user, road_map=road([corners]))


@reader
def checkpoint(folder):
    from roadtest import nn

    path, design = folder / "model.npz", nn.ForecasterDesign(width=16, layers=1, agents=2)
    nn.train_forecaster(_bend(), path, design=design, batch=2, schedule=nn.Schedule(1), **ONE)
    observed = roadtest.SampleSet([_bend()])[:1].observed
    return [path], lambda path, out: nn.load_forecaster(path)(observed)
