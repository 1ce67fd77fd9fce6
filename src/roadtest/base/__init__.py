"""Errors, files, the cache and parallel work: what every other layer stands on."""
