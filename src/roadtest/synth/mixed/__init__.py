"""Dense mixed traffic at a signalised crossing, as a drone would record it."""

from roadtest.synth.mixed.traffic import make_mixed_traffic

__all__ = ["make_mixed_traffic"]
