"""Forecasts, pickles and checkpoints, for `fuzzing.py`."""

import contextlib

from fuzz_readers import ONE, copies, reader, small_town
from road_support import road
from support import CASES
from traffic_support import User, recording_of

import roadtest
from roadtest.formats import forecasts
from roadtest.formats.pickles import MISMATCHES
from roadtest.formats.torch_pickles import saved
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
