"""What a newcomer meets: the names of processes, and warnings that name the true cause."""

import os
import shutil

from harness import BUILD, ROOT, build, record, run, sonde, sonde_json
from recording_tables import rows


def test_a_process_has_the_name_that_was_typed_and_either_name_selects_it():
    shutil.copy("/bin/true", "real-1.2")
    os.symlink("real-1.2", "typed")
    path = record("./typed")
    assert rows(path, "SELECT name FROM process") == [("typed",)]
    for name in ("typed", "real-1.2"):
        sonde("report", path, "--process", name)


def test_an_invented_argv0_does_not_name_a_process():
    path = record("bash", "-c", "exec -a ls /bin/true")
    assert rows(path, "SELECT name FROM process ORDER BY id") == [("bash",), ("true",)]


def test_cpu_time_with_sampling_switched_off_is_not_called_missed():
    report = sonde("report", record(build("sampling_gap.c"))).stdout
    assert "switched off" in report and "samples cover" not in report


def test_a_library_loaded_by_dlopen_is_told_from_a_built_in_malloc():
    environment = {"SONDE_OUTPUT": "late.sonde", "SONDE_HEAP": "exact"}
    run(build("sampling_gap.c"), BUILD / "lib/libsonde.so", env=environment)
    assert rows("late.sonde", "SELECT kind FROM notice WHERE affects = 'heap'") == [("loaded-after-allocator",)]


def test_the_demo_names_the_lines_that_leak_and_churn():
    summary = sonde("run", "--leaks", "--leak-exit-code", "0", "--", build(ROOT / "examples/demo.c")).stderr
    assert "demo.c:49" in summary and "demo.c:40" in summary


def test_a_leak_that_also_grows_is_one_finding():
    path = record(build(ROOT / "examples/demo.c"), options=["--leaks", "--leak-exit-code", "0", "--interval", "50ms"])
    kinds = [finding["kind"] for finding in sonde_json("report", path)["findings"]]
    assert "leak" in kinds and "growth" not in kinds
