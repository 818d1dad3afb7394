"""sonde serve gives scrapers the truth about a live process, and only those who may ask."""

import base64
import json
import os
import re
import signal
import socket
import subprocess
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from attaching import SPIN, server
from consumers import pprof, pprof_stacks, pprof_total
from harness import LIBRARY, SONDE, folded, run, sonde, started, wait_until
from recording_tables import value
from runtime_checks import sampled
from serving import launched, serving

EXACT = ("--heap", "exact")
RARE_CHECKPOINTS = ("-i", "1h")
LONG_REQUEST = b"GET /debug/pprof/profile?seconds=3000 HTTP/1.1\r\nHost: localhost\r\n\r\n"


@pytest.fixture(autouse=True)
def keep_fetched_profiles_here(monkeypatch, tmp_path):
    monkeypatch.setenv("PPROF_TMPDIR", str(tmp_path))


def checkpoints(served):
    return value(served.path, "SELECT count(*) FROM checkpoint")


def profile_around(served, name, *commands):
    """A profile that begins before the commands, and that the program's end cuts short. Needs RARE_CHECKPOINTS."""
    served.get("/metrics")
    before = checkpoints(served)
    with ThreadPoolExecutor() as pool:
        future = pool.submit(served.profile, f"{name}?seconds=3000")
        try:
            wait_until(lambda: checkpoints(served) > before)
            served.do(*commands)
        finally:
            served.process.terminate()
        return future.result()


def test_go_tool_pprof_reads_the_heap_and_the_cpu_of_this_moment():
    with launched(*EXACT, *RARE_CHECKPOINTS) as served:
        served.do("keep_early", "keep_late", "free_early")
        assert pprof_total(f"{served.url}/debug/pprof/heap") == 30_000
        assert pprof_total(f"{served.url}/debug/pprof/allocs") == 130_000
        assert pprof_stacks(f"{served.url}/debug/pprof/heap", "-inuse_objects").leaf("main", "keep_late") == 1000
        with ThreadPoolExecutor() as pool:
            top = pool.submit(pprof, served.url, "-seconds=1", "-top")
            while not top.done():
                served.do("spin_late")
        assert re.search(r"flat%.*\n.* spin_late\n", top.result())


def test_a_hidden_function_is_left_out_of_what_is_served():
    with launched(*EXACT, *RARE_CHECKPOINTS, "--hide", "^keep_late$") as served:
        assert pprof_stacks(f"{served.url}/debug/pprof/heap", "-inuse_objects").total("keep_late") == 0
        served.do("keep_late")
        stacks = pprof_stacks(f"{served.url}/debug/pprof/heap", "-inuse_objects")
        assert stacks.total("keep_late") == 0 and stacks.leaf("main") >= 1000


def test_snapshots_are_cumulative_and_have_no_duration_or_labels():
    with launched(*EXACT) as served:
        served.do("keep_early")
        first = served.profile("allocs")
        served.do("free_early", "keep_early")
        second, heap = served.profile("allocs"), served.profile("heap?gc=1")
    assert first.types == ["alloc_objects", "alloc_space", "inuse_objects", "inuse_space"]
    assert (first.default_type, heap.default_type) == ("alloc_space", "inuse_space")
    assert [profile["alloc_space"].total() for profile in (first, second, heap)] == [100_000, 200_000, 200_000]
    assert (heap["inuse_space"].total(), heap.duration, heap.label_keys) == (100_000, 0, set())
    assert first.time < second.time


@pytest.mark.sanitized
def test_a_delta_is_the_end_less_the_start():
    with server(runtime=LIBRARY) as target, serving(target.pid, *EXACT, *RARE_CHECKPOINTS) as served:
        served.do = target.do
        target.do("poke", "keep_early", "lose")
        delta = profile_around(served, "heap", "free_early", "keep_late")
        served.finish()
        target.do("poke")
    assert (delta["inuse_space"].leaf("keep_early"), delta["inuse_space"].leaf("keep_late")) == (-100_000, 30_000)
    assert (delta["alloc_space"].total(), len(delta.samples)) == (30_000, 2)
    assert 0 < delta.duration < 3000e9


def test_a_cpu_profile_has_only_its_own_seconds_and_the_status_is_the_programs():
    with launched(*RARE_CHECKPOINTS) as served:
        served.do("spin_early")
        profile = profile_around(served, "profile", "spin_late")
        served.finish(128 + signal.SIGTERM)
    assert (profile.types, profile.period) == (["samples", "cpu"], 4_000_000)
    assert (profile["cpu"].total("spin_early"), profile["cpu"].total("spin_late")) == (0, sampled(SPIN))


def test_memory_of_a_process_that_has_gone_is_not_in_use():
    with launched(*EXACT) as served:
        served.do("keep_early", "exec_again", "keep_late")
        heap = served.profile("heap")
        assert (heap["alloc_space"].total(), heap["inuse_space"].total()) == (130_000, 30_000)
        assert (served.metric("sonde_processes"), served.metric("sonde_heap_live_bytes")) == (1, 30_000)


