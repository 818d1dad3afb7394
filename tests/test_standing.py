"""Every blind spot, crossed with every surface: none may show a bare zero, a clean verdict or a rule that passes."""

import csv
import gzip
import io
import json
import os
import re
import resource
import signal
from collections import namedtuple
from pathlib import Path

import pytest

from attaching import attached, server
from browser import Page
from harness import PYTHON, ROOT, SONDE, build, new_recording_path, record, sonde, sonde_json, started, wait_until
from runtime_checks import rows
from serving import serving
from synthetic import MS, Recording
from terminal import sonde_line, terminal

LEAKS = ("--leaks", "--leak-exit-code", 0)
UNPATCHED = (*LEAKS, "--no-patch")


def running(source, *arguments, flags=(), options=LEAKS, **run_options):
    return lambda: record(build(source, *flags), *arguments, options=options, status=None, **run_options)


def scenario(name, **options):
    return running("blind_spots.c", name, flags=["-ldl"], **options)


def shell(script, *sources, flags=()):
    return lambda: record("sh", "-c", script.format(*(build(source, *flags) for source in sources)), options=LEAKS)


def attach_without_runtime():
    with server(runtime=None) as process, attached(process.pid, "--heap", "exact") as attach:
        process.do("keep_late")
    return attach.path


def attach_late():
    with server() as process, attached(process.pid, "--heap", "exact") as attach:
        process.do("keep_late")
    return attach.path


def kill_the_recorder():
    path = new_recording_path()
    program = [build("blind_spots.c", "-ldl"), "nothing_hidden", "wait"]
    with started(SONDE, "run", "-q", "-i", "100ms", "-o", path, *program) as process:
        process.stdout.readline()
        wait_until(lambda: sonde("top", path, "-m", "allocs", status=None).returncode == 0)
        process.send_signal(signal.SIGKILL)
        process.wait()
    return path


def faults_in_the_kernel():
    options = ["--event", "page-faults:101", "--heap", "off"]
    if "refuses" in sonde("run", "-o", new_recording_path(), *options, "true", status=None).stderr:
        pytest.skip("perf events are forbidden here")
    return record(build("page_faults.c"), "populate", options=options)


def without_timers():
    resource.setrlimit(resource.RLIMIT_SIGPENDING, (0, 0))


