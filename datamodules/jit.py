"""Compiles kernels for the CPU. The rules that they call are plain `register_jitable` functions, which CUDA shares."""

import functools
import hashlib
from collections.abc import Callable, Iterator
from enum import EnumType
from types import CodeType, FunctionType
from typing import Any

import numba


def kernel[**P, R](function: Callable[P, R], *, allocates: bool = False) -> Callable[P, R]:
    """Compile `function` on its first call and keep it on disk. It releases the GIL, so Python threads can share work.

    Callees inherit these options. Unless the kernel `allocates` arrays, it runs without reference counting.
    """

    @functools.cache
    def compiled() -> Callable[P, R]:
        # Numba's cache misses a change in another file, so everything that the kernel reaches goes into its name.
        reached = repr([numba.config.BOUNDSCHECK, allocates, *_reached_from(function, set())])
        renamed = FunctionType(function.__code__, function.__globals__)
        renamed.__qualname__ = f"{function.__name__}_{hashlib.sha256(reached.encode()).hexdigest()[:16]}"
        options: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}, "forceinline": not allocates}
        return numba.njit(cache=True, nogil=True, _nrt=allocates, **options)(renamed)

    @functools.wraps(function)
    def launch(*args: P.args, **kwargs: P.kwargs) -> R:
        return compiled()(*args, **kwargs)

    return launch


def allocating_kernel[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """A kernel that may make arrays and lists."""
    return kernel(function, allocates=True)


def _reached_from(value: Any, seen: set[object]) -> Iterator[object]:
    """The code and constants that compiling `value` would freeze."""
    if isinstance(value, FunctionType):
        if value not in seen:
            seen.add(value)
            yield from _reached_from(value.__code__, seen)
            for name in sorted(value.__globals__.keys() & set(_names(value.__code__))):
                yield from _reached_from(value.__globals__[name], seen)
    elif isinstance(value, CodeType):
        yield value.co_code, value.co_names
        for constant in value.co_consts:
            yield from _reached_from(constant, seen)
    elif isinstance(value, EnumType):
        yield dict(value.__members__)
    else:
        yield value.tolist() if hasattr(value, "shape") and hasattr(value, "tolist") else value
        yield getattr(value, "_fields", None)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
