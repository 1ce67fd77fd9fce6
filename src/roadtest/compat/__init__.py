"""Drop-in replacements for official tools."""

from roadtest.compat.importing import install

__all__ = ["install"]
