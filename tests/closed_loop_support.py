import json
import shutil
import sys

import numpy as np
import polars as pl

from roadtest.formats.nuplan_map import read_map
from roadtest.model.episode import Episode
from roadtest.model.lights import Light
from roadtest.model.road_map import Layer
from roadtest.model.scenario import KINDS, PACIFICA, STATE_FIELDS


def read_episodes(folder, scratch):
    """The inputs of a closed-loop case, by name."""
    place = scratch / "us-ma-boston" / "1"
    options = {"filter": "data"} if sys.version_info >= (3, 12) else {}
    shutil.unpack_archive(folder / "map.tar.xz", place, **options)
    road_map = read_map(place / "map.gpkg")
    tables = [pl.read_parquet(folder / f"{name}.parquet") for name in ("ego", "tracks", "lights")]
    return {
        listed["name"]: _episode(
            listed, road_map, *(table.filter(scenario=listed["name"]) for table in tables)
        )
        for listed in json.loads((folder / "scenarios.json").read_text())
    }


def _episode(listed, road_map, ego, tracks, lights):
    def rows(ids, *layers):
        row = {road_map.ids[at]: at for at in np.flatnonzero(np.isin(road_map.layer, layers))}
        return np.array([row[str(name)] for name in ids], np.int64)

    now, steps = -ego["step"][0], len(ego)
    states = np.zeros((steps, STATE_FIELDS))
    states[:, :7] = ego["x", "y", "heading", "vx", "vy", "ax", "ay"].to_numpy()
    first = tracks.unique("track", keep="first", maintain_order=True)
    ids = first["track"].to_list()
    at = now + tracks["step"].to_numpy(), [ids.index(name) for name in tracks["track"]]
    motion = np.full((steps, len(ids), 5), np.nan)
    motion[at] = tracks["x", "y", "heading", "vx", "vy"].to_numpy()
    lit, column = np.unique(lights["connector"].to_numpy(), return_inverse=True)
    shown = np.full((steps, len(lit)), Light.UNSEEN, np.uint8)
    shown[now + lights["step"].to_numpy(), column] = np.where(lights["red"], Light.STOP, Light.GO)
    return Episode(
        token=listed["name"],
        log="town",
        vehicle=PACIFICA,
        time_us=ego["time_us"].to_numpy().copy(),
        now=now,
        steps=listed["iterations"],
        ego=states,
        ids=ids,
        kind=np.array([KINDS.index(name) for name in first["type"]], np.uint8),
        size_lw_m=first["length", "width"].to_numpy(order="c").copy(),
        pose=motion[..., :3].copy(),
        velocity_mps=motion[..., 3:].copy(),
        lit_lanes=rows(lit, Layer.CONNECTOR),
        lights=shown,
        road_map=road_map,
        route=rows(listed["route_roadblock_ids"], Layer.ROAD, Layer.ROAD_CONNECTOR),
    )
