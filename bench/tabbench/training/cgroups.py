"""The memory limits of the container or Slurm job that we run in, from Linux's control groups."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import psutil

_MEMBERSHIP, _ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# For versions 2 and 1: the folder, the file with the limit, and the counters of memory in use.
_LAYOUTS = (
    ("", "memory.max", ("anon", "shmem")),
    ("memory", "memory.limit_in_bytes", ("total_rss", "total_shmem")),
)


@dataclass(frozen=True)
class Group:
    """Processes that share a `limit` in bytes. Past it, the kernel may kill all of them."""

    folder: Path
    limit: int
    counters: tuple[str, ...]

    def used(self) -> int:
        """The bytes that its processes hold. Cached files do not count: they can be freed."""
        with suppress(OSError):
            lines = map(str.split, (self.folder / "memory.stat").read_text().splitlines())
            return sum(int(count) for name, count in lines if name in self.counters)
        return 0


@cache
def limiting_groups() -> list[Group]:
    """The groups around this process that allow less memory than the machine has."""
    groups, total = set(), psutil.virtual_memory().total
    with suppress(OSError):
        for line in _MEMBERSHIP.read_text().splitlines():
            own = Path(line.split(":", 2)[2].lstrip("/"))
            for level in (own, *own.parents):
                for top, file, counters in _LAYOUTS:
                    folder = _ROOT / top / level
                    with suppress(OSError, ValueError):  # absent, or "max"
                        groups.add(Group(folder, int((folder / file).read_text()), counters))
    return [group for group in groups if group.limit < total]
