"""The matrix of modes: every harm and library scenario must run to its end under each combination.

A new mode is a new value or a new line in MODES. A new scenario is a line in SCENARIOS.
"""

import itertools
import platform
import resource
from collections import namedtuple

import pytest

from allocators import link_flags
from harness import ROOT, SONDE, WATCHDOG_SECONDS, build, build_library, new_recording_path, run, sonde, sonde_json
from injecting import injected, running
from library_programs import LINK

MODES = {
    "heap": [("--heap", "off"), ("--heap", "sampled:4KiB"), ("--heap", "exact"),
             ("--leaks", "--retainers", "--leak-exit-code", 0)],
    "wall": [(), ("--wall", 200)],
    "trace": [(), ("--trace",), *([("--trace-function", "*")] if platform.machine() == "x86_64" else [])],
    "rate": [(), ("--cpu", 10000), ("--event", "page-faults:3", "--event", "context-switches")],
}

Scenario = namedtuple("Scenario", "source arguments flags answers_vary allocator")


def scenarios(source, *plays, flags=(), answers_vary=False, allocator=None):
    """`plays` are command lines. With `answers_vary`, the program asks Sonde things that depend on the modes."""
    return [Scenario(source, play.split(), flags, answers_vary, allocator) for play in plays]


UNSUPPORTED = 77  # A program exits with this if the system lacks what it needs.
BIND_NOW = ("-Wl,-z,now",)

SCENARIOS = [
    *scenarios("signals.c", "all_blocked", "own_sigprof", "exec_without_runtime 10", "no_eintr", "errno_is_kept",
               "cancellation", "libc_threads", "short_threads 100"),
    *scenarios("handler_stacks.c", "jumps_from_a_tight_stack", "cancel_after_a_jump", "preempted_fibers",
               "large_handler", "settings", "idle_stack", "caught_overflow", "raw_reset", "raw_execs 20",
               flags=BIND_NOW),
    *scenarios("odd_stacks.c", "junk_frame_pointer", "deep 5000", "fibers", "in_handler 65536", "tight_signal_stack",
               "minimal_stack 4096", flags=BIND_NOW),
    *scenarios("descriptor_race.c", "in_another_thread 10000", "in_a_handler 10000"),
    *scenarios("confined.c", "forks fork 10", "forks clone 10", "forks_in_handler", "filtered", "footprint",
               f"limited {resource.RLIMIT_FSIZE} 4096", f"limited {resource.RLIMIT_NOFILE} 0",
               f"limited {resource.RLIMIT_AS} 1"),
    *scenarios("libraries.cc", "reload_in_two_threads a.so b.so", "lock_holders a.so", flags=("-ldl",)),
    *scenarios("library_callbacks.c", "every_entry_point", "adding_and_removing", "removal_waits", flags=LINK),
    *scenarios("library_pools.c", "beneath", "whole_blocks", "at_random", "sampled", "after_a_stop", "leaks",
               flags=LINK, answers_vary=True),
    *scenarios("library_switches.c", "queries", "start_and_stop", "reset", "cycles", "many_callers", "forks",
               "formats a.folded b.sonde", "unseen", "hardened", "snapshot 1", "leaks", "leaks_at_exit 3",
               "change_inside_malloc", flags=LINK, answers_vary=True),
    *scenarios("labels.c", "carried", "too_many", "counts", flags=LINK),
    *scenarios("library_descriptors.c", "to_file 3 /proc/self/fd/3", flags=LINK, answers_vary=True),
    *scenarios("leak_pools.c", "filled_before_note", "moved_by_realloc", "usable_size", "nested", flags=LINK),
    *scenarios("leak_hazards.c", "guard_pages all", "truncated_file all", "protection_key all", "userfault all",
               "worker_with_threads setuid", "plain chroot", "then_exec all", "deep_bound all a.so", flags=("-ldl",)),
    *scenarios("leak_waiters.c", ""),
    *scenarios("locks.c", "busy 150"),
    *scenarios("allocator_names.c", "each", "threads", "forks", flags=("-DJEMALLOC",), allocator="jemalloc as _rjem_"),
    *scenarios("allocator_names.c", "heaps", flags=("-DMIMALLOC",), allocator="mimalloc"),
    *scenarios("heap_entry_points.cc", "each", "out_of_memory", allocator="jemalloc built in"),
    *scenarios("confined.c", "forks clone 10", "filtered", allocator="tcmalloc built in"),
    *scenarios("patch_caller.c", "", flags=("-fno-builtin", "patch_prologues.S", "-DBRANCH")),
    *scenarios(ROOT / "examples/library.c", "", flags=LINK, answers_vary=True),
    *scenarios(ROOT / "examples/library.cc", "", flags=LINK, answers_vary=True),
    *scenarios(ROOT / "examples/library.rs", "", answers_vary=True,
               flags=("-L", LINK[0][2:], f"-Clink-arg={LINK[-1]}")),
]


