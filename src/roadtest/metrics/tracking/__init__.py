"""Tracking: tracks as nuScenes builds them, the CLEAR figures, AMOTA and HOTA."""
