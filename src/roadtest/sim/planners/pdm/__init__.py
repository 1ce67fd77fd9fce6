"""PDM-Closed: propose IDM drives along the route, simulate and score them, and keep the best."""

from roadtest.sim.planners.pdm.planner import PDM_VRU, PdmPlanner
from roadtest.sim.planners.pdm.settings import NAVSIM_1, NAVSIM_2, NUPLAN

__all__ = ["NAVSIM_1", "NAVSIM_2", "NUPLAN", "PDM_VRU", "PdmPlanner"]
