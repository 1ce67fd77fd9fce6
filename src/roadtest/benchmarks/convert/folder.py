"""The output folder, and the records in it from which a stopped conversion goes on.

Work is divided into batches. Each lists a file in its journal before it puts the file in place, and
ends with a receipt. So whatever no journal lists is someone else's, and is never touched.
"""

from __future__ import annotations

import contextlib
import filecmp
import json
import re
import shutil
import zlib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from roadtest.base.distribution import distribution
from roadtest.base.errors import InputError
from roadtest.base.files import locked, reading, replacing, sweep_partials, write_once, writing

T = TypeVar("T")

MANIFEST = "manifest.json"
_RECORDS, _SETTINGS = ".roadtest", "settings"
_PUBLISHED = re.compile(r"([\w-]+/)*[\w-]+\.\w+", re.ASCII)


@dataclass(frozen=True)
class Slot:
    """The records of one batch, whose key changes with its input."""

    out: Path
    key: str

    def record(self, kind: str) -> Path:
        return self.out / _RECORDS / f"{self.key}.{kind}"

    def load(self, kind: str, of_type: type[T]) -> T | None:
        """A damaged record counts as absent, so its work is done again."""
        with contextlib.suppress(OSError, msgspec.DecodeError):
            checksum, _, body = self.record(kind).read_bytes().partition(b"\n")
            if checksum == b"%d" % zlib.crc32(body):
                return msgspec.json.decode(body, type=of_type)
        return None

    def save(self, kind: str, value: object) -> None:
        body = msgspec.json.encode(value)
        with writing(self.out), replacing(self.record(kind)) as partial:
            partial.write_bytes(b"%d\n%b" % (zlib.crc32(body), body))

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """Waits for the worker of a killed run, which goes on until its batch ends."""
        with writing(self.out):
            self.record("work").mkdir(exist_ok=True)
        with locked(self.record("work")):
            yield

    def draft(self, name: str) -> Path:
        """Where to write a file until it is whole."""
        return self.record("work") / "drafts" / name

    def publish(self, name: str, *, shared: bool = False) -> int:
        """Put a draft in place, and return its size. Other batches may write a `shared` one too."""
        draft, path = self.draft(name), self.out / name
        size = draft.stat().st_size
        taken = path.exists() or path.is_symlink()
        if taken and not (shared and filecmp.cmp(draft, path, shallow=False)):
            raise InputError(f"{path} is in the way. Move it, or choose another place.")
        if not taken:
            with self.record("journal").open("a", encoding="utf-8") as journal:
                journal.write(f"{name}\n")
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.replace(path)
        return size

    def withdraw(self) -> None:
        """Remove all that it has published."""
        self.record("receipt").unlink(missing_ok=True)
        with contextlib.suppress(FileNotFoundError):
            listed = self.record("journal").read_text("utf-8", "replace").split("\n")[:-1]
            for name in listed:
                if _PUBLISHED.fullmatch(name):
                    (self.out / name).unlink(missing_ok=True)
            self.record("journal").unlink()


@contextlib.contextmanager
def claimed(out: Path, settings: Mapping[str, Any], last: Collection[str]) -> Iterator[None]:
    """Begin a folder, or check that it was begun with these settings. `last` files end a run."""
    own, shared = Slot(out, _SETTINGS).record("json"), bool(distribution().shard)
    with writing(out):
        out.mkdir(parents=True, exist_ok=True)
    with locked(out, f"{out}: another run is converting there. Wait for it to end.", shared=shared):
        if new := not own.exists():
            if found := [name for name in last if (out / name).exists()]:
                raise InputError(f"{out} already holds a {found[0]}. Choose another place.")
            write_once(own, json.dumps(settings))
        first = {}
        with reading(own), contextlib.suppress(ValueError, RecursionError, msgspec.DecodeError):
            first = msgspec.json.decode(own.read_bytes(), type=dict[str, Any])
        if changed := [key for key in settings if first.get(key) != settings[key]]:
            raise InputError(
                f"{out} holds a conversion that differs in: {', '.join(changed)}. "
                "Choose another place, or remove it."
            )
        for name in last:
            sweep_partials(out, name)
        try:
            yield
        except InputError:
            if new and not shared and not any((out / _RECORDS).glob("*.journal")):
                shutil.rmtree(out / _RECORDS, ignore_errors=True)  # Other options may be tried.
            raise


def slots_of(out: Path) -> list[Slot]:
    """Those that are done."""
    return [Slot(out, path.stem) for path in (out / _RECORDS).glob("*.receipt")]


def keep_only(out: Path, keys: Collection[str]) -> None:
    """Remove the files and records of batches whose input has changed or gone."""
    in_turn = Slot(out, _SETTINGS).held() if distribution().shard else contextlib.nullcontext()
    with writing(out), in_turn:
        records, kept = sorted((out / _RECORDS).iterdir()), {*keys, _SETTINGS}
        stale = [path for path in records if path.name.split(".")[0] not in kept]
        for key in {path.name.split(".")[0] for path in stale}:
            with Slot(out, key).held():
                Slot(out, key).withdraw()
            shutil.rmtree(Slot(out, key).record("work"))
        for path in stale:
            path.unlink(missing_ok=True)
