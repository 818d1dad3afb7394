"""A descendant is recorded, even in a sandbox, or the kernel's accounts of children show that it is missing."""

import shutil
from pathlib import Path

import pytest
from harness import BUILD, SONDE, build, record, run, sonde, sonde_json, started
from recording_tables import notices, rows

pytestmark = pytest.mark.sanitized


def program(*flags):
    return build("run_hidden_child.c", *flags)


def sandbox(*options):
    command = ["bwrap", "--dev-bind", "/", "/", "--unshare-all", *options]
    if not shutil.which("bwrap") or run(*command, "true", status=None).returncode:
        pytest.skip("namespaces are not allowed here")
    return command


def assert_no_verdict(recording):
    assert rows(recording, "SELECT severity FROM notice WHERE kind = 'unrecorded-process'") == [("warning",)]
    checked = sonde("check", recording, "peak <= 1GiB", "leaked <= 1GiB", status=None)
    assert checked.returncode and "PASS" not in checked.stdout


@pytest.mark.parametrize("inner", [[], ["unshare", "--map-root-user", "--pid", "--fork"]], ids=["one", "nested"])
def test_a_program_with_its_own_pid_and_network_namespaces_is_recorded(inner):
    recording = record(*sandbox(), *inner, program(), options=["--leaks"], status=23)
    assert "unrecorded-process" not in notices(recording)
    rules = ["leaked <= 10000", "leaked <= 9999"]
    checked = sonde("check", recording, "--process", "run_hidden_child", *rules, status=None)
    assert [line.split()[0] for line in checked.stdout.splitlines()[:2]] == ["PASS", "FAIL"]


def test_the_socket_for_sandboxes_is_removed():
    invitation = bytes.fromhex(sonde("run", "-q", "printenv", "SONDE_RECORDER").stdout)
    name = invitation[8:40].rstrip(b"\0").decode()
    assert name.startswith("sonde-") and not Path(f"/tmp/.{name}").exists()


def test_the_socket_of_a_killed_sonde_is_removed_by_a_later_one_and_that_of_a_living_one_is_not():
    script = """
        mkfifo /tmp/up
        "$0" run -q -o /tmp/living.sonde -- sh -c 'echo >/tmp/up; exec sleep 100' & read line </tmp/up
        "$0" run -q -o /tmp/killed.sonde -- sh -c 'kill -9 $PPID'
        ls -A /tmp | grep -c '^[.]sonde-'
        "$0" run -q -o /tmp/later.sonde -- true
        ls -A /tmp | grep -c '^[.]sonde-'
        kill $!"""
    own_tmp = sandbox("--tmpfs", "/tmp", "--ro-bind", BUILD, BUILD, "--proc", "/proc", "--chdir", "/")
    assert run(*own_tmp, "sh", "-c", script, SONDE).stdout.split() == ["4", "2"]


def test_a_sandbox_that_hides_the_socket_is_warned_of():
    command = [*sandbox("--tmpfs", "/tmp", "--chdir", "/"), "true"]
    assert_no_verdict(record(*command, options=["--leaks", "--leak-exit-code", 0]))


def test_a_static_program_in_a_sandbox_is_warned_of():
    assert_no_verdict(record(*sandbox(), "sh", "-c", f"{program('-static')}; true"))


@pytest.mark.parametrize("how", ["system", "popen", "orphan", "raw-wait"])
def test_a_child_without_the_environment_is_warned_of(how):
    recording = record(program(), how, options=["--leaks"])
    assert_no_verdict(recording)
    assert ("the kernel counts" in notices(recording)["unrecorded-process"]) == (how == "raw-wait")


def test_a_static_child_that_crashes_is_warned_of():
    assert_no_verdict(record("sh", "-c", f"ulimit -c 0; {program('-static')} crash; true"))


def test_a_static_child_that_outlives_the_recording_is_warned_of():
    script = f"{program('-static')} stay & until readlink /proc/$!/exe | grep -q hidden; do :; done"
    with started(SONDE, "run", "-q", "-o", "out.sonde", "--wait-children", "600ms", "sh", "-c", script) as job:
        assert job.wait() == 0
    assert_no_verdict("out.sonde")


def test_busy_children_that_exit_exec_or_are_killed_are_all_accounted_for():
    script = f"{program()} work; env {program()} work; timeout -s KILL 0.3 sh -c 'while :; do :; done'; absent; true"
    assert "unrecorded-process" not in notices(record("sh", "-c", script))


def test_a_program_that_leaves_by_a_raw_system_call_is_known_to_be_unscanned():
    result = sonde("run", "-q", "--leaks", "--strict", "-o", "out.sonde", program(), "raw-exit", status=3)
    assert "raw system call" in result.stderr
    assert not sonde_json("leaks", "out.sonde")["complete"]
    assert "PASS" not in sonde("check", "out.sonde", "leaked <= 0", status=None).stdout
