"""Permanently limit this process to what a calculation needs."""

import math
import os
import resource
import sys
import sysconfig
from contextlib import suppress
from pathlib import Path

import nono_py

from .syscalls import allow_only_computing


def confine(megabytes: int, seconds: float) -> None:
    """Any failure raises, and then no code is run."""
    with open(os.devnull, "r+b") as null:  # noqa: PTH123
        for descriptor in range(3):
            os.dup2(null.fileno(), descriptor)
    _limit(megabytes, seconds)
    standard = Path(sysconfig.get_path("stdlib"))
    capabilities = nono_py.CapabilitySet()
    for path in _readable(standard):
        allow = capabilities.allow_path if path.is_dir() else capabilities.allow_file
        allow(str(path), nono_py.AccessMode.READ)
    capabilities.block_network()
    nono_py.apply(capabilities)
    if sys.platform == "linux":
        allow_only_computing()
    sys.path[:] = [str(standard), str(standard / "lib-dynload")]


def _readable(standard: Path) -> list[Path]:
    """The standard library, and the packages that are loaded: not whatever else is installed."""
    packages = []
    for name, module in sys.modules.items():
        file = str(getattr(module, "__file__", ""))
        if "." not in name and file.endswith("__init__.py"):
            packages.append(Path(file).parent)
    own = [path for path in standard.iterdir() if not path.name.endswith("-packages")]
    return [path for path in dict.fromkeys([*own, *packages]) if path.exists()]


def _limit(megabytes: int, seconds: float) -> None:
    # The kernel's clock stops a child first. The CPU limit is for one whose kernel was killed.
    _lower(resource.RLIMIT_CPU, math.ceil(seconds) + 2)
    for limit in (resource.RLIMIT_CORE, resource.RLIMIT_FSIZE, resource.RLIMIT_NPROC):
        _lower(limit, 0)
    if sys.platform == "linux":
        pages = int(Path("/proc/self/statm").read_text().split()[0])
        _lower(resource.RLIMIT_AS, pages * resource.getpagesize() + megabytes * 2**20)
    else:
        with suppress(ValueError):  # macOS may refuse this limit
            _lower(resource.RLIMIT_DATA, megabytes * 2**20)


def _lower(limit: int, value: int) -> None:
    ceiling = resource.getrlimit(limit)[1]
    value = value if ceiling == resource.RLIM_INFINITY else min(value, ceiling)
    resource.setrlimit(limit, (value, value))
