"""Boxes, point clouds, geometry and splits."""