def test_processes_are_told_apart():
    with launched(*EXACT) as served:
        served.do("keep_early", "go_on_in_child", "keep_late")
        assert sorted(served.metrics("sonde_heap_allocated_bytes_total").values()) == [30_000, 100_000]
        assert served.profile(f"allocs?process={served.pid}")["alloc_space"].total() == 30_000
        assert served.get("/debug/pprof/heap?process=nothing").status == 404


def test_by_default_the_heap_is_sampled_and_the_recording_bounded():
    with launched() as served:
        served.do("litter")
        assert served.metric("sonde_heap_sample_interval_bytes") == served.profile("heap").period == 512 << 10
        assert served.metric("sonde_heap_allocated_bytes_total") == 8192 * 4096
    assert value(served.path, "SELECT value FROM provenance WHERE key = 'setting.max_size'") == 256 << 20


@pytest.mark.sanitized
def test_metrics_are_clean_for_promtool_whatever_the_name():
    with launched(*EXACT, name='odd "na\\me"\n\udcff') as served:
        served.do("keep_early")
        wait_until(lambda: served.do("poke") or served.metrics("sonde_allocator_statistic"))
        reply = served.get("/metrics")
        assert served.metrics("sonde_heap_live_blocks") == {
            f'pid="{served.pid}",process="odd \\"na\\\\me\\"\\n\ufffd"': 1000}
    assert reply.headers["Content-Type"].startswith("text/plain; version=0.0.4")
    checked = run("promtool", "check", "metrics", input=reply.body.decode())
    assert checked.stdout + checked.stderr == ""
    samples = dict(line.rsplit(" ", 1) for line in reply.body.decode().splitlines() if line[0] != "#")
    assert len(samples) == len(re.findall(r"^sonde", reply.body.decode(), re.M))

    def total(start):
        return sum(int(number) for name, number in samples.items() if name.startswith(start))
    assert total("sonde_memory_ledger_bytes") == total("sonde_memory_resident_bytes") > 0
    assert total("sonde_smaps_bytes") > 0 and samples['sonde_losses_total{kind="lost-heap-events"}'] == "0"


def test_prometheus_scrapes_with_a_token():
    Path("token").write_text("sesame\n")
    with launched(*EXACT, "--token-file", "token") as served:
        served.do("keep_early")
        # Prometheus 2.24 has only this older form of `authorization`, and does not say which port it took.
        job = {"job_name": "sonde", "bearer_token_file": "token",
               "static_configs": [{"targets": [f"127.0.0.1:{served.port}"]}]}
        Path("prometheus.yml").write_text(json.dumps({"global": {"scrape_interval": "1s"}, "scrape_configs": [job]}))
        with started("prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data",
                     "--web.listen-address=127.0.0.1:0", stderr=subprocess.DEVNULL) as prometheus:
            listening = re.compile(rf"(127.0.0.1:\d+) .*pid={prometheus.pid},")
            address = wait_until(lambda: listening.search(run("ss", "-ltnp").stdout))[1]
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            url = f"http://{address}/api/v1/query?query=sonde_heap_live_bytes"

            def query():
                with suppress(OSError), direct.open(url) as reply:
                    return json.load(reply)["data"]["result"]
            series, = wait_until(query)
    assert (series["metric"]["process"], series["value"][1]) == ("attach_server", "100000")


def test_the_report_is_of_this_moment():
    with launched(*EXACT, *RARE_CHECKPOINTS) as served:
        served.do("keep_late")
        page = served.get("/")
    assert (page.status, page.headers["Content-Type"]) == (200, "text/html; charset=utf-8")
    assert page.body.lower().startswith(b"<!doctype html>") and b"keep_late" in page.body


def test_a_process_without_the_runtime_has_cpu_and_memory_and_says_why_no_heap():
    with server(runtime=None) as target, serving(target.pid) as served:
        assert served.metric("sonde_memory_resident_bytes") > 0 and not served.metrics("sonde_heap_live_bytes")
        assert served.profile("profile?seconds=1").duration >= 1e9
        refusal = served.get("/debug/pprof/heap")
    assert refusal.status == 404 and b"not recorded" in refusal.body


@pytest.mark.sanitized
def test_bad_requests_are_explained_in_a_way_that_pprof_shows():
    expected = {"heap?seconds=0": 400, "allocs?seconds=1.5": 400, "heap?seconds=1&debug=1": 400, "goroutine": 404,
                "profile?seconds=99999999999999999999": 400, "wall": 404, "../../etc/passwd": 404}
    with launched() as served:
        replies = {name: served.get(f"/debug/pprof/{name}") for name in expected}
        assert (served.get("/metrics", "POST").status, served.get("/metrics", "HEAD")[::2]) == (405, (200, b""))
        assert b"/debug/pprof/allocs" in served.get("/debug/pprof/").body
    assert {name: reply.status for name, reply in replies.items()} == expected
    for reply in replies.values():
        assert reply.headers["X-Go-Pprof"] and reply.headers["Content-Type"].startswith("text/plain") and reply.body


def test_old_figures_are_not_served_once_the_recording_has_ended():
    with launched("-d", "200ms") as served:
        wait_until(lambda: served.get("/metrics").status == 503)
        assert (served.get("/debug/pprof/heap").status, served.get("/").status) == (503, 200)
        served.do("poke")


