"""The error that stands where the devkit has an `assert`."""

from roadtest.base.errors import InputError


class UsageError(InputError, AssertionError):
    """Code that catches the devkit's failed assertions catches this too."""
