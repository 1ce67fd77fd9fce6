"""Colours of categories."""

from roadtest.report.colors import CATEGORY_RGB


def get_colormap() -> dict[str, tuple[int, int, int]]:
    return dict(CATEGORY_RGB)
