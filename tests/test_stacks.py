"""Stacks that are hard to walk, and libraries that come and go."""

import platform
import shutil
from pathlib import Path

import pytest

from harness import build, build_library, folded, new_recording_path, record_unharmed, run, sonde
from runtime_checks import near_ms, notices


def odd(*arguments, options=()):
    return record_unharmed(build("odd_stacks.c", "-Wl,-z,now"), *arguments, options=options)


def libraries(*arguments, options=()):
    return record_unharmed(build("libraries.cc"), *arguments, options=options)


def plugin(letter, leak):
    return build_library("plugin.c", f"-DNAME=plugin_{letter}", f"-DLEAK={leak}", name=f"lib{letter}.so")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the function is written in x86-64 assembly")
def test_junk_in_the_frame_register_gives_a_marked_stack():
    cpu = folded(odd("junk_frame_pointer"), "cpu")
    assert near_ms(cpu.leaf("no_cfi"), 180)
    assert cpu.total("no_cfi", "[incomplete]") == cpu.total("no_cfi")


def test_a_stack_is_whole_if_the_programs_entry_has_no_unwind_table():
    run("objcopy", "-R", ".eh_frame", run("gcc", "-print-file-name=Scrt1.o").stdout.strip(), "Scrt1.o")
    Path("app.c").write_text("#include <stdlib.h>\nvoid *volatile kept;\nint main(void) { kept = malloc(9); }")
    run("gcc", "-B.", "-fPIE", "-pie", "app.c", "-o", "app")
    allocated = folded(record_unharmed("./app"), "allocated")
    assert allocated.total("_start", "main") == 9 and allocated.whole_share() == 1


def test_stacks_through_libc_are_whole():
    cpu = folded(odd("through_libc"), "cpu")
    assert near_ms(cpu.total("main", "three_parts"), 300) and near_ms(cpu.total("main", "one_part"), 100)
    assert cpu.whole_share() == 1


@pytest.mark.parametrize("depth, root", [(100, "_start"), (5000, "[truncated]")])
def test_deep_stacks_are_whole_or_marked(depth, root):
    recording = odd("deep", depth)
    assert near_ms(folded(recording, "cpu").total(root, "work"), 100)
    [stack] = [stack for stack in folded(recording, "allocs") if "work" in stack]
    assert stack[0] == root and min(depth, 256) <= stack.count("recurse") <= depth


def test_a_fibers_stack_is_whole_up_to_its_entry():
    recording = odd("fibers")
    assert {stack[:2]: n for stack, n in folded(recording, "allocs").items() if "work" in stack} == {
        ("fiber_entry", "work"): 200}
    cpu = folded(recording, "cpu")
    assert {stack[0] for stack in cpu if "work" in stack} == {"fiber_entry"}


@pytest.mark.parametrize("stack_size", [0, 65536])
def test_a_walk_crosses_a_signal_frame(stack_size):
    recording = odd("in_handler", stack_size)
    assert near_ms(folded(recording, "cpu").total("main", "raise_on_stack", "handler", "work"), 100)
    [stack] = [stack for stack in folded(recording, "allocs") if "handler" in stack]
    assert "raise_on_stack" in stack and stack[-2:] == ("handler", "work")
    assert stack[-3] in ("__restore_rt", "__kernel_rt_sigreturn")


def test_a_signal_stack_with_room_for_one_handler_does_not_overflow():
    cpu = folded(odd("tight_signal_stack"), "cpu")
    assert near_ms(cpu.total("work"), 100)
    assert near_ms(cpu.total("raise_on_stack", "spin_only"), 100) and cpu.whole_share() == 1


@pytest.mark.parametrize("room, function", [(2048, "spin_only"), (4096, "work")])
def test_a_thread_with_little_stack_left_is_sampled(room, function):
    assert near_ms(folded(odd("minimal_stack", room), "cpu").total("nearly_full", function), 100)


def test_a_sample_in_the_vdso_keeps_its_caller():
    recording = odd("in_vdso")
    cpu = folded(recording, "cpu")
    assert near_ms(cpu.total("main", "in_vdso"), 150) and cpu.whole_share() == 1
    assert "vdso" in sonde("top", recording, "--by", "module", "-n", 1, "--csv").stdout


def test_a_plugin_is_still_found_through_its_callers_runpath():
    Path("plugins").mkdir()
    shutil.copy(build_library("plugin.c"), "plugins/libbare.so")
    shutil.copy(build_library("plugin.c", "-Wl,--enable-new-dtags,-rpath,$ORIGIN/plugins"), "libhost.so")
    assert folded(libraries("runpath", Path.cwd() / "libhost.so"), "allocs").total("plugin_open") > 0


def test_plugins_at_one_address_keep_their_own_names():
    recording = new_recording_path()
    plugins = [plugin("a", 111), plugin("b", 222)] * 2
    assert sonde("run", "-q", "-o", recording, "--", build("libraries.cc"), "in_turn", *plugins).stderr == "same\n"
    cpu, live = folded(recording, "cpu"), folded(recording, "live")
    assert (live.leaf("plugin_a"), live.leaf("plugin_b")) == (20 * 111, 20 * 222)
    assert near_ms(cpu.total("plugin_a"), 200, stretches=2) and near_ms(cpu.total("plugin_b"), 200, stretches=2)


def test_a_plugin_opened_by_a_relative_path_is_named_after_a_chdir():
    Path("with space").mkdir()
    shutil.copy(plugin("a", 111), "with space")
    assert folded(libraries("relative", "with space/liba.so"), "live").leaf("plugin_work", "plugin_a") == 1110


def test_two_threads_reload_plugins():
    recording = libraries("reload_in_two_threads", plugin("a", 111), plugin("b", 222), options=["--cpu", "4000"])
    assert folded(recording, "live-blocks").leaf("plugin_touch") == 2000
    assert not any(kind.startswith("lost") for kind in notices(recording))


def test_no_thread_hangs_on_the_loaders_or_the_unwinders_locks():
    cpu = folded(libraries("lock_holders", build_library("plugin.c"), options=["--cpu", "10000"]), "cpu")
    assert all(cpu.total(name) > 0 for name in ("throwing", "tracing", "loading", "iterating", "asking"))


def test_thread_local_storage_of_many_new_libraries():
    copies = [shutil.copy(build_library("plugin.c"), Path.cwd() / f"lib{i}.so") for i in range(64)]
    assert folded(libraries("many_with_tls", *copies), "allocs").leaf("plugin_touch") == 64


def test_a_fiber_of_boost_is_whole_from_inside_and_from_outside():
    recording = record_unharmed(build("boost_fiber.cc", "-lboost_context"), options=["--wall", 200])
    roots = set()
    for metric in ("allocs", "cpu", "wait"):
        [root] = {stack[:2] for stack in folded(recording, metric) if "work" in stack}
        roots.add(root)
    [(first, second)] = roots
    # Newer versions of Boost have a frame of their own, whose unwind table says that it is the outermost.
    assert "fiber_entry" in (second if first.startswith(("libboost_context", "make_fcontext")) else first)
