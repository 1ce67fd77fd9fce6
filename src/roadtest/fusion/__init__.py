"""Lidar detections, improved by those of cameras."""
