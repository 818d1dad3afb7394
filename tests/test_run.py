"""sonde run: its options, its output file, and bad input."""

import json
import os
import re
import resource
import shutil
import stat
from pathlib import Path

import pytest

from harness import LIBRARY, SONDE, build, record, record_unharmed, run, sonde, started, wait_until
from recording_tables import assert_consistent, charged, checkpoints, notices, rows, value

pytestmark = pytest.mark.sanitized


def leaf(size=1234, *flags):
    return [build("run_tree.c", *flags), "leaf", size]


def script(name, text, mode=0o755):
    Path(name).write_bytes(text)
    os.chmod(name, mode)
    return f"./{name}"


def test_the_default_output_is_one_private_plain_file():
    for _ in range(2):
        sonde("run", "-q", "true")
    files = os.listdir()
    assert len(files) == 2
    for name in files:
        assert re.fullmatch(r"true\.\d{8}-\d{6}(-2)?\.sonde", name)
        assert stat.S_IMODE(os.stat(name).st_mode) == 0o600
        assert value(name, "PRAGMA journal_mode") == "delete"


def test_the_output_name_expands():
    pid = sonde("run", "-q", "-o", "file:%n %p 100%%?.sonde", "sh", "-c", "echo $$").stdout.strip()
    assert os.listdir() == [f"file:sh {pid} 100%?.sonde"]


def test_nothing_is_overwritten_without_force():
    Path("old.sonde").write_text("precious")
    assert "--force" in sonde("run", "-o", "old.sonde", "touch", "ran", status=125).stderr
    sonde("run", "-o", "old.sonde", "--append", "touch", "ran", status=6)
    with open(shutil.copy("/bin/true", "busy"), "ab"):  # only exec itself finds out that it cannot run
        sonde("run", "-o", "old.sonde", "--force", "./busy", status=126)
    assert sorted(os.listdir()) == ["busy", "old.sonde"]
    assert Path("old.sonde").read_text() == "precious"
    sonde("run", "-q", "-o", "old.sonde", "--force", *leaf())
    assert charged("old.sonde", "allocated", "hold") == 1234
    assert sorted(os.listdir()) == ["busy", "old.sonde"]


@pytest.mark.parametrize("output", ["missing/out.sonde", ".", "/dev/null"])
def test_a_bad_output_is_found_before_the_program_starts(output):
    assert output in sonde("run", "--force", "-o", output, "touch", "ran", status=125).stderr
    assert not os.listdir()


@pytest.mark.parametrize("options", [
    "--cpu 0", "--cpu 99999", "--heap all", "--heap sampled:0", "--heap sampled:x", "-i 0", "-d soon", "--pin 1-0",
    "--pin 4096", "--max-size 1", "--append", "--force --append -o x", "-o -", "--wall 0", "--only=",
])
def test_a_bad_option_is_a_usage_error(options):
    sonde("run", *options.split(), "--", "touch", "ran", status=2)
    assert not os.listdir()


@pytest.mark.parametrize("make, status, words", [
    (lambda: "no-such-program", 127, "not found"),
    (lambda: "./missing", 127, "No such file"),
    (lambda: script("here", b"#!/bin/sh\n")[2:], 127, "./here"),
    (lambda: script("plain", b"#!/bin/sh\n", 0o644), 126, "chmod +x"),
    (lambda: "/", 126, "directory"),
    (lambda: script("lost", b"#!/no/interpreter\n"), 127, "/no/interpreter"),
    (lambda: script("dos", b"#!/bin/sh\r\n"), 126, "CR LF"),
    (lambda: script("junk", b"MZ\0\1\2"), 126, "format"),
    (lambda: script("riscv", (elf := Path("/bin/true").read_bytes())[:18] + b"\xf3\0" + elf[20:]), 126, "foreign"),
    (lambda: leaf(1, "-static")[0], 125, "statically linked"),
    (lambda: leaf(1, "-static-pie")[0], 125, "statically linked"),
    (lambda: leaf(1, "-Wl,--dynamic-linker=/lib/ld-musl-x86_64.so.1")[0], 125, "musl"),
    (lambda: leaf(1, "-Wl,--dynamic-linker=/lib/gone.so")[0], 126, "/lib/gone.so"),
])
def test_a_program_that_cannot_be_profiled_is_named(make, status, words):
    assert words in sonde("run", "-o", "out.sonde", make(), status=status).stderr
    assert not Path("out.sonde").exists()


