"""The nuScenes table format, which Lyft and T4 share, and its result files."""