# `cause` is the word in brackets in docs/reference/limits.md. `metric` is one that the blind spot
# leaves in that `kind`.
Spot = namedtuple("Spot", "cause metric kind make")
SPOTS = {
    "malloc in the executable": Spot("built-in-allocator", "peak", "unknown", running("heap_own_allocator.c")),
    "leaks of such a heap": Spot("built-in-allocator", "leaked", "unknown", running("heap_own_allocator.c")),
    "an arena": Spot("unseen-allocator", "peak", "partial", running("unseen_heap.c", flags=["-DARENA"])),
    "jemalloc by its own names": Spot("unseen-allocator", "leaked", "partial",
                                      running("unseen_heap.c", flags=["-DJEMALLOC", "-ljemalloc"], options=UNPATCHED)),
    "dlmopen": Spot("unseen-library", "live", "partial", scenario("second_libc")),
    "a jump out of the allocator": Spot("lost-heap-events", "allocs", "partial",
                                        running("heap_counts.c", "leave_allocator", "jump", flags=["-ldl"])),
    "a free by another name": Spot("missed-frees", "live", "partial",
                                   running("unseen_heap.c", 1000, 1000, flags=["-DSIZED_FREE", "-ljemalloc"],
                                           options=UNPATCHED)),
    "SIGKILL": Spot("unscanned-process", "leaked", "unknown", scenario("killed")),
    "a raw exit": Spot("unscanned-process", "leaked", "unknown", scenario("raw_exit")),
    "a killed child": Spot("unscanned-process", "leaked", "partial",
                           shell("{} killed; true", "blind_spots.c", flags=["-ldl"])),
    "retainers after a fork": Spot("unknown-owners", "retained", "partial",
                                   running("retained_shapes.c", "fork", options=["--retainers"])),
    "a raw clone": Spot("missed-cpu", "cpu", "partial", scenario("raw_thread")),
    "no timers": Spot("unsampled-threads", "cpu", "partial",
                      running("signals.c", "unequal_threads", 20, 20, preexec_fn=without_timers)),
    "a cleared environment": Spot("unrecorded-process", "allocs", "partial", shell("env -i ls /; true")),
    "a shell without the variables": Spot("unrecorded-process", "peak", "partial", scenario("shell_after_clearenv")),
    "a static child": Spot("unrecorded-process", "leaked", "partial",
                           shell("{} leaf 1; true", "run_tree.c", flags=["-static"])),
    "a static program": Spot("not-recorded", "peak", "unknown",
                             running("no_runtime.c", "none", flags=["-static"], options=["--heap", "off"])),
    "an attach without the runtime": Spot("no-runtime", "live", "unknown", attach_without_runtime),
    "a lock that readers hold": Spot("unknown-holders", "blocking", "partial",
                                     running("locks.c", "holders", "behind_readers", 1, options=["--wall", 200])),
    "a late attach": Spot("heap-started-late", "peak", "partial", attach_late),
    "nothing instrumented": Spot("no-instrumented-code", "calls", "unknown",
                                 scenario("nothing_hidden", options=["--trace"])),
    "MAP_POPULATE": Spot("unseen-faults", "faulted", "partial", faults_in_the_kernel),
    "no patched call": Spot("no-patched-call", "calls", "unknown",
                            scenario("nothing_hidden", options=["--trace-function", "second_libc"])),
    "a killed recorder": Spot("interrupted", "allocs", "partial", kill_the_recorder),
}

# Whether these arise depends on the machine, and test_events.py tries them where it can.
NOT_AT_WILL = {"lost-event-samples", "unsampled-events", "huge-pages", "switches-without-stacks"}

Case = namedtuple("Case", "path cause metric kind")


@pytest.fixture(scope="module", params=SPOTS)
def case(request, tmp_path_factory):
    spot = SPOTS[request.param]
    os.chdir(tmp_path_factory.mktemp("spot"))  # Each test then moves to a folder of its own.
    return Case(spot.make(), *spot[:3])


@pytest.fixture
def driver(chromium_driver):
    """The wording of a standing does not depend on the browser."""
    return chromium_driver


def ask(case, command, *options):
    """Runs a command on the metric. It may refuse only an unknown one, and then this gives None."""
    done = sonde(command, case.path, "-m", case.metric, *options, status=None)
    if done.returncode:
        assert (done.returncode, case.kind, done.stdout) == (1, "unknown", ""), done.stderr
    return None if done.returncode else done


def standing_in_report(path, metric):
    report = sonde_json("report", path)
    return report["unknown"].get(metric) or report["metrics"][metric]["standing"]


def test_each_cause_in_the_documented_limits_has_a_blind_spot_here():
    documented = set(re.findall(r"\(`([a-z]+-[a-z-]+)`\)$", (ROOT / "docs/reference/limits.md").read_text(), re.M))
    assert len(documented) >= 5 and documented - NOT_AT_WILL <= {spot.cause for spot in SPOTS.values()}


def test_the_report(case):
    standing = standing_in_report(case.path, case.metric)
    assert (standing["kind"], standing["cause"]) == (case.kind, case.cause)
    text = " ".join(sonde("report", case.path).stdout.split())
    assert standing["reason"][:25] in text or case.cause in ("heap-started-late", "not-recorded")
    assert "no allocations" not in text and (case.metric != "leaked" or not re.search("Leaked +0 B", text))
    for row in csv.DictReader(io.StringIO(sonde("report", case.path, "--csv").stdout)):
        if row["metric"] == case.metric:
            assert row["standing"] == case.kind and (case.kind != "unknown" or row["value"] == "")


