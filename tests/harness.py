"""What the tests share: running sonde, building the test programs, and reading profiles.

Every test starts in an empty folder of its own (see conftest.py), so relative paths are safe.
"""

import ctypes.util
import fcntl
import hashlib
import json
import os
import platform
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / os.environ.get("SONDE_BUILD", "build")
SONDE = ROOT / os.environ.get("SONDE", BUILD / "bin/sonde")
LIBRARY = BUILD / "lib/libsonde.so"
PROGRAMS = ROOT / "tests/programs"
WORKLOADS = ROOT / "bench/workloads"
PYTHON = "/usr/bin/python3"

# Before this, libpthread and libdl were libraries apart, and libc had no _Fork() or execveat().
HAS_GLIBC_2_34 = tuple(map(int, platform.libc_ver()[1].split("."))) >= (2, 34)

ALLOCATORS = ["glibc", "jemalloc", "tcmalloc", "mimalloc"]
WATCHDOG_SECONDS = 120
COMPILERS = {".c": "gcc", ".S": "gcc", ".cc": "g++", ".cpp": "g++", ".rs": "rustc"}


@contextmanager
def started(*command, env=None, **options):
    """A running process with piped text streams. It and its process group are killed when the block ends.

    `env` is added to the environment; a value of None removes a variable.
    """
    merged = {name: str(value) for name, value in {**os.environ, **(env or {})}.items() if value is not None}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    decoding = {"encoding": "utf-8", "errors": "surrogateescape"} if options.pop("text", True) else {}
    options = {**pipes, **decoding, "start_new_session": True, **options}
    with subprocess.Popen([str(word) for word in command], env=merged, **options) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.kill()


def run(*command, status=0, input=None, timeout=WATCHDOG_SECONDS, **options):
    """Runs a command to its end, and asserts its exit status unless `status` is None."""
    with started(*command, **options) as process:
        stdout, stderr = process.communicate(input, timeout)
    assert "Sanitizer:" not in str(stderr) or Path(command[0]) != SONDE, stderr
    assert status in (None, process.returncode), f"{process.args} exited with {process.returncode}:\n{stderr}"
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def sonde(*arguments, **options):
    """Runs sonde, with the options of run()."""
    return run(SONDE, *arguments, **options)


def sonde_json(*arguments, **options):
    return json.loads(sonde(*arguments, "--json", **options).stdout)


def new_recording_path():
    return Path.cwd() / f"{time.monotonic_ns()}.sonde"


def record(*command, options=(), **run_options):
    """Profiles a command with these record `options`, and gives the recording's path."""
    path = new_recording_path()
    sonde("run", "-q", "-o", path, *options, "--", *command, **run_options)
    return path


def record_unharmed(*command, options=(), bare_status=None, **run_options):
    """Like record(), asserting that the command prints and exits just as it does without Sonde."""
    bare = run(*command, status=bare_status, **run_options)
    path = new_recording_path()
    status = bare.returncode if bare.returncode >= 0 else 128 - bare.returncode
    profiled = sonde("run", "-q", "-o", path, *options, "--", *command, status=status, **run_options)
    assert profiled.stdout == bare.stdout
    assert [line for line in profiled.stderr.splitlines() if not line.startswith(("sonde:", " " * 7))] == [
        line for line in bare.stderr.splitlines() if not line.startswith(" " * 7)
    ]
    return path


class Folded(dict):
    """A profile: the value of each stack, which is a tuple of names from the root to the leaf."""

    @classmethod
    def parse(cls, text):
        profile = cls()
        for line in text.splitlines():
            names, value = line.rsplit(" ", 1)
            stack = tuple(names.split(";"))
            profile[stack] = profile.get(stack, 0) + int(value)
        return profile

    def total(self, *names):
        """The sum over the stacks that hold all of these frames; without names, over all stacks."""
        return sum(value for stack, value in self.items() if all(name in stack for name in names))

    def leaf(self, *names):
        """The sum over the stacks that end with these frames."""
        return sum(value for stack, value in self.items() if stack[-len(names):] == names)

    def whole_share(self):
        """The share of the total whose stacks reach an entry point."""
        return 1 - (self.total("[incomplete]") + self.total("[truncated]")) / self.total()


