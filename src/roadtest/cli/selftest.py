"""`roadtest selftest`."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from roadtest.cli.options import Json
from roadtest.cli.running import prepare_process


def selftest(as_json: Json = False) -> None:
    """Check that every task gives its known answers on this machine."""
    found = []
    with _own_process():
        from roadtest.selftest.checking import verdicts, versions

        for verdict in verdicts():
            found.append(verdict)
            if not as_json:
                print(f"{verdict.task:<15}{verdict.status:<8}{verdict.text}", flush=True)
    if as_json:
        checks = [verdict._asdict() for verdict in found]
        print(json.dumps({"format": 1, "checks": checks, "versions": versions()}, indent=2))
    else:
        print(", ".join(f"{name} {number}" for name, number in versions().items()))
    if any(verdict.status == "FAILED" for verdict in found):
        raise typer.Exit(1)


@contextmanager
def _own_process() -> Iterator[None]:
    """The kernels are those that real runs load, but what is cached of the inputs is dropped."""
    prepare_process(None)
    from roadtest.base.cache import cache_folder
    from roadtest.base.files import scratch_folder

    with scratch_folder() as scratch:
        os.environ.setdefault("NUMBA_CACHE_DIR", str(cache_folder()))
        os.environ["XDG_CACHE_HOME"] = str(scratch)
        yield