@pytest.mark.parametrize("command", ["top", "tree"])
def test_the_tables(case, command):
    if not (done := ask(case, command)):
        return
    assert case.kind in done.stdout.splitlines()[0] and done.stderr
    table = json.loads(ask(case, command, "--json").stdout)
    assert table["standing"]["kind"] == case.kind and (table["total"] is None) == (case.kind == "unknown")
    done = ask(case, command, "--csv")
    assert done.stderr and all(row["standing"] == case.kind for row in csv.DictReader(io.StringIO(done.stdout)))


def test_the_commands_on_memory(case):
    if case.metric in ("cpu", "calls", "faulted"):
        return
    text = sonde("leaks", case.path, status=None).stdout
    assert "No leaks\n" not in text and (case.metric == "leaked" or "Nothing keeps growing" not in text)
    assert not text or not sonde_json("leaks", case.path)["complete"]
    assert "No allocations" not in sonde("sites", case.path, status=None).stdout
    assert "fragmentation" not in [finding["kind"] for finding in sonde_json("report", case.path)["findings"]]


@pytest.mark.parametrize("format", ["folded", "pprof", "speedscope", "callgrind", "svg"])
def test_the_exports(case, format):
    if not (done := ask(case, "export", "--format", format, "-o", "out")):
        return
    assert "warning" in done.stderr or case.kind in done.stderr
    data = gzip.decompress(Path("out").read_bytes()) if format == "pprof" else Path("out").read_bytes()
    assert case.kind.encode() in data or format == "folded", "folded stacks have no place for a comment"


def test_the_timeline_and_the_list(case):
    if case.metric not in ("peak", "live") or not ask(case, "top"):
        return
    events = json.loads(sonde("export", case.path, "--format", "chrome").stdout)["traceEvents"]
    # A counter is of one process, and is whole if only another process was missed.
    assert "live heap" not in {event["name"] for event in events} or case.cause == "unrecorded-process"
    assert case.metric != "peak" or re.search("unknown|at least|none seen", sonde("list", case.path.parent).stdout)


def test_no_rule_passes(case):
    # Each limit lies where the part that is missing could decide the outcome.
    limit = {"cpu": "100ms", "blocking": "1h", "allocs": "1G", "calls": "1G"}.get(case.metric, "1TiB")
    if case.cause == "missed-frees":
        limit = "1"
    for rule, options in [(f"{case.metric} <= {limit}", []), (f"{case.metric} in main <= {limit}", []),
                          (f"{case.metric} <= +1000%", ["--base", case.path])]:
        result = sonde_json("check", case.path, rule, *options, "--junit", "out.xml", status=1)
        assert [rule["outcome"] for rule in result["rules"]] == ["error"]
        assert "<error" in Path("out.xml").read_text()
        Path("out.xml").unlink()


def test_a_diff(case):
    done = sonde("diff", case.path, case.path, "-m", case.metric, status=None)
    assert (done.returncode, done.stdout) == (1, "") if case.kind == "unknown" else "partial" in done.stdout


def test_the_page(case, driver):
    if not ask(case, "export", "-o", "report.html"):
        sonde("export", case.path, "-o", "report.html", status=None)
        if Path("report.html").exists():
            assert not Page(driver, "report.html").texts(f"[data-key={case.metric}].tile")
        return
    page = Page(driver, "report.html")
    assert f"This figure is {case.kind}" in page.text(".headline")
    has_tile = case.metric not in ("blocking", "retained")
    assert not has_tile or case.kind in page.text(f"[data-key={case.metric}].tile")
    assert not re.fullmatch(r"0( B| s)?", page.text("#total"))
    assert "No warnings" not in page.text("#verdict")


def test_the_terminal_ui(case):
    with terminal(sonde_line("view", case.path, "-m", case.metric), width=140) as window:
        window.wait_for(case.kind if ask(case, "top") else "was not recorded")


