"""A seccomp allowlist: a worker can compute, tell the time, and use the descriptors that it has. All else is EPERM.

The filter is a small BPF program that the kernel runs on every system call. It checks the processor, compares the
call's number with each allowed one, and for a few calls also tests one argument.
"""

import ctypes
import errno
import platform
import struct

from hypertool_sandbox.confine import libc

# Each call's number on x86-64 and on arm64, where it exists.
_COMPUTING = {
    "read": (0, 63),
    "write": (1, 64),
    "close": (3, 57),
    "mmap": (9, 222),
    "mprotect": (10, 226),
    "munmap": (11, 215),
    "brk": (12, 214),
    "rt_sigaction": (13, 134),
    "rt_sigprocmask": (14, 135),
    "rt_sigreturn": (15, 139),
    "select": (23, None),
    "sched_yield": (24, 124),
    "mremap": (25, 216),
    "nanosleep": (35, 101),
    "getpid": (39, 172),
    "exit": (60, 93),
    "getcwd": (79, 17),
    "gettimeofday": (96, 169),
    "getrusage": (98, 165),
    "sigaltstack": (131, 132),
    "gettid": (186, 178),
    "time": (201, None),
    "futex": (202, 98),
    "restart_syscall": (219, 128),
    "clock_gettime": (228, 113),
    "clock_getres": (229, 114),
    "clock_nanosleep": (230, 115),
    "exit_group": (231, 94),
    "pselect6": (270, 72),
    "getrandom": (318, 278),
}
# For late imports by further modules, and only together with Landlock, which decides what may be opened.
_READING = {
    "stat": (4, None),
    "fstat": (5, 80),
    "lstat": (6, None),
    "lseek": (8, 62),
    "pread64": (17, 67),
    "getdents64": (217, 61),
    "newfstatat": (262, 79),
    "statx": (332, 291),
}
_MADVISE = (28, 233)
_FCNTL = (72, 25)
_OPEN = (2, None)
_OPENAT = (257, 56)
# These are the flags for write, create, truncate, append, path and temporary file.
_OPEN_FOR_CHANGE = 0o3 | 0o100 | 0o1000 | 0o2000 | 0o10000000 | 0o20000000
_ARCHITECTURES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}

_LOAD = 0x20
_IF_EQUAL = 0x15
_IF_AT_LEAST = 0x35
_IF_ANY_BIT = 0x45
_RETURN = 0x06
_ALLOW = 0x7FFF0000
_DENY = 0x00050000 | errno.EPERM
_KILL = 0x80000000
# Offsets into the kernel's `seccomp_data`.
_NUMBER = 0
_ARCHITECTURE = 4
_FIRST_ARGUMENT = 16
_SET_SECCOMP = 22
_MODE_FILTER = 2


def program(*, reading: bool, machine: str = platform.machine()) -> bytes | None:
    """Returns the filter as classic BPF, or None on a processor that it has no numbers for."""
    if machine not in _ARCHITECTURES or struct.calcsize("P") != 8:
        return None
    column, architecture = _ARCHITECTURES[machine]
    steps = [
        (_LOAD, 0, 0, _ARCHITECTURE),
        (_IF_EQUAL, 1, 0, architecture),
        (_RETURN, 0, 0, _KILL),
        (_LOAD, 0, 0, _NUMBER),
    ]
    for numbers in (_COMPUTING | _READING if reading else _COMPUTING).values():
        if (number := numbers[column]) is not None:
            steps += [(_IF_EQUAL, 0, 1, number), (_RETURN, 0, 0, _ALLOW)]

    # A call, one of its arguments, and the test that denies it.
    conditional: list[tuple[tuple[int, int | None], int, int, int]] = [(_MADVISE, 2, _IF_AT_LEAST, 32)]
    if reading:
        conditional += [(_OPEN, 1, _IF_ANY_BIT, _OPEN_FOR_CHANGE), (_OPENAT, 2, _IF_ANY_BIT, _OPEN_FOR_CHANGE)]
        conditional += [(_FCNTL, 1, _IF_AT_LEAST, 4)]  # Above these lie locks, and signals to other processes.
    for numbers, argument, test, operand in conditional:
        if (number := numbers[column]) is not None:
            steps += [(_IF_EQUAL, 0, 4, number), (_LOAD, 0, 0, _FIRST_ARGUMENT + 8 * argument), (test, 0, 1, operand)]
            steps += [(_RETURN, 0, 0, _DENY), (_RETURN, 0, 0, _ALLOW)]
    steps.append((_RETURN, 0, 0, _DENY))
    return b"".join(struct.pack("HBBI", *step) for step in steps)


def install(filter_program: bytes) -> None:
    buffer = ctypes.create_string_buffer(filter_program)
    libc.prctl(_SET_SECCOMP, _MODE_FILTER, struct.pack("HP", len(filter_program) // 8, ctypes.addressof(buffer)))
