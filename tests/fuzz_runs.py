"""What roadtest writes and reads again, for `fuzzing.py`."""

import numpy as np
from fuzz_readers import reader

from roadtest.formats.arrays import read_npy, read_npz


@reader
def arrays(folder):
    np.savez(path := folder / "a.npz", a=np.ones((2, 3)), b=np.array(["text"]))
    np.save(plain := folder / "a.npy", np.ones((2, 3)))
    return [path, plain], lambda path, out: (read_npy if path == plain else read_npz)(path)
