"""Datasets of tracks: a module for each format, reader and writer together."""
