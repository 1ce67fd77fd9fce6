"""The tracking task."""
