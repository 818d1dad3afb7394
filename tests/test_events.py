"""--event: page faults and other perf events, as an ordinary user."""

import os
import signal
from pathlib import Path

import pytest
from pytest import approx

from attaching import attached
from harness import SONDE, build, folded, record, run, sonde, sonde_json, started
from ordinary_user import DROP, ordinary_home
from runtime_checks import rows

MIB = 1 << 20
PAGE = 4096
PACE = 1000  # microseconds of pause after every 64 pages
FAULTS = ["--event", "page-faults"]
PARANOIA = int(Path("/proc/sys/kernel/perf_event_paranoid").read_text())
pytestmark = pytest.mark.sanitized


@pytest.fixture(scope="module")
def home():
    with ordinary_home() as home:
        if "refuses" in run(*home.sonde, "run", *FAULTS, "true", cwd=home.folder, status=None).stderr:
            pytest.skip("perf events are forbidden here")
        home.program = home.install(build("page_faults.c"))
        home.static = home.install(build("page_faults.c", "-static", name="static_faults"))
        yield home


def notices(recording):
    return dict(rows(recording, "SELECT kind, count FROM notice"))


def check_faults(recording, **mebibytes):
    """A busy machine may lose samples, but then it must say how many."""
    period = int(rows(recording, "SELECT value FROM provenance WHERE key = 'setting.page-faults'")[0][0])
    slack = period * (notices(recording).get("lost-event-samples", 0) + min(os.cpu_count(), 8)) + 4
    counts, sizes = folded(recording, "page-faults"), folded(recording, "faulted")
    for function, size in mebibytes.items():
        assert counts.total(function) == approx(size * MIB / PAGE, abs=slack)
        assert sizes.total(function) == counts.total(function) * PAGE
    return counts


@pytest.mark.parametrize("event", ["page-faults", "page-faults:1", "Page_Faults: 7"])
def test_threads_and_children_are_followed(home, event):
    recording, _ = home.record(home.program, "family", PACE, options=["--event", event])
    counts = check_faults(recording, in_main=8, in_thread=16, in_child=4)
    assert counts.total("main", "in_child") == counts.total("in_child")
    assert len(rows(recording, "SELECT 1 FROM thread")) == 3
    standing = sonde_json("report", recording)["metrics"]["faulted"]["standing"]
    if "lost-event-samples" not in notices(recording):
        assert ("exact" if event.endswith(":1") else "estimated") in str(standing)


@pytest.mark.parametrize("through", [[], ["sh", "-c", '"$@"; true', "sh"], ["env"]], ids=["itself", "child", "exec"])
def test_a_static_program_needs_no_runtime(home, through):
    recording, _ = home.record(*through, home.static, "family", PACE, options=FAULTS)
    check_faults(recording, in_main=8, in_thread=16, in_child=4)
    assert folded(recording, "faulted", "--process", "static_faults").total() == approx(28 * MIB, rel=0.1)


def test_no_follow_leaves_children_out(home):
    recording, _ = home.record(home.program, "family", PACE, options=[*FAULTS, "--no-follow"])
    assert check_faults(recording, in_thread=16).total("in_child") == 0


def test_attach_needs_no_runtime(home):
    with started(*DROP, home.program, "told", PACE) as process:
        process.stdout.readline()
        with attached(process.pid, *FAULTS, path=home.new_recording_path(), prefix=home.sonde) as attach:
            print(file=process.stdin, flush=True)
            process.stdout.readline()
    check_faults(attach.path, in_main=8, in_thread=16)
    assert "Faulted in" in attach.report and "page_faults.c" in attach.report
    assert "-m faulted shows" in attach.report


def test_huge_pages_count_at_their_size(home):
    recording, output = home.record(home.program, "huge", PACE, options=["--event", "page-faults:1"])
    if not int(output) or notices(recording).keys() & {"huge-pages", "lost-event-samples"}:
        pytest.skip("this system gave no huge pages, or cannot tell their size")
    assert folded(recording, "faulted").total("in_huge_pages") == approx(16 * MIB, abs=4 * PAGE)
    assert folded(recording, "page-faults").total("in_huge_pages") < 16 * MIB / PAGE - 500


def test_every_lost_sample_is_counted(home):
    options = ["--event", "page-faults:1", "--heap", "off", "--cpu", "off"]
    with started(SONDE, "run", "-q", "-o", "lost.sonde", *options, "--", home.static, "told") as recorder:
        recorder.stdout.readline()
        os.kill(recorder.pid, signal.SIGSTOP)
        print(file=recorder.stdin, flush=True)
        recorder.stdout.readline()
        os.kill(recorder.pid, signal.SIGCONT)
        recorder.communicate("\n", 60)
    lost = notices("lost.sonde")["lost-event-samples"]
    assert lost > 1000
    assert lost + folded("lost.sonde", "page-faults").total() == approx(24 * MIB / PAGE, abs=100)
    assert "at least" in sonde("report", "lost.sonde").stdout
    assert sonde("check", "lost.sonde", "faulted <= 1GiB", status=None).returncode != 0


@pytest.mark.parametrize("play, kind", [("short_threads", "unsampled-events"), ("populate", "unseen-faults")])
def test_what_the_samples_miss_is_told(home, play, kind):
    recording, _ = home.record(home.program, play, options=["--event", "page-faults:101", "--heap", "off"])
    if kind == "unsampled-events" and kind not in notices(recording):  # threads may pass their count on
        assert folded(recording, "page-faults").total() > 1500
        return
    assert kind in notices(recording)
    assert "partial" in str(sonde_json("report", recording)["metrics"]["faulted"]["standing"])


def test_context_switches_are_counted_without_permission(home):
    recording, _ = home.record(home.program, "naps", options=["--event", "context-switches", *FAULTS])
    switches = folded(recording, "context-switches")
    assert switches.total("naps" if PARANOIA < 2 else "[switch: waiting]") == approx(100, abs=30)
    assert ("switches-without-stacks" in notices(recording)) == (PARANOIA >= 2)


def test_context_switches_have_stacks_with_permission(home):
    recording = record(home.program, "naps", options=["--event", "context-switches"])
    if "switches-without-stacks" in notices(recording):
        pytest.skip("this user may not sample the kernel")
    assert 95 <= folded(recording, "context-switches").total("main", "naps") < 250


@pytest.mark.parametrize("event", ["cycles", "instructions", "cache-misses", "branch-misses"])
def test_a_hardware_event_is_sampled_or_refused_before_the_program_starts(home, event):
    result = sonde("run", "-o", "out.sonde", "--event", event, "--", "touch", "ran", status=None)
    if result.returncode == 0:
        assert event in sonde_json("report", "out.sonde")["metrics"]
    else:
        assert result.returncode == 125 and f"--event {event}" in result.stderr and "hardware" in result.stderr
        assert not os.listdir()


@pytest.mark.parametrize("event, words", [("page-fault", "Did you mean"), ("page-faults:0", "from 1"),
                                          ("page-faults:x", "period"), ("", "unknown event")])
def test_a_mistyped_event_is_explained(event, words):
    assert words in sonde("run", "--event", event, "true", status=2).stderr


def test_page_faults_are_the_remedy_for_an_unseen_heap(home):
    program = build("unseen_heap.c", "-DARENA")
    assert "--event page-faults" in sonde("report", record(program)).stdout
    assert "--event page-faults" not in sonde("report", record(program, options=FAULTS)).stdout
