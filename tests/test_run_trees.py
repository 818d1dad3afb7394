"""Process trees: who is recorded, under which parent, and who may talk to the recorder."""

import json
import os

import pytest

from harness import PYTHON, SONDE, build, record, run, sonde, started
from recording_tables import assert_consistent, charged, notices, rows, value

pytestmark = pytest.mark.sanitized


def images(path):
    """For each: its origin, its parent, how it ended, and the bytes that it holds."""
    return [(*rest, charged(path, "allocated - freed", "hold", image))
            for image, *rest in rows(path, "SELECT id, origin, parent, ending, status FROM process")]


def test_every_way_to_start_a_process_is_followed():
    program = build("run_tree.c")
    path = record(program, "family")
    assert images(path) == [
        ("launch", None, "exec", None, 1000),
        ("fork", 1, "exit", 2, 2000),
        ("fork", 1, "signal", 9, 3000),
        ("exec", 1, "exit", 0, 4000),
        ("exec", 1, "exit", 0, 5000),
        ("exec", 1, "exit", 0, 6000),
    ]
    assert json.loads(value(path, "SELECT argv FROM process WHERE id = 5")) == [str(program), "leaf", "5000"]
    assert value(path, "SELECT count(DISTINCT pid) FROM process") == 5
    assert not notices(path)
    assert_consistent(path)


def test_no_follow():
    path = record(build("run_tree.c"), "family", options=["--no-follow"])
    assert images(path) == [("launch", None, "exec", None, 1000)]
    assert not notices(path)


def test_only():
    command = ["sh", "-c", f"/bin/true; {build('run_tree.c')} leaf 10; ls"]
    path = record(*command, options=["--only", "run_*", "--only", "ls"])
    assert rows(path, "SELECT name FROM process") == [("run_tree",), ("ls",)]
    assert not notices(path)
    assert "--only" in sonde("run", "--only", "absent", *command, status=125).stderr


def test_a_daemon_is_followed_to_its_end():
    path = record(build("run_tree.c"), "daemon", options=["--wait-children", "forever"])
    assert [image[-1] for image in images(path)] == [0, 0, 7000]
    assert not notices(path)


def test_descendants_that_outlive_the_wait_are_noted_and_left_running():
    with started(SONDE, "run", "-q", "-o", "out.sonde", "--wait-children", "100ms", "sh", "-c",
                 "exec 3<&0; cat <&3 & exit 3") as job:
        assert job.wait() == 3
        assert job.communicate("alive")[0] == "alive"
    assert "children-left-running" in notices("out.sonde")
    assert ("detached",) in rows("out.sonde", "SELECT ending FROM process")


def test_the_children_of_the_shell_that_became_sonde_are_not_waited_for():
    run("sh", "-c", f"sleep 1000 >/dev/null 2>&1 & exec {SONDE} run -q -o out.sonde --wait-children forever true")
    assert not notices("out.sonde")


@pytest.mark.parametrize("script", ["{} leaf 1; true", "exec {} leaf 1"])
def test_a_static_descendant_is_noted_as_unrecorded(script):
    path = record("sh", "-c", script.format(build("run_tree.c", "-static")))
    assert rows(path, "SELECT kind, severity, count FROM notice") == [("unrecorded-process", "warning", 1)]


def test_hundreds_of_short_commands():
    path = record("sh", "-c", f"for i in $(seq 300); do {build('run_tree.c')} leaf $i; done")
    assert charged(path, "allocated", "hold") == 300 * 301 // 2
    assert value(path, "SELECT count(*) FROM process WHERE name = 'run_tree' AND ending = 'exit' AND parent = 1") == 300
    assert value(path, "SELECT count(*) FROM module WHERE path LIKE '%/run_tree'") == 1


def test_as_process_one_it_reaps_orphans():
    namespace = ["unshare", "--map-root-user", "--pid", "--fork", "--mount-proc"]
    if run(*namespace, "true", status=None).returncode:
        pytest.skip("namespaces are not allowed here")
    script = "orphan=$(sh -c 'true & echo $!'); while [ -e /proc/$orphan ]; do sleep 0.01; done; echo $PPID; exit 6"
    assert run(*namespace, SONDE, "run", "-q", "-o", "init.sonde", "sh", "-c", script, status=6).stdout == "1\n"
    assert not rows("init.sonde", "SELECT id FROM process WHERE ending = 'unknown'")


# Speaks to the recorder that launched it: with no token, with an unsealed chunk, and not at all.
IMPOSTOR = """
import os, socket, struct
invitation = bytes.fromhex(os.environ["SONDE_RECORDER"])
version, name, token = struct.unpack_from("I4x32s16s", invitation)
def call():
    caller = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    caller.connect(b"\\0" + name.rstrip(b"\\0"))
    return caller
def offer(token):
    chunk = os.memfd_create("chunk")
    os.write(chunk, b"sondregn" + struct.pack("I", version))
    os.ftruncate(chunk, 64 * 4096)
    caller = call()
    socket.send_fds(caller, [struct.pack("II16sQiI", version, 0, token, 1, -1, 64)], [chunk])
    caller.recv(1)
silent = [call() for _ in range(200)]
offer(bytes(16))
offer(token)
os.system("true")
"""


def test_the_recorder_takes_only_sealed_chunks_with_its_token():
    path = record(PYTHON, "-S", "-c", IMPOSTOR)
    assert rows(path, "SELECT executable FROM process") == [(os.path.realpath(name),) for name in (PYTHON, "/bin/sh")]
    assert rows(path, "SELECT kind, count FROM notice") == [("unrecorded-process", 1)]
