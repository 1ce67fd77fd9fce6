"""nuScenes tracking. Reading, checking and filtering boxes is as for detection."""