@pytest.mark.skipif(os.getuid() != 0, reason="giving a file away needs root")
def test_a_setuid_program_is_named():
    os.chown(shutil.copy("/bin/true", "setuid"), 65534, 65534)
    os.chmod("setuid", 0o4755)
    if os.statvfs(".").f_flag & os.ST_NOSUID or "NoNewPrivs:\t1" in Path("/proc/self/status").read_text():
        pytest.skip("setuid has no effect here")
    assert "setuid" in sonde("run", "./setuid", status=125).stderr


@pytest.mark.parametrize("first_line", [b"#!/bin/sh\n", b"#! /usr/bin/env sh\n", b""])
def test_a_script_runs(first_line):
    path = script("job", first_line + b'echo "$0 $1"\n')
    assert sonde("run", "-q", path, "--force").stdout == "./job --force\n"


def test_a_program_linked_to_address_sanitizer_starts():
    record_unharmed(*leaf(1, "-fsanitize=address"), env={"ASAN_OPTIONS": "detect_leaks=0"})


def test_the_users_own_preload_is_kept():
    if "asan" in run("ldd", SONDE).stdout:
        pytest.skip("a sanitized sonde takes no preload")
    output = sonde("run", "-q", "sh", "-c", "echo $LD_PRELOAD", env={"LD_PRELOAD": "libm.so.6"}).stdout
    assert re.fullmatch(r".*libsonde\.so[.0-9]*:libm\.so\.6\n", output)


def test_provenance():
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org"]
    run(*git, "init")
    Path("tracked").write_text("one")
    run(*git, "add", "tracked")
    run(*git, "commit", "-m", "First")
    for dirty in (0, 1):
        # The program waits for git's answer, which a loaded machine may be slow to give.
        with started(SONDE, "run", "-q", "-i", "20ms", "--cpu", "100", "-o", f"{dirty}.sonde",
                     "cat", "-", 'a "b"') as job:
            wait_until(lambda: checkpoints(f"{dirty}.sonde") and rows(
                f"{dirty}.sonde", "SELECT 1 FROM provenance WHERE key = 'git_dirty'"))
            job.communicate()
        facts = dict(rows(f"{dirty}.sonde", "SELECT key, value FROM provenance"))
        assert facts["git_commit"] == run("git", "rev-parse", "HEAD").stdout.strip()
        assert facts["git_dirty"] == dirty
        Path("tracked").write_text("two")
    assert json.loads(facts["command"]) == ["cat", "-", 'a "b"']
    assert (facts["setting.cpu"], facts["setting.heap"], facts["host"]) == (100, "exact", os.uname().nodename)
    assert value("1.sonde", "SELECT length(build_id) FROM module WHERE is_executable") == 40


def test_what_is_off_is_unknown_and_not_zero():
    assert rows(record(*leaf(), options=["--heap", "OFF"]), "SELECT allocs, cpu_hz FROM process") == [(None, 250)]
    assert rows(record(*leaf(), options=["--cpu", "off"]), "SELECT allocs, cpu_hz FROM process") == [(1, None)]
    sampled = record(*leaf(), options=["--heap", "sampled:1 MiB"])
    assert rows(sampled, "SELECT allocs, allocated, heap_interval FROM process") == [(1, 1234, 1 << 20)]


def test_pin():
    cpu = max(os.sched_getaffinity(0))
    status = sonde("run", "-q", "--pin", cpu, "cat", "/proc/self/status").stdout
    assert f"Cpus_allowed_list:\t{cpu}\n" in status


def test_append_continues_on_one_time_axis():
    for size in (1000, 200):
        sonde("run", "-q", "--append", "-o", "all.sonde", *leaf(size))
    assert_consistent("all.sonde")
    assert [charged("all.sonde", "allocated", "hold", process) for process in (1, 2)] == [1000, 200]
    (_, first_end), (second_start, _) = rows("all.sonde", "SELECT started, ended FROM run")
    assert first_end < second_start
    assert value("all.sonde", "SELECT count(*) FROM function WHERE name = 'hold'") == 1
    assert value("all.sonde", "SELECT count(*) FROM module WHERE is_executable") == 1


def test_a_recording_in_progress_is_readable_and_takes_no_second_writer():
    with started(SONDE, "run", "-q", "-i", "20ms", "-o", "live.sonde", "cat") as job:
        wait_until(lambda: checkpoints("live.sonde") > 1)
        for option in ("--append", "--force"):
            assert "another recorder" in sonde("run", option, "-o", "live.sonde", "true", status=125).stderr
        assert job.communicate("hello") == ("hello", "")
    assert os.listdir() == ["live.sonde"]