def name_of(scenario):
    return "-".join([str(scenario.source).rsplit("/", 1)[-1], *scenario.arguments, *(scenario.allocator or "").split()])


def every_combination():
    return [sum(row, ()) for row in itertools.product(*MODES.values())]


def pairwise_combinations(index):
    """A few combinations for the scenario with this index, in which it meets every value of every mode.

    Each mode starts at a value that depends on the index, so over all scenarios every two values meet as well.
    """
    starts = []
    for values in reversed(MODES.values()):
        index, start = divmod(index, len(values))
        starts.insert(0, start)
    rows = range(max(map(len, MODES.values())))
    return [sum((values[(start + row) % len(values)] for values, start in zip(MODES.values(), starts)), ())
            for row in rows]


def arguments_and_flags(scenario):
    arguments = [build_library("plugin.c", "-ldl", name=word) if word.endswith(".so") else word
                 for word in scenario.arguments]
    flags = [*scenario.flags, *(link_flags(scenario.allocator) if scenario.allocator else [])]
    return arguments, flags


def check_unharmed(scenario, combinations):
    """Runs the scenario under each combination. It must print what it prints bare, and leave a readable recording."""
    arguments, flags = arguments_and_flags(scenario)
    program = build(scenario.source, *flags)
    variables = {"SONDE_COMMAND": SONDE, "ANY_MODE": 1 if scenario.answers_vary else None}
    bare = None if scenario.answers_vary else run(program, *arguments, env=variables, status=None)
    if bare and bare.returncode == UNSUPPORTED:
        pytest.skip("the system lacks this feature, or needs root for it")
    assert not bare or bare.returncode == 0, bare.stderr
    for options in combinations:
        is_traced = "--trace" in options and not str(scenario.source).endswith(".rs")
        built = build(scenario.source, *flags, "-finstrument-functions") if is_traced else program
        recording = new_recording_path()
        output = sonde("run", "-q", "-o", recording, *options, "--", built, *arguments, env=variables).stdout
        assert output if scenario.answers_vary else output == bare.stdout, options
        assert sonde_json("report", recording)["processes"], options


# A program that links the runtime has no need of an injection.
INJECTABLE = [scenario for scenario in SCENARIOS if scenario.flags != LINK and not scenario.answers_vary]


def check_unharmed_by_injection(scenario, combinations):
    """Likewise under `attach --inject`, for which the program pauses before main()."""
    arguments, flags = arguments_and_flags(scenario)
    program = build(scenario.source, *flags, "pause_before_main.c")
    bare = run(program, *arguments, input="\n", status=None)
    if bare.returncode == UNSUPPORTED:
        pytest.skip("the system lacks this feature, or needs root for it")
    # An injection traces at most 500 functions, and libstdc++, an allocator or Rust's library each have more.
    is_large = scenario.allocator or str(scenario.source).endswith(".rs")
    glob = "main" if is_large else f"*@{program.name}"
    for options in combinations:
        options = [glob if word == "*" else word for word in options if word not in ("--leak-exit-code", 0)]
        with running(program, *arguments) as target, injected(target.pid, *options) as attach:
            output, errors = target.communicate("\n", WATCHDOG_SECONDS)
            attach.wait(WATCHDOG_SECONDS)
        assert (target.returncode, "paused\n" + output) == (0, bare.stdout), (options, errors)
        assert sonde_json("report", attach.path)["processes"], options
