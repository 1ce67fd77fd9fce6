"""Rotations, poses and shapes."""