def test_duration_closes_the_file_and_the_program_goes_on():
    with started(SONDE, "run", "-q", "-d", "300ms", "-i", "20ms", "-o", "short.sonde", "sh", "-c",
                 f"read line; {leaf()[0]} leaf 1; exit 4") as job:
        wait_until(lambda: checkpoints("short.sonde") and value("short.sonde", "SELECT ended FROM run"))
        assert job.poll() is None
        job.communicate("go\n")
    assert job.returncode == 4
    assert rows("short.sonde", "SELECT ending FROM process") == [("detached",)]


def test_many_distinct_stacks_are_exact():
    path = record(build("run_paths.c"), 15, options=["--cpu", "off"])
    totals = rows(path, "SELECT count(DISTINCT stack), sum(allocs), sum(peak) FROM change")
    assert totals == [(1 << 15, 1 << 15, 8 << 15)]
    assert not rows(path, "SELECT id FROM stack_run GROUP BY parent, coalesce(nullif(substr(callers, -1), ''),"
                          " char(location)) HAVING count(*) > 1")


@pytest.mark.parametrize("finale, peak_function, peak", [(1, "pass_on", 8 << 20), (16, "finale", 16 << 20)])
def test_the_pages_of_ended_threads_are_recycled_and_the_peak_stays_right(finale, peak_function, peak):
    rounds, path = 12, "threads.sonde"
    with started(SONDE, "run", "-q", "-i", "10ms", "-o", path, build("run_threads.c"), finale) as job:
        for _ in range(rounds):
            print(file=job.stdin, flush=True)
            job.stdout.readline()
            seen = checkpoints(path)
            wait_until(lambda: checkpoints(path) > seen + 1)
        job.communicate()
    assert_consistent(path)
    assert charged(path, "allocs", "pass_on") == charged(path, "frees", "pass_on") == rounds * 100
    assert charged(path, "allocated - freed", "keep_one") == rounds * 777
    assert charged(path, "peak", peak_function) == peak
    assert charged(path, "peak", "pass_on") + charged(path, "peak", "finale") == peak
    assert value(path, "SELECT count(*) FROM thread WHERE ended IS NOT NULL") == rounds * 101 + 1
    assert value(path, "SELECT own_memory FROM process") < rounds * 100 * 4096, "a thread takes three pages"


def test_a_full_disk_leaves_the_program_running_and_the_file_readable():
    with started(SONDE, "run", "-q", "-i", "10ms", "-o", "full.sonde", "sh", "-c",
                 f"read line; {build('run_paths.c')} 14; read line; echo alive") as job:
        wait_until(lambda: checkpoints("full.sonde") > 1)
        resource.prlimit(job.pid, resource.RLIMIT_FSIZE, (300_000, 300_000))
        print(file=job.stdin, flush=True)
        assert "cannot write" in job.stderr.readline()
        assert job.communicate("\n")[0] == "alive\n"
    assert job.returncode == 125
    assert checkpoints("full.sonde") > 1
    assert_consistent("full.sonde")


def test_few_descriptors_are_enough():
    path = record("sh", "-c", f"for i in $(seq 40); do (sleep 0.2; exec {leaf()[0]} leaf 10) & done; wait",
                  preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32)))
    assert charged(path, "allocated", "hold") == 400
    assert not notices(path)


def test_a_static_program_can_have_its_cpu_sampled_from_outside():
    result = sonde("run", "-q", "--heap", "off", "-o", "out.sonde", build("run_endings.c", "-static"), "return",
                   status=None)
    if result.returncode == 125:
        assert "perf events" in result.stderr
        return
    assert rows("out.sonde", "SELECT name, origin, ending, status FROM process") == [
        ("run_endings", "launch", "exit", 5)]
    assert charged("out.sonde", "cpu", "spin") > 0


def test_sonde_runs_from_a_folder_with_a_space():
    shutil.copytree(LIBRARY.parent, "my tools/lib", symlinks=True)
    os.mkdir("my tools/bin")
    run(shutil.copy(SONDE, "my tools/bin"), "run", "-q", "-o", "out.sonde", "sh", "-c", f"{leaf()[0]} leaf 10")
    assert charged("out.sonde", "allocated", "hold") == 10


def test_a_recording_of_nothing_says_so_when_it_is_read():
    path = record("true", options=["--only", "no-such-program"], status=125)
    assert "nothing was recorded: no executable matched --only" in sonde("report", path).stdout
