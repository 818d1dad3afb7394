"""Signal handlers, cancellation, descriptors and sanitizers: the program runs as it does bare, and is still sampled."""

import shutil
from pathlib import Path

import pytest

from harness import PROGRAMS, build, build_library, folded, record_unharmed, run
from runtime_checks import near_ms, notices


def unharmed(program, *arguments, options=(), **run_options):
    return record_unharmed(program, *arguments, options=options, bare_status=0, **run_options)


def handlers(*arguments, hz=1000):
    return unharmed(build("handler_stacks.c", "-Wl,-z,now"), *arguments, options=["--cpu", hz])


@pytest.mark.parametrize("how", [(), ("by_number",)])
def test_a_handler_may_jump_out_of_a_stack_with_room_for_one_frame(how):
    assert folded(handlers("jumps_from_a_tight_stack", *how), "cpu").total("jumps_from_a_tight_stack") > 0


def test_a_thread_is_sampled_after_a_jump_and_while_it_is_cancelled():
    cpu = folded(handlers("cancel_after_a_jump"), "cpu")
    assert near_ms(cpu.total("after_trap"), 100) and near_ms(cpu.total("clean_up"), 100)


def test_a_handler_may_switch_fibers():
    assert folded(handlers("preempted_fibers"), "cpu").total("add_up") > 0


def test_a_handler_without_an_alternate_stack_has_the_whole_of_the_threads():
    assert near_ms(folded(handlers("large_handler"), "cpu").total("main", "use_a_megabyte"), 100)


@pytest.mark.parametrize("scenario", ["settings", "idle_stack", "caught_overflow"])
def test_stacks_masks_and_actions_are_as_the_program_set_them(scenario):
    handlers(scenario)


def test_resetting_every_signal_by_number_neither_kills_nor_ends_the_samples():
    assert near_ms(folded(handlers("raw_reset"), "cpu").total("after_trap"), 100)


def test_no_sample_outlives_a_raw_exec():
    assert "unrecorded-process" not in notices(handlers("raw_execs", 100, hz=10000))


def test_go_keeps_its_handlers_on_the_stack_that_it_found():
    shutil.copy(PROGRAMS / "go_with_c.go", ".")
    run("go", "build", "go_with_c.go", env={"CGO_ENABLED": 1})
    assert folded(unharmed("./go_with_c"), "cpu").total() > 0


@pytest.mark.parametrize("scenario", ["in_another_thread", "in_a_handler"])
def test_the_runtime_uses_no_descriptor_that_the_program_can_replace(scenario):
    recording = unharmed(build("descriptor_race.c"), scenario, 30000, options=["--cpu", 10000])
    assert folded(recording, "allocs").total("make_stacks") == 30000


@pytest.mark.parametrize("sanitizer, level", [("address", "-O0"), ("address", "-O1"), ("leak", "-O1")])
@pytest.mark.parametrize("heap", ["exact", "sampled", "off"])
def test_a_sanitizer_still_finds_the_caller_of_each_allocation(sanitizer, level, heap):
    Path("known").write_text("leak:known_leak\nleak:^plugin_touch$\n")
    program = build("sanitized.cc", level, f"-fsanitize={sanitizer}", "-fno-omit-frame-pointer", "-ldl")
    unharmed(program, build_library("plugin.c"), options=["--heap", heap],
             env={"LSAN_OPTIONS": "suppressions=known:print_suppressions=0"})