@pytest.mark.parametrize("scene, kind", [("second_libc", "partial"), ("nothing_hidden", "exact")])
def test_prometheus_metrics(scene, kind):
    with serving("--heap", "exact", "-i", "100ms", "--", build("blind_spots.c", "-ldl"), scene, "wait") as served:
        served.process.stdout.readline()
        wait_until(lambda: any(f'metric="live",standing="{kind}"' in labels
                               for labels in served.metrics("sonde_heap_standing")))
        assert served.metrics("sonde_heap_live_bytes")
        served.finish()


def test_prometheus_gets_no_series_for_an_unknown_heap():
    program = build("blind_spots.c", "-ldl", "heap_own_allocator.c", "-DLIBRARY")
    with serving("-i", "100ms", "--", program, "nothing_hidden", "wait") as served:
        served.process.stdout.readline()
        wait_until(lambda: any('standing="unknown"' in labels for labels in served.metrics("sonde_heap_standing")))
        assert not re.search(r"^sonde_heap_(live|peak|alloc|frees)", served.get("/metrics").body.decode(), re.M)
        served.finish()


@pytest.mark.parametrize("script", ["exec {} raw_exit", "{} killed; true"])
def test_an_unscanned_process_is_warned_of_even_when_quiet(script):
    command = ["sh", "-c", script.format(build("blind_spots.c", "-ldl"))]
    assert "not scanned" in sonde("run", "-q", *LEAKS, "--", *command).stderr
    sonde("run", "-q", "--strict", *LEAKS, "--", *command, status=3)


def test_the_bound_on_the_peak_of_many_threads_reaches_every_surface(driver):
    path = record(build("heap_counts.c", "-ldl"), "crowd", 50, 150, 40000)
    peak = sonde_json("report", path)["metrics"]["peak"]
    assert peak["standing"]["kind"] == "estimated" and peak["total"] < peak["standing"]["high"] >= 50 * 40000
    sonde("check", path, f"peak <= {peak['total']}", status=1)
    sonde("check", path, f"peak <= {peak['standing']['high']}")
    for command in (["report"], ["top", "-m", "peak"], ["export", "-m", "peak", "--format", "svg"]):
        assert "(or up to" in sonde(command[0], path, *command[1:]).stdout
    sonde("export", path, "-o", "report.html")
    assert "or up to" in Page(driver, "report.html").text("[data-key=peak].tile")
    with terminal(sonde_line("view", path, "-m", "peak"), width=140) as window:
        window.wait_for("or up to")


def test_a_partial_figure_still_breaks_a_rule_and_the_rest_can_be_selected():
    path = record("sh", "-c", "env -i ls /; true")
    sonde("check", path, "allocs <= 1", status=3)
    sonde("check", path, "allocs <= 1M", "--process", rows(path, "SELECT pid FROM processes")[0][0])


@pytest.mark.parametrize("compiler, flags", [("gcc", []), ("gcc", ["-O0"]), ("gcc", ["-fno-pie", "-no-pie"]),
                                             ("gcc", ["-fPIC", "-fno-plt"]), ("g++", []), ("clang", [])])
def test_the_calls_of_a_function_without_hooks_are_unknown_and_those_of_an_idle_one_are_zero(compiler, flags):
    path = record(build("budget_untraced.c", "-finstrument-functions", *flags, compiler=compiler), options=["--trace"])
    rules = ["calls in step_called <= 5", "calls in step_idle <= 0", "calls in step_hidden <= 9",
             "calls in hidden_with_helper <= 9", "self-time in step_hidden <= 1s", "calls in step_* <= 9",
             "calls in step_* <= 4"]
    results = sonde_json("check", path, *rules, status=1)["rules"]
    assert [(rule["outcome"], rule["standing"]["kind"]) for rule in results] == [
        ("pass", "exact"), ("pass", "exact"), *[("error", "unknown")] * 3, ("error", "partial"), ("fail", "partial")]


