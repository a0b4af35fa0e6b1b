"""How kernels are compiled, and when the machine code is kept on disk."""

import contextlib
import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import cgutils
from numba.core.types.containers import BaseTuple
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])

_SOURCES = Path(__file__).parent
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}


def inlined(function: Function) -> Function:
    """Compile a building block into each kernel that calls it."""
    compiled = numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)
    return cast(Function, compiled)


def generic_instruction(function: Callable[..., Any]) -> Callable[..., Any]:
    """Define a Numba intrinsic. `function` maps argument types to a signature and a generator."""
    return cast(Callable[..., Any], intrinsic(prefer_literal=True)(function))


def instruction(signature: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Define an intrinsic with a fixed signature, from a function that emits its LLVM code.

    That function takes an IR builder and the arguments. Tuples go in and come out as lists.
    """

    def define(emit: Callable[..., Any]) -> Callable[..., Any]:
        def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            values = (
                cgutils.unpack_tuple(builder, value) if isinstance(kind, BaseTuple) else value
                for value, kind in zip(arguments, signature.args, strict=True)
            )
            return _pack(context, builder, signature.return_type, emit(builder, *values))

        # Numba reads the names of the parameters from the wrapped function.
        return generic_instruction(functools.wraps(emit)(lambda *_: (signature, generate)))

    return define


def _pack(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if not isinstance(kind, BaseTuple):
        return value
    items = [
        _pack(context, builder, item_kind, item)
        for item_kind, item in zip(kind, value, strict=True)
    ]
    return context.make_tuple(builder, kind, items)


def summing_kernel(function: Function) -> Function:
    """Compile a kernel whose sums may be reordered, so that plain loops become SIMD."""
    return kernel(function, fastmath={"reassoc"})


def kernel(function: Function, **options: Any) -> Function:
    """Compile an entry point on first use. It runs without the GIL."""
    compiled = numba.njit(nogil=True, **_OPTIONS, **options)(function)
    # When imported from a zip file, Numba's cache fails unless the home folder is writable.
    if _SOURCES.is_dir():
        # Numba names a cache entry after the function and misses edits to callees in other files.
        function.__qualname__ += f"_{_digest_of_sources()}"
        with contextlib.suppress(RuntimeError):  # no writable folder: compile in each process
            compiled.enable_caching()
    return cast(Function, compiled)


@functools.cache
def _digest_of_sources() -> str:
    sources = b"".join(path.read_bytes() for path in sorted(_SOURCES.glob("*.py")))
    return hashlib.sha256(sources).hexdigest()[:12]
