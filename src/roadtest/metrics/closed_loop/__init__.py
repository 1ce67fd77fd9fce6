"""nuPlan's closed-loop score of a drive, and the columns that HetroD adds."""

from roadtest.metrics.closed_loop.contacts import Contact
from roadtest.metrics.closed_loop.protocols import HETROD, NUPLAN, PROTOCOLS, DriveProtocol
from roadtest.metrics.closed_loop.score import DriveScore, score_drive

__all__ = ["HETROD", "NUPLAN", "PROTOCOLS", "Contact", "DriveProtocol", "DriveScore", "score_drive"]
