"""Installs the drop-in in a spawned worker, which inherits `sys.path` but no import hook."""

import sys

import roadtest.compat.nuscenes

sys.modules[__name__] = roadtest.compat.nuscenes
roadtest.compat.install()
