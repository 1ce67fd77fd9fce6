"""Writing files whole or not at all, and turning the system's refusals into input errors."""

from __future__ import annotations

import contextlib
import errno
import lzma
import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Union

from roadtest.base.errors import InputError
from roadtest.base.stopping import ending_with

PathLike = Union[str, "os.PathLike[str]"]


def user_path(path: PathLike) -> Path:
    """With `~` expanded. `Path.expanduser` would raise on a slip such as `~data/nuscenes`."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a name to write to, which takes the place of `path` if the block succeeds."""
    with replacing_all([path]) as (partial,):
        yield partial


@contextlib.contextmanager
def replacing_all(paths: Sequence[Path]) -> Iterator[list[Path]]:
    """For files that belong together: Ctrl-C leaves all as they were, or replaces all."""
    for folder in {path.parent for path in paths}:
        folder.mkdir(parents=True, exist_ok=True)
    partials = [path.with_name(f"{path.name}.{os.urandom(6).hex()}.partial") for path in paths]

    def publish() -> None:
        if not partials[0].exists():
            for partial, path in zip(partials[1:], paths[1:]):
                with contextlib.suppress(FileNotFoundError):  # It has followed already.
                    partial.replace(path)

    def discard() -> None:
        for partial in partials:
            partial.unlink(missing_ok=True)

    with ending_with(discard):
        yield partials
        partials[0].stat()  # If it was never written, it would pass for published.
        with ending_with(publish):  # The first one decides, and then the others follow.
            partials[0].replace(paths[0])


@contextlib.contextmanager
def scratch_folder(inside: Path | None = None) -> Iterator[Path]:
    import tempfile

    folder = tempfile.mkdtemp(prefix="roadtest-", dir=inside)
    with removing(Path(folder)):
        yield Path(folder)


def removing(folder: Path) -> contextlib.AbstractContextManager[None]:
    """The folder goes when the block ends, in whatever way."""
    return ending_with(lambda: shutil.rmtree(folder, ignore_errors=True))


def write_once(path: Path, text: str) -> None:
    """Of several runs that start at once, the first one's text stays."""
    if not path.exists():
        with writing(path), contextlib.suppress(FileExistsError), replacing(path) as partial:
            partial.write_text(text, encoding="utf-8")
            try:
                os.link(partial, path)
            except OSError:
                if path.exists():  # Otherwise the disk has no hard links.
                    raise FileExistsError from None


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (EOFError, lzma.LZMAError) as error:
        raise InputError(f"{path} ends early or is damaged ({error}). Copy it again.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: this is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise InputError(
            f"{path}: cannot read it ({error.strerror or error}). Check the path and its rights."
        ) from None


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        full = error.errno in (None, errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        remedy = "Free some space, or choose another place." if full else "Choose another place."
        raise InputError(
            f"{path}: cannot write there ({error.strerror or error}). {remedy}"
        ) from None


@contextlib.contextmanager
def locked(folder: Path, busy: str | None = None, *, shared: bool = False) -> Iterator[bool]:
    """Keep other processes out, unless all ask for it `shared`. Raises `busy`, or else waits.

    Yields whether this process is known to be alone there.
    """
    with contextlib.ExitStack() as stack:
        held = False
        try:
            if sys.platform != "win32":
                import fcntl

                handle = os.open(folder, os.O_RDONLY)
                stack.callback(os.close, handle)
                kind = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
                fcntl.flock(handle, kind | (fcntl.LOCK_NB if busy else 0))
                held = not shared
        except BlockingIOError:
            raise InputError(busy) from None
        except OSError:  # Some network disks have no locks.
            pass
        yield held


def new_folder(folder: Path) -> None:
    with writing(folder):
        if folder.exists() and any(folder.iterdir()):
            raise InputError(f"{folder} is not empty. Choose a new folder, or delete this one.")
        folder.mkdir(parents=True, exist_ok=True)


def sweep_partials(folder: Path, pattern: str) -> None:
    """Remove what `replacing` left of such files in a killed run."""
    for path in folder.glob(f"{pattern}.{'[0-9a-f]' * 12}.partial"):
        with contextlib.suppress(OSError):
            path.unlink()


def refuse_overwriting(out: Path, *inputs: object) -> None:
    """`out` is a file to write. Inputs may be files or folders; what is no path is passed over."""
    if os.path.isdir(out):  # noqa: PTH112
        raise InputError(f"{out} is a folder. Give the name of a file.")
    place = Path(os.path.realpath(out))
    for source in (user_path(each) for each in inputs if isinstance(each, (str, os.PathLike))):
        if Path(os.path.realpath(source)) in (place, *place.parents):
            raise InputError(f"{out} would change the input {source}. Write to another place.")


def refuse_lfs_pointer(path: Path, head: bytes) -> None:
    """`head` is the start of the file."""
    if head.startswith(b"version http"):
        raise InputError(f"{path}: this is not the data but a Git LFS pointer. Run `git lfs pull`.")


def check_size(path: PathLike, size: int, most_bytes: int) -> None:
    if size > most_bytes:
        raise InputError(f"{path}: over the limit of {most_bytes >> 20} MiB. Is it the right file?")


def read_small_text(path: Path, limit: int = 64 << 20) -> str:
    """A list or a configuration, with or without a byte-order mark. It may be packed as .xz."""
    opener = lzma.open if path.suffix == ".xz" else open
    with reading(path), opener(path, "rt", encoding="utf-8-sig") as file:
        text = file.read(limit + 1)
    check_size(path, len(text), limit)
    return text


def read_head(path: Path, size: int = 1 << 16) -> bytes:
    """The start of a data file, unless it is empty or only stands in for the real one."""
    with reading(path), path.open("rb") as file:
        head = file.read(size)
    if not head:
        raise InputError(f"{path} is empty. Copy or download it again.")
    refuse_lfs_pointer(path, head)
    return head
