"""--push gives Pyroscope every interval exactly once, and an outage costs the recording nothing."""

import base64
import os
import socket
from pathlib import Path

import pytest

from attaching import attached, server
from harness import LIBRARY, build, folded, record, sonde, wait_until
from pyroscope import Pyroscope
from recording_tables import value
from serving import launched, serving

OFTEN = ("--heap", "exact", "--push-interval", "100ms")


@pytest.fixture
def pyroscope():
    with Pyroscope() as stand_in:
        yield stand_in
    assert not stand_in.faults


def assert_pushed_once(pyroscope, path):
    for sample_type, metric in ("cpu", "cpu"), ("alloc_space", "allocated"), ("alloc_objects", "allocs"):
        assert pyroscope.sum(sample_type) == folded(path, metric)
        profiles = pyroscope.profiles(sample_type)
        assert [one.time + one.duration for one in profiles[:-1]] == [one.time for one in profiles[1:]]


def wait_for_live(pyroscope, size):
    wait_until(lambda: size in [profile["inuse_space"].total() for profile in pyroscope.profiles("inuse_space")[-1:]])


@pytest.mark.sanitized
def test_intervals_add_up_to_the_recording_and_live_memory_is_a_snapshot(pyroscope):
    with launched(*OFTEN, "--push", pyroscope.url) as served:
        served.do("keep_early", "spin_early")
        wait_for_live(pyroscope, 100_000)
        served.do("free_early", "keep_late")
        wait_for_live(pyroscope, 30_000)
        assert served.metrics("sonde_pushes_total")['result="accepted"'] > 0
        assert served.finish() == ""
    assert_pushed_once(pyroscope, served.path)
    assert pyroscope.sum("alloc_space").total() == 130_000
    assert pyroscope.pushes[0][:2] == ("attach_server", {"host": os.uname().nodename})


def test_thinning_never_makes_a_total_fall_or_a_push_repeat(pyroscope):
    options = ["--heap", "exact", "-i", "2ms", "--max-size", "500kB", "--push", pyroscope.url]
    with serving(*options, "--", build("run_service.c")) as served:
        totals = []

        def is_thinned_often():
            totals.append(served.profile("allocs")["alloc_objects"].total())
            return value(served.path, "SELECT max(id) > 3 * count(*) FROM checkpoint")
        wait_until(is_thinned_often)
        served.finish()
    assert totals == sorted(totals)
    pushed, recorded = pyroscope.sum("alloc_objects"), folded(served.path, "allocs")
    # A pusher that falls behind the thinning may lose a part, but never repeats one.
    assert pushed.total() > 0 and all(count <= recorded[stack] for stack, count in pushed.items())
    assert os.listdir() == [served.path.name] and served.path.stat().st_size <= 500_000


def test_attach_pushes_too_and_waiting_is_a_kind_of_its_own(pyroscope):
    with server(runtime=LIBRARY) as target:
        with attached(target.pid, *OFTEN, "--wall", "50", "--push", pyroscope.url + "/ingest/") as attach:
            target.do("poke", "keep_late", "spin_late")
    assert_pushed_once(pyroscope, attach.path)
    assert pyroscope.sum("wall").total() == folded(attach.path, "wall").total() > 0


def test_append_pushes_only_its_own_run(pyroscope):
    command = ["-q", "-o", "both.sonde", "--append", "--", build("attach_server.c")]
    sonde("run", *command, input="keep_early\n")
    sonde("run", "--push", pyroscope.url, *command, input="keep_late\n")
    assert pyroscope.sum("alloc_space").total() == 30_000


@pytest.mark.parametrize("status", [503, 429, 422])
def test_an_outage_is_made_up_for(pyroscope, status):
    pyroscope.status = status
    with launched(*OFTEN, "--push", pyroscope.url) as served:
        served.do("keep_early", "spin_early")
        assert f"answered {status}" in served.process.stderr.readline()
        pyroscope.status = 200
        wait_for_live(pyroscope, 100_000)
        assert served.finish() == ""
    assert_pushed_once(pyroscope, served.path)


def test_one_unprocessable_kind_of_profile_holds_up_no_other(pyroscope):
    pyroscope.unprocessable = "cpu"
    with launched(*OFTEN, "--push", pyroscope.url) as served:
        served.do("keep_early", "spin_early")
        assert "tried again" in served.process.stderr.readline()
        assert "refused a profile" in served.process.stderr.readline()
        served.finish()
    assert pyroscope.sum("alloc_space") == folded(served.path, "allocated")


@pytest.mark.parametrize("status, requests, message", [
    (500, 3, "gave up"), (422, 6, "gave up"), (401, 2, "refused"), (307, 2, "refused")])
