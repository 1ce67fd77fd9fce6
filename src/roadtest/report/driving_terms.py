"""What every table calls the terms of driving scores."""

from __future__ import annotations

from roadtest.metrics.closed_loop import protocols as loop
from roadtest.metrics.driving.rules import COMFORT, DAC, DDC, EC, EP, HC, LK, NC, TLC, TTC

# NAVSIM's terms, each with its abbreviation.
SHORT = {NC: "NC", DAC: "DAC", DDC: "DDC", TLC: "TLC", EP: "EP", TTC: "TTC", LK: "LK"}
SHORT |= {HC: "HC", EC: "EC", COMFORT: "C"}
TITLES = {
    loop.SCORE: "Score",
    **dict.fromkeys([NC, loop.COLLISIONS], "No at-fault collision"),
    **dict.fromkeys([EP, loop.PROGRESS], "Progress"),
    **dict.fromkeys([COMFORT, loop.COMFORTABLE], "Comfort"),
    DAC: "Drivable area",
    DDC: "Driving direction",
    TLC: "Traffic lights",
    TTC: "Time to collision",
    LK: "Lane keeping",
    HC: "History comfort",
    EC: "Two-frame comfort",
    loop.MAKING_PROGRESS: "Making progress",
    loop.SPEED_LIMIT: "Speed limit",
    loop.MULTIPLE_LANES: "Multiple lanes",
    loop.AT_FAULT: "At fault",
    loop.VRU_FRONT: "VRU front",
    loop.VRU_LATERAL: "VRU lateral",
    loop.VRU_REAR: "VRU rear",
}
