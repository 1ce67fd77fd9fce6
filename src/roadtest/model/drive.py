"""What happened when a planner drove through an episode."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from roadtest.base.arrays import F64, I64
from roadtest.model.episode import Episode
from roadtest.model.scenario import Plans, Trajectory


@dataclass(frozen=True, eq=False)
class Drive:
    """n steps from the episode's `now` on. As in nuPlan, the episode's last step is left out."""

    episode: Episode
    states: F64  # (n, 11)
    pose: F64  # (n, A, 3) of the episode's objects, as they moved in this drive; NaN where absent
    velocity_mps: F64  # (n, A, 2)
    plans: Sequence[Plans | Trajectory] = ()  # The one made at each step.

    @staticmethod
    def replayed(episode: Episode, states: F64) -> Drive:
        """Those states, among the logged objects."""
        steps = slice(episode.now, episode.now + len(states))
        return Drive(episode, states, episode.pose[steps], episode.velocity_mps[steps])

    @property
    def time_us(self) -> I64:
        return self.episode.time_us[self.episode.now : self.episode.now + len(self.states)]
