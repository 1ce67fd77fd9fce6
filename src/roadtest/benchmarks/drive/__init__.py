"""Driving a planner through any dataset: open loop, pseudo-simulation and closed loop."""
