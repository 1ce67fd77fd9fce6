"""The terms of NAVSIM's driving score. Arrays have a row for each step and a column for each plan.

A term that fails also tells the first step at which it does, or -1.
"""
