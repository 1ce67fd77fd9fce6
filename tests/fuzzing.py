"""Give damaged files to each reader: `NUMBA_BOUNDSCHECK=1 python tests/fuzzing.py --help`.

Each must give a result, or an `InputError` that names a file, and write only under `out`.
The targets are in `fuzz_*.py`. For a stated limit, see `support.refused_quickly`.
"""

import argparse
import collections
import contextlib
import importlib
import io
import os
import random
import shutil
import tempfile
import time
import traceback
import warnings
from pathlib import Path

from fuzz_readers import READERS
from mutations import mutated
from support import capped

from roadtest import InputError, save

for _module in sorted(Path(__file__).parent.glob("fuzz_*.py")):
    importlib.import_module(_module.stem)


def outcomes(name, folder, seeds):
    """For each seed "scored", "refused", or else what went wrong."""
    inputs, out = folder / "inputs", folder / "deep/enough/for/out"  # For names such as ../../x.
    for each in (inputs, out.parent):
        each.mkdir(parents=True)
    files, call = READERS[name](inputs)
    for path in {path.suffix: path for path in files}.values():
        call(path, out)
    for seed in seeds:
        shutil.rmtree(out, ignore_errors=True)
        chance = random.Random(f"{name} {seed}")
        path = chance.choice(files)
        sound = path.read_bytes()
        with warnings.catch_warnings(), contextlib.redirect_stderr(io.StringIO()):
            warnings.simplefilter("ignore")
            path.write_bytes(mutated(path.name, sound, chance))
            before = _files_outside(out, folder)
            outcome = _outcome(call, path, out, inputs)
        if changed := before ^ _files_outside(out, folder):
            outcome = f"wrote: {changed}"
        yield seed, path, outcome
        path.write_bytes(sound)


def harmful(name, folder, seeds):
    return [each for each in outcomes(name, folder, seeds) if each[2] not in ("scored", "refused")]


def _files_outside(out, folder):
    paths = (path for path in folder.rglob("*") if out not in (path, *path.parents))
    return {(path, path.is_file() and path.stat().st_mtime_ns) for path in paths}


def _from_a_kernel(error):
    """A reader may turn numba's bounds check into a refusal, but users' runs have no such check."""
    while error and error.args != ("index is out of bounds",):
        error = error.__context__
    return error


def _places(error):
    ours = [at for at in traceback.extract_tb(error.__traceback__) if "src" in at.filename]
    places = " < ".join(f"{Path(at.filename).name}:{at.lineno}" for at in ours[:-4:-1])
    return f"{places}: {error!a:.200}"


def _outcome(call, path, out, inputs):
    try:
        with capped(seconds=60, megabytes=3000):  # An input may need kernels compiled.
            if hasattr(run := call(path, out), "official_files"):
                save(run, out)
    except InputError as error:
        if cause := _from_a_kernel(error):
            return _places(cause)
        named = str(inputs) in str(error) or str(error).startswith("/")
        return "refused" if named else f"names no file: {error!a:.300}"
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # A panic in polars is no `Exception`.
        return _places(error)
    return "scored"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("readers", nargs="*", default=list(READERS), help=", ".join(READERS))
    parser.add_argument("--seconds", type=float, default=10, help="of CPU for each reader")
    parser.add_argument("--seed", type=int, default=0, help="of the first input")
    parser.add_argument("--keep", type=Path, help="a folder for the files that did harm")
    options, found = parser.parse_args(), 0
    for name in options.readers:
        counts, end = collections.Counter(), None
        with tempfile.TemporaryDirectory() as folder:
            os.environ["XDG_CACHE_HOME"] = f"{folder}/cache"
            for seed, path, outcome in outcomes(
                name, Path(folder, name), range(options.seed, 10**9)
            ):
                kind = outcome.split(": ")[0] if "no file" not in outcome else outcome[:45]
                if outcome not in ("scored", "refused") and not counts[kind]:
                    found += 1
                    print(f"  {name} seed {seed}, {path.name}: {outcome}", flush=True)
                    if options.keep:
                        shutil.copy(path, options.keep / f"{name}-{seed}-{path.name}")
                counts[kind] += 1
                end = end or time.process_time() + options.seconds
                if time.process_time() > end:
                    break
        total, scored, refused = sum(counts.values()), counts["scored"], counts["refused"]
        print(f"{name}: {total} inputs, {scored} scored, {refused} refused", flush=True)
    raise SystemExit(bool(found))


if __name__ == "__main__":
    main()
