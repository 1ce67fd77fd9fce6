"""The Map API."""
