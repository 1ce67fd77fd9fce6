"""Interactions between road users, and the choice of scenarios."""