def test_the_time_of_a_muted_function_is_partial():
    path = record(build("budget_untraced.c", "-finstrument-functions", "-DROUNDS=3000000"),
                  options=["--trace", "--trace-mute", "auto", "-i", "100ms"])
    assert "not timed" in sonde("check", path, "self-time in step_called <= 1h", status=1).stderr
    sonde("check", path, "calls in step_called <= 3M")


def test_advice_never_names_what_was_asked_for():
    path = attach_without_runtime()
    for command in (["top", "-m", "allocs"], ["top", "-m", "mapped"], ["leaks"], ["sites"], ["check", "peak <= 1"]):
        done = sonde(command[0], path, *command[1:], status=None)
        assert "--heap" not in done.stdout + done.stderr and "runtime" in done.stdout + done.stderr


def test_the_page_knows_no_leaks_before_the_scan(driver):
    path = record("sh", "-c", "sleep 0.35; true", options=[*LEAKS, "-i", "100ms"])
    sonde("export", path, "-o", "whole.html", "-m", "leaked")
    page = Page(driver, "whole.html")
    assert re.fullmatch(r"[\d.]+ \w*B", page.text("#total"))
    page.go("metric=leaked&range=0-1")
    assert page.text("#total") == page.text("[data-key=leaked].tile b") == "unknown"
    sonde("export", path, "-o", "early.html", "--until", "100ms")
    page = Page(driver, "early.html")
    assert page.texts("[data-key=leaked].tile b") in ([], ["unknown"])


def test_a_total_over_several_processes_says_what_it_sums():
    path = record("sh", "-c", "ls /; ls /; true")
    assert "summed over 3 processes, each at its own end" in sonde("top", path, "-m", "live").stdout
    assert "summed over 3 processes" in " ".join(sonde("report", path).stdout.split())


def test_the_old_clock_reading_of_a_killed_process_does_not_understate_its_cpu_time():
    with Recording("a.sonde", ending="signal", status=9, cpu_time=10 * MS) as recording:
        recording.add("main", cpu=800 * MS)
    assert sonde_json("report", "a.sonde")["trust"]["true_cpu"] == 800 * MS
    assert "mostly off the CPU" not in sonde("report", "a.sonde").stdout


def test_having_no_sample_puts_no_upper_limit_on_a_figure():
    standing = standing_in_report(record("true", options=["--heap", "sampled"]), "peak")
    assert (standing["kind"], standing["low"], standing["high"]) == ("estimated", 0, None)


ORDINARY = {
    "python3": [PYTHON, "-c", "import json; print(sum(len(json.dumps({'n': n})) for n in range(50000)))"],
    "sqlite3": ["sqlite3", ":memory:", "SELECT count(upper(value)) FROM generate_series(1, 300000)"],
    "git": ["sh", "-c", "git init -q . && git add . && git -c user.name=A -c user.email=a@example.org commit -qm a"],
    "make": ["make", "-j2"],
    "a pipeline": ["sh", "-c", "seq 50000 | sort -R | uniq | grep 7 | wc -l"],
}


@pytest.mark.parametrize("options", [(), LEAKS], ids=["plain", "leaks"])
@pytest.mark.parametrize("name", ORDINARY)
def test_an_ordinary_program_gets_no_warning_that_it_has_not_earned(name, options):
    Path("a.c").write_text("int main(void) { return 0; }\n")
    Path("Makefile").write_text("all: a.o\n\techo done > done\n")
    path = new_recording_path()
    assert sonde("run", "-q", "-o", path, *options, "--", *ORDINARY[name]).stderr == ""
    report = sonde_json("report", path)
    # The system's programs are stripped, and on a slow machine short processes lose their share of samples.
    assert {item["kind"] for item in report["trust"]["warnings"]} <= {"unnamed-frames", "missed-cpu"}
    sonde("check", path, "peak <= 1GiB", "allocs <= 1G", "live <= 1GiB", *(["leaked <= 1GiB"] if options else []))
