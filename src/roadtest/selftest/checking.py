"""Run the checks, and name the software that they ran on."""

from __future__ import annotations

import platform
import shutil
import sys
from collections.abc import Iterator
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal, NamedTuple

from roadtest.base.files import scratch_folder
from roadtest.base.version import __version__
from roadtest.selftest.answers import CHECKS, Check
from roadtest.selftest.tasks import INPUTS


class Verdict(NamedTuple):
    task: str
    status: Literal["ok", "FAILED", "absent"]
    text: str


def verdicts() -> Iterator[Verdict]:
    options: dict[str, Any] = {"filter": "data"} if sys.version_info >= (3, 12) else {}
    with scratch_folder() as folder:
        for archive in INPUTS.glob("*.tar.xz"):
            shutil.unpack_archive(archive, folder / archive.name.split(".")[0], **options)
        for check in CHECKS:
            yield _verdict(check, folder)


def _verdict(check: Check, data: Path) -> Verdict:
    if check.extra and not find_spec(check.extra[1]):
        return Verdict(check.task, "absent", f'not checked: pip install ".[{check.extra[0]}]"')
    try:
        found = check.figures(data)
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # A broken library is a result too, even if it panics.
        return Verdict(check.task, "FAILED", f"{type(error).__name__}: {error}")
    wrong = [
        f"{name} is {found.get(name)}, not {answer}"
        for name, answer in check.answers.items()
        if not abs(found.get(name, float("nan")) - answer) <= check.tolerance
    ]
    if wrong:
        return Verdict(check.task, "FAILED", f"{'; '.join(wrong)} ({check.source})")
    return Verdict(check.task, "ok", f"within {check.tolerance:.0e}: {check.source}")


def versions() -> dict[str, str]:
    return {
        "roadtest": __version__,
        "Python": platform.python_version(),
        **{name: _version(name) for name in ("numpy", "scipy", "numba", "polars", "shapely")},
        "GEOS": _version("shapely", "geos_version_string"),
        "OpenCV": _version("cv2"),
        "PROJ": _version("pyproj", "proj_version_str"),
        "system": platform.platform(),
    }


def _version(module: str, attribute: str = "__version__") -> str:
    try:
        return str(getattr(import_module(module), attribute))
    except Exception as error:
        return f"broken ({error})"
