"""The SONDE_* variables, and the detached recorder."""

import os
import signal
from pathlib import Path

import pytest

from harness import LIBRARY, PYTHON, SONDE, WORKLOADS, build, folded, run, sonde, sonde_json, started, wait_until
from library_programs import linked, play

SWITCHES = "library_switches.c"
PRELOAD = {"LD_PRELOAD": LIBRARY}


def switches(**variables):
    done = play(SWITCHES, "print_switches", env=variables)
    return tuple(map(int, done.stdout.split()[:3])), done.stderr


def states():
    return [row["state"] for row in sonde_json("list")["rows"]]


def churned(recording):
    profile = folded(recording, "allocs")
    return profile.leaf("leaf_a") + profile.leaf("leaf_b")


@pytest.mark.parametrize("name, value, expected", [
    ("SONDE_CPU", "99", (99, 0, 0)), ("SONDE_CPU", " 1,000\r", (1000, 0, 0)), ("SONDE_CPU", "1.5K", (1500, 0, 0)),
    ("SONDE_CPU", "Off", (0, 0, 0)), ("SONDE_CPU", "", (0, 0, 0)), ("SONDE_HEAP", "EXACT", (0, 1, 0)),
    ("SONDE_HEAP", "sampled", (0, 512 << 10, 0)), ("SONDE_HEAP", "sampled:10kB", (0, 10000, 0)),
    ("SONDE_HEAP", "Sampled:1.5 MiB", (0, 3 << 19, 0)), ("SONDE_LEAKS", "1", (0, 1, 1)),
    ("SONDE_LEAKS", "no", (0, 0, 0)), ("SONDE_TRACE", "off", (0, 0, 0)),
])
def test_values_are_those_of_the_flags(name, value, expected):
    assert switches(**{name: value}) == (expected, "")


@pytest.mark.parametrize("name, value", [
    ("SONDE_CPU", "fast"), ("SONDE_CPU", "-1"), ("SONDE_CPU", "10001"), ("SONDE_CPU", "9" * 400), ("SONDE_CPU", "1 2"),
    ("SONDE_CPU", "1,5"), ("SONDE_HEAP", "sampled:"), ("SONDE_HEAP", "sampled:2TiB"), ("SONDE_HEAP", "\x1b[2J\nx"),
    ("SONDE_LEAKS", "maybe"), ("SONDE_TRACE", "all"), ("SONDE_TRACE", "on"), ("SONDE_OUTPUT", "no/such/folder"),
    ("SONDE_CONTROL", "threads"),
])
def test_a_bad_value_is_reported_once_and_the_program_runs_on(name, value):
    done = run("sh", "-c", '"$0" print_switches; "$0" print_switches', linked(SWITCHES), env={**PRELOAD, name: value})
    assert done.stdout == "0 0 0\ndone\n" * 2
    assert done.stderr.startswith(f"sonde: ignoring {name}") and done.stderr.count("sonde:") == 1
    assert "\x1b" not in done.stderr


def test_a_scan_is_refused_beside_a_sampled_heap():
    values, complaint = switches(SONDE_LEAKS="on", SONDE_HEAP="sampled:64")
    assert values == (0, 64, 0) and "SONDE_HEAP=exact" in complaint


def test_a_complaint_to_a_closed_pipe_does_not_kill():
    reader, writer = os.pipe()
    os.close(reader)
    run("true", env={**PRELOAD, "SONDE_CPU": "x"}, stderr=writer)
    os.close(writer)


def test_a_launcher_outranks_the_variables():
    assert play(SWITCHES, "print_switches", home="run", env={"SONDE_CPU": "x", "SONDE_OUTPUT": "other"}).stderr == ""
    assert os.listdir() == ["home.sonde"]


@pytest.mark.sanitized
def test_the_recording_is_finished_when_the_program_has_exited():
    variables = {"SONDE_OUTPUT": "%n.sonde", "SONDE_HEAP": "exact", "SONDE_COMMAND": SONDE}
    run(build(WORKLOADS / "churn.c"), 1000, env={**PRELOAD, **variables})
    assert os.listdir() == ["churn.sonde"] and states() == ["complete"] and churned("churn.sonde") == 1000
    assert sonde("export", "-m", "cpu", status=None).returncode != 0


def test_an_output_alone_samples_the_cpu_and_the_heap():
    assert switches(SONDE_OUTPUT="a.sonde") == ((250, 512 << 10, 0), "")


def test_descendants_join_the_one_recording_even_after_the_first_has_gone():
    script = '"$0" 100; { read go; "$0" 20; } <&3 >/dev/null 2>&1 & exit 7'
    reader, writer = os.pipe()
    variables = {**PRELOAD, "SONDE_OUTPUT": "tree.sonde", "SONDE_HEAP": "exact"}
    with started("bash", "-c", f"exec 3<&{reader}; {script}", build(WORKLOADS / "churn.c"), env=variables,
                 pass_fds=[reader]) as shell:
        assert shell.communicate()[1] == "" and shell.returncode == 7
        assert churned("tree.sonde") == 100
        os.close(writer)
        wait_until(lambda: states() == ["complete"])
    os.close(reader)
    assert churned("tree.sonde") == 120


def test_a_killed_program_leaves_a_finished_recording():
    code = "import os; block = bytearray(10 << 20); os.kill(os.getpid(), 9)"
    run(PYTHON, "-c", code, env={**PRELOAD, "SONDE_OUTPUT": "a.sonde", "SONDE_HEAP": "exact"}, status=-signal.SIGKILL)
    wait_until(lambda: states() == ["complete"])
    assert folded("a.sonde", "live").total() > 10 << 20


def test_an_existing_file_is_kept_unless_the_options_say_otherwise():
    Path("a.sonde").write_text("mine")
    assert "SONDE_OPTIONS" in switches(SONDE_OUTPUT="a.sonde")[1] and Path("a.sonde").read_text() == "mine"
    assert "--farce" in switches(SONDE_OUTPUT="a.sonde", SONDE_OPTIONS="--farce")[1]
    assert switches(SONDE_OUTPUT="a.sonde", SONDE_OPTIONS=" --force  --cpu 50") == ((50, 512 << 10, 0), "")
    assert states() == ["complete"]


def test_a_missing_command_is_named():
    values, complaint = switches(SONDE_OUTPUT="a.sonde", SONDE_CPU="10", SONDE_COMMAND="/no/sonde")
    assert values == (10, 0, 0) and "SONDE_COMMAND" in complaint


def test_calls_are_traced_into_the_output():
    program = build(WORKLOADS / "calls.c", "-finstrument-functions")
    run(program, 1000, env={**PRELOAD, "SONDE_OUTPUT": "a.sonde", "SONDE_TRACE": "1"})
    assert folded("a.sonde", "calls").total() > 1000


def test_the_recorder_is_no_child_of_a_program_that_adopts_orphans():
    become_subreaper = "import ctypes, os, sys; ctypes.CDLL(None).prctl(36, 1); os.execvp('env', sys.argv[1:])"
    run(PYTHON, "-c", become_subreaper, "env", "SONDE_OUTPUT=a.sonde", "SONDE_CPU=off", linked(SWITCHES), "unseen")
    assert states() == ["complete"]


def test_only_matches_the_name_that_was_executed():
    Path("alias").symlink_to(build(WORKLOADS / "churn.c"))
    sonde("run", "-q", "-o", "a.sonde", "--only", "alias", "--", "sh", "-c", "./alias 10")
    assert churned("a.sonde") == 10
