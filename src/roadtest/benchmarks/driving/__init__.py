"""NAVSIM: PDMS, EPDMS and two-stage pseudo-simulation."""