def folded(recording, metric, *filters):
    return Folded.parse(sonde("export", recording, "--format", "folded", "-m", metric, *filters).stdout)


def skip_without_linker(*flags):
    if "-fuse-ld=mold" in flags and not shutil.which("mold"):
        pytest.skip("this system has no mold")


def skip_if_older(compiler, version, feature):
    if int(run(compiler, "-dumpversion").stdout.split(".")[0]) < version:
        pytest.skip(f"{compiler} before {version} lacks {feature}")


def build(source, *flags, compiler=None, name=None):
    """Compiles a file of tests/programs, or any absolute path, and gives the result's path.

    `flags` follow the defaults (-O2 -g) and the source, so they can override the one and add libraries to the other.
    Results are cached and shared between tests: copy one before changing it.
    """
    source = PROGRAMS / source
    compiler = compiler or COMPILERS[source.suffix]
    defaults = ["-O", "-g", "--edition=2021", "-Zcrate-attr=feature(bench_black_box)"] if compiler == "rustc" else [
        "-O2", "-g", "-pthread", "-D_GNU_SOURCE=", f"-I{PROGRAMS}", f"-I{ROOT / 'include'}"]
    command = [compiler, *defaults, str(source), *map(str, flags)]
    if compiler != "rustc":
        command += ["-ldl", "-lrt"]  # These are libraries apart before glibc 2.34.
    if compiler.endswith("++"):
        command.insert(1, "-std=gnu++17")
    skip_without_linker(*command)

    inputs = [source, *PROGRAMS.rglob("*.h"), *ROOT.glob("include/*.h")]
    inputs += [PROGRAMS / flag for flag in map(str, flags) if os.path.isfile(PROGRAMS / flag)]
    digest = hashlib.sha256(repr(command).encode() + b"".join(path.read_bytes() for path in sorted(inputs)))
    folder = BUILD / "programs" / digest.hexdigest()[:16]
    output = folder / (name or source.stem)
    done = output.with_name(output.name + ".done")

    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not done.exists():
            # Rust 1.63 has std::hint::black_box only as an unstable feature.
            run(*command, "-o", output, cwd=PROGRAMS, env={"RUSTC_BOOTSTRAP": 1} if compiler == "rustc" else None)
            done.touch()
    return output


def build_library(source, *flags, name=None, **options):
    """Like build(), for a shared library."""
    return build(source, "-shared", "-fPIC", *flags, name=name or f"lib{Path(source).stem}.so", **options)


def allocator_library(name):
    """What LD_PRELOAD must hold for one of ALLOCATORS. The version in a library's name differs between systems."""
    if name == "glibc":
        return None
    library = ctypes.util.find_library("tcmalloc_minimal" if name == "tcmalloc" else name)
    if not library and name == "mimalloc":
        pytest.skip("this system has no mimalloc")
    assert library, f"{name} is not installed"
    return library


def with_bare_libc(program):
    """A prefix for commands that makes `program` load a copy of the C library whose debug information is not found."""
    Path("bare-libc").mkdir()
    for path in map(Path, run("ldd", program).stdout.split()):
        if path.is_absolute() and path.name in ("libc.so.6", "libpthread.so.0"):
            run("objcopy", "-R", ".note.gnu.build-id", "-R", ".gnu_debuglink", "--strip-all", path,
                f"bare-libc/{path.name}")
    return ["env", f"LD_LIBRARY_PATH={Path.cwd()}/bare-libc"]


def wait_until(condition, timeout=WATCHDOG_SECONDS):
    """Polls until `condition()` gives something true, and gives that."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return result
