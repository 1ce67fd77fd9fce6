"""Fusing result files: reading, checking, tuning and writing."""
