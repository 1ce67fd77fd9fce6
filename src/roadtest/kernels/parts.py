"""Compiling the parts of kernels no further than a kernel needs them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numba
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


def compiled_part(function: Callable[..., Any], **options: Any) -> Any:
    decorate = numba.njit(
        forceinline=True, no_cpython_wrapper=True, pipeline_class=_Part, **options
    )
    part = decorate(function)
    template = part.get_call_template
    # numba would compile another copy for each constant argument, which inlining folds anyway.
    part.get_call_template = lambda given, named: template(
        tuple(map(numba.types.unliteral, given)), named
    )
    return part


class _Part(Compiler):  # type: ignore[misc]
    def define_pipelines(self) -> Any:
        self.state.library = _Unassembled(self.state.targetctx.codegen(), "part")
        return super().define_pipelines()


class _Unassembled(JITCodeLibrary):  # type: ignore[misc]
    """Kernels take a part's code before it is assembled, so it needs no machine code of its own."""

    def _optimize_final_module(self) -> None:
        super()._optimize_final_module()
        self._shared_module = self._final_module.clone()
        for module, linkage in [
            (self._shared_module, "linkonce_odr"),
            (self._final_module, "available_externally"),
        ]:
            for function in module.functions:
                if not function.is_declaration and function.linkage.name != "internal":
                    function.linkage = linkage
