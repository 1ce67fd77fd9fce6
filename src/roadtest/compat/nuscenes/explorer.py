"""Listing and drawing."""

from typing import Any


class NuScenesExplorer:
    def __init__(self, nusc: Any) -> None:
        self.nusc = nusc