@pytest.mark.sanitized
def test_loopback_checks_the_host_header():
    local = ["localhost", "LOCALHOST:9", "127.0.0.1:6060", "[::1]:1"]
    foreign = ["sonde.example", "localhost.example:80", "127.0.0.1.example", "localhost:80@example", "[::1", ""]
    with launched() as served:
        statuses = [served.get("/debug/pprof/", Host=host).status for host in local + foreign]
    assert statuses == [200] * len(local) + [403] * len(foreign)


@pytest.mark.sanitized
def test_a_token_is_needed_once_it_is_set_and_the_program_never_sees_it():
    basic = "Basic " + base64.b64encode(b"anyone:sesame").decode()
    wrong = ["", "Bearer ", "Bearer sesam", "Bearer sesamesesame", "sesame", "Basic !", "Basic c2VzYW1l"]
    with launched(*EXACT, env={"SONDE_SERVE_TOKEN": "sesame"}) as served:
        assert served.get("/metrics").status == 401
        statuses = [served.get("/debug/pprof/", Authorization=text).status for text in ["bearer sesame", basic, *wrong]]
        assert statuses == [200, 200] + [401] * len(wrong)
        served.do("keep_late")
        assert pprof_total(f"http://sonde:sesame@127.0.0.1:{served.port}/debug/pprof/heap") == 30_000
        for pid in served.pid, served.process.pid:
            assert b"sesame" not in Path(f"/proc/{pid}/environ").read_bytes()
    assert b"sesame" not in served.path.read_bytes()


@pytest.mark.skipif(os.geteuid() != 0, reason="makes a network namespace")
def test_another_address_takes_any_host_but_only_with_the_token():
    ask = "curl -s --noproxy '*' -o /dev/null -w '%{http_code} ' -H 'Host: node' http://127.0.0.1:6060/metrics"
    script = f"{ask}; {ask} -H 'Authorization: Bearer sesame'"
    result = run("unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh", SONDE, "serve", "-q",
                 "--listen", ":6060", "--", "sh", "-c", script, env={"SONDE_SERVE_TOKEN": "sesame"})
    assert result.stdout == "401 200 "


@pytest.mark.sanitized
def test_idle_slow_oversized_and_many_requests_stop_neither_the_program_nor_a_scrape():
    with launched(*EXACT) as served, ExitStack() as open_connections:
        for i in range(100):
            open_connections.enter_context(served.connect(b"GET /metr" * (i % 2)))
        served.do("keep_early")
        assert served.metric("sonde_heap_live_bytes") == 100_000
        with served.connect() as oversized, suppress(ConnectionError):
            oversized.sendall(b"GET / HTTP/1.1\r\nHost: localhost\r\nX: " + b"x" * 100_000 + b"\r\n\r\n")
            assert oversized.recv(12) in (b"HTTP/1.1 431", b"")
        waiting = [open_connections.enter_context(served.connect(LONG_REQUEST)) for _ in range(20)]
        wait_until(lambda: served.get("/debug/pprof/").status == 503)
        served.do("keep_late")
        for connection in waiting:
            connection.close()
        wait_until(lambda: served.get("/debug/pprof/").status == 200)
    assert folded(served.path, "live").total() == 130_000


@pytest.mark.parametrize("arguments, status, message", [
    (["--listen", "0.0.0.0:0", "--", "touch", "ran"], 2, "needs a token"),
    (["--listen", ":0", "--", "touch", "ran"], 2, "needs a token"),
    (["--listen", "[::]:0", "--", "touch", "ran"], 2, "needs a token"),
    (["--listen", "70000", "--", "touch", "ran"], 2, "not an address"),
    (["--token-file", "/dev/null", "--", "touch", "ran"], 2, "must hold the token"),
    (["--all", "--", "touch", "ran"], 2, "already running"),
    (["1", "--", "touch", "ran"], 2, "before --"),
    (["--", "./missing"], 127, "missing"),
    (["no-such-process", "--timeout", "1"], 2, "sonde serve -- PROGRAM"),
    (["no-such-process"], 4, "sonde serve -- no-such-process"),
])
def test_a_refusal_runs_nothing_and_leaves_nothing(arguments, status, message):
    assert message in sonde("serve", "--listen", "0", *arguments, status=status).stderr
    assert not os.listdir()


def test_a_port_that_is_taken_is_found_before_the_program_starts():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = sonde("serve", "--listen", taken.getsockname()[1], "--", "touch", "ran", status=125)
    assert "in use" in result.stderr and not os.listdir()


def test_the_program_inherits_no_socket_and_its_own_signal_settings():
    script = "ls /proc/self/fd; exec grep -E 'SigIgn|SigBlk' /proc/self/status"
    ignoring = ["sh", "-c", "trap '' PIPE; exec \"$@\"", "sh"]
    served = run(*ignoring, SONDE, "serve", "-q", "--listen", "0", "--cpu", "off", "--", "sh", "-c", script)
    assert served.stdout == run(*ignoring, "sh", "-c", script).stdout
