"""Planners, and how they are asked."""
