"""A recording as one of Argoverse 2's forecasting scenarios."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import polars as pl

from roadtest.model.recording import Recording

_STEPS, _OBSERVED = 110, 50
_UNSCORED, _SCORED, _FOCAL = 1, 2, 3


def write_av2_scenario(recording: Recording, folder: Path, number: int = 0) -> Path:
    """Its first 11 s, at 10 Hz and without a map. Up to four tracks that last are scored."""
    own, name = recording.window(0, _STEPS), scenario_name(number)
    lasting = np.flatnonzero(np.diff(own.track_start) == _STEPS)
    category = np.full(len(own.ids), _UNSCORED)
    category[lasting[:4]], category[lasting[0]] = _SCORED, _FOCAL
    columns = {
        "observed": own.frame < _OBSERVED,
        "track_id": np.array(own.ids)[own.track],
        "object_category": category[own.track],
        "timestep": own.frame,
        "heading": own.yaw_rad,
        **dict(zip(("position_x", "position_y"), own.position_m.T)),
        **dict(zip(("velocity_x", "velocity_y"), own.velocity_mps.T)),
    }
    table = pl.DataFrame(columns).with_columns(
        object_type=pl.lit("vehicle"),
        scenario_id=pl.lit(name),
        start_timestamp=pl.lit(0.0),
        end_timestamp=pl.lit((_STEPS - 1) * 1e8),
        num_timestamps=pl.lit(_STEPS),
        focal_track_id=pl.lit(own.ids[lasting[0]]),
        city=pl.lit("austin"),
    )
    folder.mkdir(parents=True, exist_ok=True)
    table.write_parquet(path := folder / f"scenario_{name}.parquet")
    return path


def scenario_name(number: int) -> str:
    return f"00000000-0000-0000-0000-{number:012}"