def test_retries_are_bounded_and_the_status_and_recording_stay(pyroscope, status, requests, message):
    pyroscope.status = status
    result = sonde("run", "-q", "-o", "kept.sonde", "--push", pyroscope.url, "--push-interval", "10m", "--",
                   "sh", "-c", "exit 7", status=7)
    assert (pyroscope.requests, result.stderr.count(message)) == (requests, 1)
    assert folded("kept.sonde", "allocs").total() > 0


def test_a_closed_port_loses_nothing():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with launched(*OFTEN, "--push", f"http://127.0.0.1:{closed.getsockname()[1]}") as served:
            served.do("keep_early")
            assert "gave up" in served.finish()
    assert folded(served.path, "live").total() == 100_000


def test_a_server_that_never_answers_holds_up_neither_program_nor_scrapes_nor_the_end(pyroscope):
    pyroscope.is_answering.clear()
    pyroscope.status = 500
    with launched(*OFTEN, "--push", pyroscope.url) as served:
        wait_until(lambda: pyroscope.requests)
        served.do("keep_early")
        assert served.metric("sonde_heap_live_bytes") == 100_000
        assert "gave up" in served.finish()


@pytest.mark.parametrize("arguments, most", [([], 16000), (["deep"], 15999)], ids=["samples", "bytes"])
def test_a_large_profile_is_cut_to_the_limits_with_exact_totals(pyroscope, arguments, most):
    record(build("fleet_many_stacks.c"), *arguments, options=["--cpu", "off", "--push", pyroscope.url])
    stacks = pyroscope.sum("alloc_objects")
    assert stacks.total() == 2**14 and stacks.total("[other]") > 0
    assert most // 4 < max(len(push.profile.samples) for push in pyroscope.pushes) <= most


@pytest.mark.sanitized
def test_credentials_reach_the_server_and_nothing_else(pyroscope):
    env = {"SONDE_PUSH_USER": "user-4711", "SONDE_PUSH_PASSWORD": "open sesame", "SONDE_PUSH_TENANT": "team-a",
           "SONDE_PUSH_LABELS": "zone=a, host = web 1&ü%"}
    result = sonde("run", "-o", "kept.sonde", "--push", pyroscope.url, "--push-label", "zone=b", "--push-service",
                   "shop/api", "--", "env", env=env)
    push = pyroscope.pushes[0]
    assert (push.service, push.labels) == ("shop/api", {"zone": "b", "host": "web 1&ü%"})
    assert push.headers["X-Scope-OrgID"] == "team-a"
    assert push.headers["Authorization"] == "Basic " + base64.b64encode(b"user-4711:open sesame").decode()
    seen = result.stdout + result.stderr + Path("kept.sonde").read_text("latin-1")
    assert "sesame" not in seen and "user-4711" not in seen


@pytest.mark.sanitized
def test_a_file_as_people_write_it_overrides_the_environment(pyroscope):
    Path("push.env").write_bytes('\ufeff# ours\r\n\r\nexport SONDE_PUSH_TOKEN = "a#b="\r\nsonde_push_tenant=b'.encode())
    record("true", options=["--push", pyroscope.url, "--push-config", "push.env"], env={"SONDE_PUSH_TENANT": "a"})
    headers = pyroscope.pushes[0].headers
    assert (headers["Authorization"], headers["X-Scope-OrgID"]) == ("Bearer a#b=", "b")


@pytest.mark.parametrize("options, env, message", [
    (["--push", "http://me:sesame@{}"], {}, "must not hold credentials"),
    (["--push", "{}"], {}, "http://localhost:4040"),
    (["--push-label", "a=b"], {}, "needs --push"),
    (["--push", "http://{}", "--push-label", "a-b=c"], {}, "'a-b' is not valid"),
    (["--push", "http://{}", "--push-interval", "1h"], {}, "to 10m"),
    (["--push", "http://{}", "--push-config", "stray"], {}, "stray:2"),
    (["--push", "http://{}"], {"SONDE_PUSH_TOKEN": "sesame\r\nX: y"}, "line break"),
    (["--push", "http://{}"], {"SONDE_PUSH_PASSWORD": "sesame"}, "together"),
])
def test_bad_settings_are_refused_without_showing_a_secret(pyroscope, options, env, message):
    Path("stray").write_text("\nsesame\n")
    options = [word.format(f"127.0.0.1:{pyroscope.server_port}") for word in options]
    stderr = sonde("run", *options, "--", "touch", "ran", env=env, status=2).stderr
    assert message in stderr and "sesame" not in stderr and os.listdir() == ["stray"]
