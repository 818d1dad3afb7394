"""The runtime cross-built for aarch64, under qemu-user, with the native recorder."""

import platform

import pytest

from harness import BUILD, SONDE, Folded, build, folded, new_recording_path, run
from recording_tables import notices
from test_unwind import IS_QEMU_5, QEMU

LIBRARY = BUILD / "aarch64/lib/libsonde.so"

pytestmark = pytest.mark.skipif(platform.machine() == "aarch64", reason="the other tests cover the native runtime")


def emulated(source, *arguments, flags=()):
    if IS_QEMU_5:
        pytest.skip("qemu 5 cannot give a thread a table of descriptors of its own, so no recorder can be reached")
    assert LIBRARY.exists(), "run `make aarch64` first"
    recording = new_recording_path()
    program = build(source, *flags, compiler="aarch64-linux-gnu-gcc")
    emulator = ["env", "-u", "LD_PRELOAD", *QEMU, "-E", f"LD_PRELOAD={LIBRARY}"]
    return recording, run(SONDE, "run", "-q", "-o", recording, "--", *emulator, program, *arguments).stdout


@pytest.mark.parametrize("flags", [[], ["-mbranch-protection=standard"], ["-fomit-frame-pointer"]])
def test_stacks_equal_the_programs_own_account(flags):
    recording, output = emulated("heap_paths.c", 1, flags=flags)
    allocs = folded(recording, "allocs", "--focus", "^leaf$")
    assert {stack[stack.index("take_paths"):]: count for stack, count in allocs.items()} == Folded.parse(output)
    assert allocs.whole_share() == 1


def test_heap_metrics():
    recording, _ = emulated("heap_counts.c", "metrics")
    assert [folded(recording, metric).total("spike") for metric in ("allocs", "peak", "temporary")] == [101, 5000001, 1]


def test_frees_by_other_threads():
    recording, _ = emulated("heap_counts.c", "handover")
    assert folded(recording, "live").total("produce") == 50 * 64


@pytest.mark.parametrize("scenario, frames", [
    (["deep", 100], ("_start", "main", "recurse", "work")),
    (["fibers"], ("fiber_entry", "work")),
    (["in_handler", 65536], ("main", "raise_on_stack", "handler", "work")),
])
def test_samples_and_allocations_on_odd_stacks(scenario, frames):
    recording, _ = emulated("odd_stacks.c", *scenario)
    for metric in ("cpu", "allocs"):
        profile = folded(recording, metric, "--focus", "^work$")
        assert profile.total(*frames) >= 0.9 * profile.total() > 0


@pytest.mark.parametrize("scenario", ["jumps_from_a_tight_stack", "preempted_fibers", "large_handler", "idle_stack"])
def test_handlers_run_on_the_programs_own_stacks(scenario):
    assert emulated("handler_stacks.c", scenario, flags=["-Wl,-z,now"])[1] == "done\n"


def with_prologue(name, *arguments):
    return emulated("patch_caller.c", *arguments, flags=["-fno-builtin", "patch_prologues.S", f"-D{name}"])


@pytest.mark.parametrize("prologue", ["JUMP", "LANDING_PAD", "SIGNED_RETURN", "VARIABLE", "BRANCH"])
def test_a_built_in_allocator_is_patched_however_it_begins(prologue):
    recording, output = with_prologue(prologue)
    assert (output, folded(recording, "allocated").leaf("main", "work")) == ("done\n", 24000)
    assert folded(recording, "live").total("work") == 0


def test_a_function_that_cannot_be_patched_is_left_alone():
    recording, output = with_prologue("UNMOVABLE")
    assert output == "done\n" and "cannot be moved" in notices(recording)["unpatched-allocator"]
