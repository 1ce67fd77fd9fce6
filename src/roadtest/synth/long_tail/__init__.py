"""A seeded town with LT3D's 18 classes, seen by a lidar, to train detectors on.

The figures in docs/training.md depend on every constant here. None was chosen for a model.
"""
