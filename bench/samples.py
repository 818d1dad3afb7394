"""Where a command's CPU time goes, by the samples of `perf`.

On a shared machine the same work can take half as long again from one run to the next, so the clock cannot show a cost
of 1%. But all code slows down together. The time in the program's own files, which every run does the same work in, is
therefore a yardstick, and a command's cost is all of its time divided by that.
"""

import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

RATE = 8000
RECORD = ["perf", "record", "-q", "-N", "-B", "--no-bpf-event", "-e", "cpu-clock", "-F", str(RATE)]
LIST = ["perf", "script", "-F", "comm,ip,dso"]

# Profilers work in these too, or change how much work is done in them.
SHARED_FILES = ("[", "libc.so", "ld-linux", "libstdc++", "libgcc_s", "libjemalloc")


@dataclass(frozen=True)
class Samples:
    counts: Counter[tuple[str, str]]  # by the name of the thread and that of the file

    @staticmethod
    def parse(listing: str) -> "Samples":
        """Takes what LIST prints: a name, an address and a path in brackets on each line."""
        counts: Counter[tuple[str, str]] = Counter()
        for line in listing.splitlines():
            start, _, path = line.rpartition(" (")
            counts[start.strip().rpartition(" ")[0].strip(), os.path.basename(path.rstrip(")"))] += 1
        return Samples(counts)

    @property
    def total(self) -> int:
        return sum(self.counts.values())

    @property
    def has_kernel(self) -> bool:
        return any(file.startswith("[kernel") for _, file in self.counts)

    @property
    def recorder(self) -> int:
        """The samples of the `sonde` process and of the git that it asks for the commit."""
        return sum(count for (thread, _), count in self.counts.items() if thread.startswith(("sonde", "git")))

    def in_library(self, library: Path) -> int:
        return sum(count for (_, file), count in self.counts.items() if file == library.resolve().name)

    def in_sonde(self, library: Path) -> int:
        return self.in_library(library) + self.recorder

    def cost(self, bare: "Samples") -> float:
        """All samples, divided by those in the files that are the program's own in a bare run."""
        own = [key for key in bare.counts if not key[1].startswith(SHARED_FILES)]
        return self.total / max(1, sum(self.counts[key] for key in own))
