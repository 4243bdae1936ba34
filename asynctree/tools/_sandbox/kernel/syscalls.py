"""A seccomp filter for what Landlock leaves open.

Landlock governs the contents of files, and TCP. It does not stop UDP, Unix sockets, chmod or
fork, and the limit on processes does not bind root, who runs most containers. So every system
call fails unless it is listed here.
"""

import ctypes
import errno
import os
import platform
import struct

_MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}
"""The column in the table below, and the kernel's name for the architecture."""

_OPENAT = (257, 56)
_ALLOWED = {
    "read": (0, 63), "readv": (19, 65), "pread64": (17, 67), "lseek": (8, 62),
    "write": (1, 64), "writev": (20, 66), "close": (3, 57),
    "stat": (4, None), "lstat": (6, None), "fstat": (5, 80), "newfstatat": (262, 79),
    "statx": (332, 291), "getdents64": (217, 61), "getcwd": (79, 17),
    "brk": (12, 214), "mmap": (9, 222), "munmap": (11, 215), "mremap": (25, 216),
    "mprotect": (10, 226), "futex": (202, 98), "sched_yield": (24, 124),
    "rt_sigaction": (13, 134), "rt_sigprocmask": (14, 135), "rt_sigreturn": (15, 139),
    "clock_gettime": (228, 113), "clock_nanosleep": (230, 115), "gettimeofday": (96, 169),
    "getrandom": (318, 278), "getpid": (39, 172), "gettid": (186, 178),
    "restart_syscall": (219, 128), "exit": (60, 93), "exit_group": (231, 94),
}  # fmt: skip

_LOAD, _IF_EQUAL, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x45, 0x06
_NUMBER, _ARCHITECTURE, _THIRD_ARGUMENT = 0, 4, 32  # offsets in struct seccomp_data
_ALLOW, _DENY = 0x7FFF0000, 0x00050000 | errno.EPERM
_SET_NO_NEW_PRIVS, _SET_SECCOMP, _MODE_FILTER = 38, 22, 2


def allow_only_computing() -> None:
    if platform.machine() not in _MACHINES:
        raise RuntimeError(f"there is no system call filter for {platform.machine()}")
    program = _program(*_MACHINES[platform.machine()])
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *one) for one in program))
    header = ctypes.create_string_buffer(struct.pack("HP", len(program), ctypes.addressof(code)))
    _prctl(_SET_NO_NEW_PRIVS, 1, 0)
    _prctl(_SET_SECCOMP, _MODE_FILTER, ctypes.addressof(header))


def _program(column: int, architecture: int) -> list[tuple[int, int, int, int]]:
    """Each instruction is an operation, how many to skip if true and if false, and an operand."""
    allow, deny = (_RETURN, 0, 0, _ALLOW), (_RETURN, 0, 0, _DENY)
    program = [(_LOAD, 0, 0, _ARCHITECTURE), (_IF_EQUAL, 1, 0, architecture), deny]
    program.append((_LOAD, 0, 0, _NUMBER))
    for numbers in _ALLOWED.values():
        if (number := numbers[column]) is not None:
            program += [(_IF_EQUAL, 0, 1, number), allow]
    # Before Linux 6.2, Landlock lets a process truncate a file that it may only read.
    writing = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
    return [
        *program,
        (_IF_EQUAL, 0, 3, _OPENAT[column]),
        (_LOAD, 0, 0, _THIRD_ARGUMENT),
        (_IF_ANY_BIT, 1, 0, writing),
        allow,
        deny,
    ]


def _prctl(option: int, first: int, second: int) -> None:
    arguments = map(ctypes.c_ulong, (first, second, 0, 0))
    if ctypes.CDLL(None, use_errno=True).prctl(option, *arguments):
        raise RuntimeError(f"seccomp failed: {os.strerror(ctypes.get_errno())}")
