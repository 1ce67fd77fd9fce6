"""The devkit's evaluation code."""
