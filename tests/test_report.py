"""The report points at the user's code, fits a screen, and says how far to trust it."""

import json

import pytest

from harness import PYTHON, record, sonde
from synthetic import LIBC, MS, SECOND, Frame, Recording

pytestmark = pytest.mark.sanitized


@pytest.fixture
def path(tmp_path):
    return tmp_path / "app.sonde"


def report(path, *options):
    return json.loads(sonde("report", path, "--json", *options).stdout)


def test_sites_are_in_the_users_code(path):
    with Recording(path, ending="signal", status=11) as r:
        r.add(["main", Frame("parse", line=42), Frame("strlen", file=None, module=LIBC)], cpu=800 * MS)
        r.add(["main", Frame("parse", line=40)], cpu=100 * MS)
        r.add(["main", Frame("load", line=7), "xmalloc"], allocs=10, allocated=4096, peak=4096)
        r.add(["main", "name::" * 100 + "last"], cpu=100 * MS)
    metrics = report(path)["metrics"]
    sites = [(site["name"], site["line"], site["via"], site["value"])
             for site in (metrics["cpu"]["sites"][0], metrics["peak"]["sites"][0])]
    assert sites == [("parse", 42, "strlen", 800 * MS), ("load", 7, "xmalloc", 4096)]
    assert metrics["leaked"] is None

    text = sonde("report", path).stdout
    for words in ("killed by SIGSEGV", "parse → strlen", "app.c:42", "not scanned for leaks", "Next:"):
        assert words in text
    assert "Warning" not in text and "--wall" not in text
    assert max(len(line) for line in text.splitlines()[:-1]) <= 80


def test_long_names_lose_their_template_arguments_first(path):
    with Recording(path) as r:
        r.add(["Index<std::map<int, std::string>, Posting>::insert"], cpu=8 * MS)
        r.add(["Stream<std::char_traits<char>>::operator<<"], cpu=4 * MS)
    text = sonde("report", path).stdout
    assert " Index<…>::insert " in text and " Stream<…>::operator<< " in text


def test_flaws_get_warnings_with_remedies(path):
    with Recording(path, cpu_time=2 * SECOND) as r:
        r.add("main", cpu=500 * MS)
        r.add("[incomplete];f", cpu=100 * MS)
        r.add("[truncated];f", cpu=200 * MS)
        r.add(["main", Frame(None, module=LIBC)], cpu=200 * MS)
        r.insert("thread", process=1, tid=7, name="silent", cpu_time=SECOND)
        for _ in range(3):
            r.notice("lost-heap-events", "allocations were lost", affects="heap", count=5, remedy="try again")
    trust = report(path)["trust"]
    assert {item["kind"] for item in trust["warnings"] if item["remedy"]} == {
        "lost-heap-events", "incomplete-stacks", "truncated-stacks", "unnamed-frames", "missed-cpu",
        "unsampled-threads"}
    assert trust["cpu_stacks"] == {"incomplete_percent": 10, "truncated_percent": 20, "unnamed_percent": 20}
    assert (trust["dropped_events"], trust["unsampled_threads"], trust["ok"]) == (15, 1, False)
    assert "allocations were lost" in sonde("top", path, "-m", "allocs").stderr
    assert "allocations were lost" not in sonde("top", path, "-m", "cpu").stderr


def test_a_waiting_program_is_pointed_to_wall(path):
    with Recording(path) as r:
        r.add("main", cpu=8 * MS)
    assert "--wall" in sonde("report", path).stdout


def test_sampled_totals_of_a_process_are_exact(path):
    with Recording(path, heap_interval=4096, allocs=1234, allocated=40000) as r:
        r.add("main", allocs=1000, allocs_var=90000, allocated=40960, allocated_var=10 * 4096 ** 2, peak=40960)
    metrics = report(path)["metrics"]
    assert (metrics["allocs"]["total"], metrics["allocs"]["estimated"]) == (1234, False)
    assert metrics["peak"]["estimated"] and metrics["peak"]["low"] < 40960 < metrics["peak"]["high"]
    assert report(path, "--focus", "main")["metrics"]["allocs"]["total"] == 1000


def test_the_highest_rss_includes_a_peak_between_checkpoints():
    recording = record(PYTHON, "-S", "-c", "block = b'x' * (100 << 20); del block", options=["-i", "1m"])
    assert 100 << 20 < report(recording)["highest_rss"] < 200 << 20


@pytest.fixture
def leaky(path):
    with Recording(path, leaks=True) as r:
        for id, (name, size) in enumerate([("one", 1000), ("two", 7000)], 1):
            r.add(["main", name], phase=r.phase(name), allocs=id, allocated=size, peak=size, leaked=size)
            r.insert("leak_group", process=1, id=id, thread=1, stack=r.stack(["main", name]), kind="direct", blocks=id,
                     bytes=size)
            r.checkpoint()
    return path


def test_a_leak_is_stated_once(leaky):
    assert sonde("report", leaky).stdout.count("7.81 KiB in 3 blocks") == 1
    assert [finding["kind"] for finding in report(leaky)["findings"]] == ["leak"]


def test_the_leaks_of_the_whole_run_stay_out_of_a_part(leaky):
    assert "Leaked  1000 B\n" in sonde("report", leaky, "--phase", "one").stdout
    assert "Live at 1.00 s  1000 B in 1 block\n" in sonde("report", leaky, "--until", "1s").stdout
    for part in (["--phase", "one"], ["--until", "1s"]):
        assert (report(leaky, *part)["findings"], report(leaky, *part)["leaks"]) == ([], None)


def test_a_filter_never_empties_a_listing_in_silence(leaky):
    for command in ("leaks", "sites"):
        assert "matches no function" in sonde(command, leaky, "--focus", "typo").stderr
        sonde(command, leaky, "--wait-kind", "lock", status=2)
    sonde("top", leaky, "-m", "allocs", "--wait-kind", "lock", status=2)
    assert "no stack has any cpu" in sonde("export", leaky, "--format", "folded").stderr


def test_a_sampled_heap_with_no_live_sample_is_not_called_empty(path):
    with Recording(path, heap_interval=4096) as r:
        r.add("main", allocs=10, allocs_var=90, allocated=4096, allocated_var=4096 ** 2, frees=10, freed=4096)
    assert "Live at the end  ~0 B" in sonde("report", path).stdout
    assert "estimates" in sonde("diff", path, path, "-m", "allocs").stderr


def test_metrics_that_a_filter_cannot_divide_are_left_out(path):
    with Recording(path, wall=True) as r:
        r.add("main", phase=r.phase("decode"), allocs=1, allocated=8)
    assert report(path, "--phase", "decode")["metrics"]["wait"] is None
    assert report(path, "--wait-kind", "lock")["metrics"]["allocs"] is None
