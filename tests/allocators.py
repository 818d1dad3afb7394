"""Building programs with each allocator: as a shared library, built in, or built in under other names."""

import fcntl
import zlib
from pathlib import Path

import pytest

from harness import ALLOCATORS, BUILD, allocator_library, build, run

# Every way for a program's malloc() to reach an allocator. Debian has no static mimalloc.
MALLOCS = [*ALLOCATORS, "jemalloc built in", "tcmalloc built in"]

JEMALLOC_NAMES = """
    malloc calloc realloc free posix_memalign aligned_alloc memalign valloc malloc_usable_size mallocx rallocx xallocx
    sallocx dallocx sdallocx nallocx mallctl mallctlnametomib mallctlbymib malloc_stats_print malloc_conf malloc_message
    pvalloc free_sized free_aligned_sized __malloc_hook __realloc_hook __memalign_hook __free_hook __libc_malloc
    __libc_calloc __libc_realloc __libc_free __libc_memalign __libc_valloc __posix_memalign
""".split()


def archive(family):
    name = {"jemalloc": "libjemalloc_pic.a", "tcmalloc": "libtcmalloc_minimal.a"}[family]
    path = Path(run("gcc", f"-print-file-name={name}").stdout.strip())
    if not path.is_absolute():
        pytest.skip(f"this system has no {name}")
    return path.resolve()


def prefixed_jemalloc(prefix):
    """jemalloc as Rust's crate builds it: with a prefix on its names, and without the operators of C++."""
    version = zlib.crc32(archive("jemalloc").read_bytes() + " ".join(JEMALLOC_NAMES).encode())
    output = BUILD / "programs" / f"lib{prefix}{version:08x}.a"
    output.parent.mkdir(exist_ok=True)
    with open(output.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not output.exists():
            draft = output.with_suffix(".draft")
            renamings = [f"--redefine-sym={name}={prefix}{name}" for name in JEMALLOC_NAMES]
            run("objcopy", *renamings, archive("jemalloc"), draft)
            run("ar", "ds", draft, "jemalloc_cpp.pic.o")
            draft.rename(output)
    return output


def link_flags(allocator):
    """For a name such as "mimalloc", "tcmalloc built in" or "jemalloc as _rjem_"."""
    family, *words = allocator.split()
    if not words:
        return ["-Wl,--no-as-needed", f"-l:{allocator_library(family)}"]
    if words[0] == "as":
        return [f'-DPREFIX="{words[1]}"', prefixed_jemalloc(words[1]), "-lm"]
    return ["-Wl,--undefined=malloc", archive(family), "-lstdc++", "-lm"]


def family_of(allocator):
    return allocator.split()[0]


def with_malloc(allocator, source, *flags):
    """For one of MALLOCS: the program, and the environment to run it in."""
    if allocator in ALLOCATORS:
        return build(source, *flags), {"LD_PRELOAD": allocator_library(allocator)}
    return build(source, *flags, *link_flags(allocator)), {}


def by_own_names(allocator, *flags, builder=build):
    choice = f"-D{family_of(allocator).upper()}"
    return builder("allocator_names.c", choice, "-fno-builtin", *flags, *link_flags(allocator))
