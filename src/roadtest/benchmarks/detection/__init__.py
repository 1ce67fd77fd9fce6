"""3D detection as nuScenes scores it."""
