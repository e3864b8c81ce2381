"""How Numba kernels are declared.

All use of Numba's private parts stands here: its cache, the `_nrt` option, its counts of zero bits
and the inside of its arrays. Its public cache would cost each process 0.3 s and 47 MB more, so
`pyproject.toml` allows only versions that these were tested with.
"""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any
from zlib import crc32

import numba
import numpy as np
from numba.core import caching, cgutils, event
from numba.cpython.unsafe import numbers

_log = logging.getLogger(__name__)

# Numba compiles a kernel again for each literal or narrower integer that it is passed.
as_int: Any = np.int64
leading_zeros: Any = numbers.leading_zeros
trailing_zeros: Any = numbers.trailing_zeros


class _CompileNotice(event.Listener):
    """Logs, once, that the wait is compilation. Numba sends no event for a cached kernel."""

    def __init__(self) -> None:
        self.given = False

    def on_start(self, compilation: event.Event) -> None:
        if not self.given:
            self.given = True
            _log.info("compiling what this needs, once for this machine")

    def on_end(self, compilation: event.Event) -> None:
        pass


event.register("numba:compile", _CompileNotice())


class _BareCache(caching.FunctionCache):
    """Loads a kernel without first readying the compiler, which imports SciPy. Kernels that
    allocate nothing call nothing that it would provide."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


def outer(function: Callable[..., Any], **options: Any) -> Any:
    """A kernel that Python calls: `numba.njit`, with its `options`, cached and without the GIL.

    It must allocate nothing. It counts no references, and so compiles in half the time.
    """
    # Numba checks only a kernel's own file, so it would keep old copies of the kernels it calls.
    # The cache goes by this name. Kernels call none outside their subpackage, such as `mri.codec`.
    depth = max(function.__module__.count(".") - 2, 0)
    function.__qualname__ += "_" + _fingerprint(Path(function.__code__.co_filename).parents[depth])
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
    compiled: Any = numba.njit(**options)(function)
    with suppress(RuntimeError):  # no folder can be written, so every run compiles
        compiled._cache = _BareCache(function)
    return compiled


def inner(function: Callable[..., Any], **options: Any) -> Any:
    """The same, for one that only other kernels call."""
    return outer(function, no_cpython_wrapper=True, **options)


def inlined(function: Callable[..., Any], **options: Any) -> Any:
    """The same, for one that does less work than a call would."""
    return inner(function, forceinline=True, **options)


def vector_address(
    context: Any, builder: Any, kind: Any, value: Any, start: Any, vector: Any
) -> Any:
    """For an intrinsic: LLVM's pointer to a `vector` in an array of Numba's type `kind`."""
    array = context.make_array(kind)(context, builder, value)
    if context.enable_boundscheck:
        for index in (start, builder.add(start, start.type(vector.count - 1))):
            cgutils.do_boundscheck(context, builder, index, array.nitems)
    return builder.bitcast(builder.gep(array.data, [start]), vector.as_pointer())


@cache
def _fingerprint(folder: Path) -> str:
    return f"{crc32(b''.join(path.read_bytes() for path in sorted(folder.rglob('*.py')))):08x}"
