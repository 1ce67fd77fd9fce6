"""A seeded town, behind the demo and the tests."""
