"""Agents' pasts and futures."""

from roadtest.compat.nuscenes.prediction.helper import (
    PredictHelper,
    convert_global_coords_to_local,
    convert_local_coords_to_global,
)

__all__ = ["PredictHelper", "convert_global_coords_to_local", "convert_local_coords_to_global"]
