"""Import hooks: `nuscenes` as another name for our tree, and errors for what the tree lacks."""

from __future__ import annotations

import importlib
import opcode
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

from roadtest.compat.devkit_methods import METHODS

_ALIAS, _HOME = "nuscenes", "roadtest.compat.nuscenes"
_ON_PATH = str(Path(__file__).with_name("on_path"))


def install(*, replace: bool = False) -> None:
    """Make `import nuscenes` give `roadtest.compat.nuscenes`, also in spawned workers.

    If the real devkit has been imported, this fails unless `replace` is set. Names that were
    imported from it before then stay the devkit's.
    """
    foreign = [
        name
        for name, module in list(sys.modules.items())
        if _within(name, _ALIAS) and not _within(getattr(module, "__name__", ""), _HOME)
    ]
    if foreign and not replace:
        raise RuntimeError(
            "nuscenes-devkit is already imported, and the code that imported it would go on using "
            "it. Call roadtest.compat.install() before that import, or pass replace=True."
        )
    for name in foreign:
        del sys.modules[name]
    _put_first(sys.meta_path, _Finder)
    _put_first(sys.path, _ON_PATH)
    _Finder.aliasing = True


def explain_gaps(package: ModuleType) -> None:
    """From now on, asking `package` or a module under it for a name that it lacks says so."""
    _put_first(sys.meta_path, _Finder)
    _explain_names(package)


def _put_first(items: list[Any], item: object) -> None:
    items[:] = [item, *(other for other in items if other != item)]


def _within(name: str, package: str) -> bool:
    return f"{name}.".startswith(f"{package}.")


def _lacking(name: str) -> str:
    return (
        f"roadtest's drop-in for nuscenes-devkit does not have {name.replace(_HOME, _ALIAS)}. "
        "docs/compat.md lists what it has. For the rest, run that code with nuscenes-devkit and "
        "without roadtest.compat.install()."
    )


class _Finder:
    aliasing = False

    @classmethod
    def find_spec(
        cls, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        alias = cls.aliasing and _within(name, _ALIAS)
        own = _HOME + name.removeprefix(_ALIAS) if alias else name
        if not alias and not name.startswith(f"{_HOME}."):
            return None
        spec = PathFinder.find_spec(own, path or [str(Path(__file__).parent)])
        if spec is None:
            # `importlib.util.find_spec` only asks whether the module exists.
            if sys._getframe(2).f_globals.get("__name__") == "importlib.util":
                return None
            raise ModuleNotFoundError(_lacking(f"the module {own}"), name=name)
        if alias:
            spec.name, spec.loader = name, _AliasLoader(own, spec.origin or "")
        elif type(spec.loader) is SourceFileLoader:
            spec.loader = _ExplainingLoader(own, spec.loader.path)
        return spec


class _AliasLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        # Python hands out what `sys.modules` holds afterwards, and drops the empty module.
        sys.modules[module.__name__] = importlib.import_module(self.name)


class _ExplainingLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _explain_names(module)
        for value in list(vars(module).values()):
            if isinstance(value, type) and value.__module__ == module.__name__:
                for method in METHODS.get(value.__name__, "").split():
                    if not hasattr(value, method):
                        setattr(value, method, _AbsentMethod(f"{value.__name__}.{method}"))


def _explain_names(module: ModuleType) -> None:
    def absent(name: str) -> NoReturn:
        full_name, caller = f"{module.__name__}.{name}", sys._getframe(1)
        # `from x import y` would put its own words in place of an AttributeError's, while
        # `hasattr` lets nothing else pass. A submodule may be halfway through its import.
        importing = opcode.opname[caller.f_code.co_code[caller.f_lasti]] == "IMPORT_FROM"
        if importing and full_name not in sys.modules:
            raise ImportError(_lacking(full_name), name=module.__name__)
        raise AttributeError(_lacking(full_name))

    vars(module).setdefault("__getattr__", absent)


class _AbsentMethod:
    """Unlike `__getattr__`, this answers `super()` and slows no other attribute."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type | None = None) -> NoReturn:
        raise AttributeError(_lacking(self._name))
