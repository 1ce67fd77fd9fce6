"""The module tree of nuscenes-devkit."""

import sys

from roadtest.compat.importing import explain_gaps

explain_gaps(sys.modules[__name__])  # First, since it acts on the modules imported after it.

from roadtest.compat.nuscenes.nuscenes import NuScenes, NuScenesExplorer  # noqa: E402

__all__ = ["NuScenes", "NuScenesExplorer"]
