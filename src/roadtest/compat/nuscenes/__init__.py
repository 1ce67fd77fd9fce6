"""The module tree of nuscenes-devkit."""
