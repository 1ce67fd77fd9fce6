"""Argoverse 2's 3D detection benchmark, with LT3D's hierarchy."""
