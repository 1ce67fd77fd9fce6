"""Queries on maps: layers at a point, nearest lanes, crops and masks."""
