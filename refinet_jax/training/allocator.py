"""Settings of glibc's allocator for training on a CPU, where each step's scratch memory is one large block."""

import ctypes
import platform

from refinet_jax.cpu import cores

_TRIM_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -4, -8
_NEVER = -1
_FEW_CORES = 16
_GAP_BYTES = 1 << 29

LARGE_STEP_BYTES = 2 * _GAP_BYTES


def _applies() -> bool:
    # The threads of a large host would queue for a single arena.
    return platform.libc_ver()[0] == "glibc" and cores() <= _FEW_CORES


def keep_freed_memory() -> None:
    """Stops that block from going back to the kernel, which can cost half a step. Call it before threads start."""
    if _applies():
        for option, value in ((_TRIM_THRESHOLD, _NEVER), (_MMAP_MAX, 0), (_ARENA_MAX, 1)):
            ctypes.CDLL(None).mallopt(option, value)


def prepare_for_large_steps() -> None:
    """Leaves a gap in the heap for all else. One small block beyond a large one makes the next large one double it.

    The gap costs no memory until it is used.
    """
    if _applies():
        libc = ctypes.CDLL(None)
        libc.malloc.restype = ctypes.c_void_p
        gap, _fence = libc.malloc(_GAP_BYTES), libc.malloc(_GAP_BYTES)
        libc.free(ctypes.c_void_p(gap))
        libc.malloc_trim(0)  # what the compiler has freed
