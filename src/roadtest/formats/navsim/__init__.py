"""NAVSIM's files: metric caches, submissions and splits."""
