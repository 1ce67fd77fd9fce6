"""What the targets in the other `fuzz_*.py` share.

A target is a `@reader` function that writes small sound input and returns (files, call).
`call(path, out)` is told which file was changed, since some stand in for each other.
"""

import pickle
import shutil
from pathlib import Path

from roadtest.synth.town import make_town

READERS = {}
ONE = {"workers": 1}


def reader(function):
    assert function.__name__ not in READERS
    READERS[function.__name__] = function
    return function


def first(folder, *patterns):
    return [min(folder.rglob(pattern)) for pattern in patterns]


def copies(folder, *paths):
    return [Path(shutil.copy(path, folder)) for path in paths]


def pickled(content, path):
    path.write_bytes(pickle.dumps(content))
    return path


def small_town(seconds=1):
    return make_town(scenes=1, seconds=seconds)


def tables(root):
    return sorted(root.glob("v1.0*/*.json"))
