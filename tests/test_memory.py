"""The memory ledger, the program's own mappings, site details, growth and findings."""

import csv
import os
import shlex
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from allocators import MALLOCS, family_of, with_malloc
from harness import PYTHON, ROOT, SONDE, build, folded, record, run, sonde, sonde_json, started, wait_until
from synthetic import SECOND, Recording

MIB = 1 << 20


def shapes():
    return build("memory_shapes.c")


def near(value, expected, within):
    return abs(value - expected) <= within


def assert_adds_up(point):
    assert sum(value or 0 for value in point["rows"].values()) == point["rss"]


def findings(recording):
    return {finding["kind"]: finding["message"] for finding in sonde_json("report", recording)["findings"]}


def select(path, sql):
    """The first value of a query on a recording that is being written, or None if it has none yet."""
    if not os.path.exists(path) or not os.path.getsize(path):
        return None
    with closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as database:
        return (database.execute(sql).fetchone() or [None])[0]


# ---- The ledger ----

@pytest.mark.parametrize("allocator, heap", [*((name, "exact") for name in MALLOCS), ("glibc", "sampled")])
def test_the_ledger_tells_untouched_heap_mappings_files_and_fragmentation_apart(allocator, heap):
    program, environment = with_malloc(allocator, "memory_shapes.c")
    recording = record(program, "phases", options=["--heap", heap], input="", env=environment)
    ledger = sonde_json("memory", recording)
    for point in ledger["timeline"]:
        assert_adds_up(point)
    last, rows = ledger["last"], ledger["last"]["rows"]
    assert last["explained_percent"] >= 99
    assert near(last["live"], 201.5 * MIB, 1 * MIB if heap == "exact" else 30 * MIB)
    assert rows["mappings"] == last["mapped"] == 100 * MIB
    assert near(rows["files"] + rows["shared"], 53 * MIB, 5 * MIB)
    assert last["sources"]["allocator"]["name"] == family_of(allocator)
    assert last["sources"]["smaps_rollup"]["fields"]["Rss"] == pytest.approx(last["rss"], rel=0.02)
    if allocator == "glibc":
        assert near(rows["allocator_free"], 97 * MIB, 2 * MIB if heap == "exact" else 30 * MIB)
        assert "Fragmentation" in sonde("memory", recording).stdout
        assert list(findings(recording)) == ["fragmentation"]
    if heap == "exact":
        assert rows["live_heap"] < 6 * MIB and (rows["allocator_overhead"] or 0) < 12 * MIB


def test_the_ledger_follows_a_sleeping_program_and_outlasts_its_death():
    with started(SONDE, "run", "-q", "-i", "50ms", "-o", "a.sonde", shapes(), "phases") as process:
        process.stdin.write("\n\n\n")
        process.stdin.flush()
        wait_until(lambda: select("a.sonde", f"SELECT 1 FROM ledger WHERE allocator_free > {90 * MIB}"))
        os.kill(select("a.sonde", "SELECT pid FROM processes"), 9)
        assert process.wait() == 137
    last = sonde_json("memory", "a.sonde")["last"]
    assert last["explained_percent"] >= 99 and last["rows"]["live_heap"] < 6 * MIB
    assert "202 MiB of heap live when it was killed" in findings("a.sonde")["killed"]


@pytest.mark.parametrize("command", [
    [PYTHON, "-c", "import os; words = [str(i) * 3 for i in range(300000)]; os._exit(0)"],
    ["sqlite3", ":memory:", "CREATE TABLE t AS SELECT randomblob(200) FROM generate_series(1, 50000)"],
])
def test_the_ledger_explains_real_programs(command):
    ledger = sonde_json("memory", record(*command))
    assert ledger["last"]["explained_percent"] >= 95 and ledger["last"]["sources"]["allocator"]["fields"]["arena"] > 0


@pytest.mark.sanitized
def test_thread_stacks_and_their_arenas_have_their_rows():
    recording = record(shapes(), "threads", input="")
    rows = sonde_json("memory", recording)["last"]["rows"]
    assert near(rows["stacks"], 16 * MIB, MIB) and near(rows["live_heap"], 800000, 50000)
    table = list(csv.DictReader(sonde("memory", recording, "--csv").stdout.splitlines()))
    assert int(table[-1]["stacks"]) == rows["stacks"] and table[-1]["heap_unsplit"] == ""


@pytest.mark.sanitized
def test_a_running_process_is_seen_from_outside():
    with started(shapes(), "threads") as process:
        process.stdout.readline()
        now = sonde_json("memory", "--pid", process.pid)["last"]
        assert "thread stacks" in sonde("memory", "--pid", process.pid).stdout
    assert_adds_up(now)
    assert near(now["rows"]["stacks"], 16 * MIB, MIB) and now["rows"]["heap_unsplit"] >= 800000
    assert now["live"] is None and now["rows"]["live_heap"] is None
    assert now["sources"]["allocator"]["fields"] is None and "outside" in now["sources"]["allocator"]["reason"]
    sonde("memory", "--pid", process.pid, status=4)
    sonde("memory", "a.sonde", "--pid", 1, status=2)


def test_short_descendants_get_no_reading():
    recording = record("sh", "-c", "for i in 1 2 3 4 5 6 7 8 9 10 11 12; do /bin/true; done")
    rows = sonde_json("query", recording, "SELECT DISTINCT p.id FROM ledger l JOIN processes p ON p.id = l.process"
                      " WHERE p.id > 1 AND p.ended - p.started < 90e6")["rows"]
    assert rows == []


def test_a_full_cgroup_hurries_checkpoints_and_its_kill_is_named():
    """The cgroup is a folder of plain files, mounted over the real one in a namespace of the test's own."""
    cgroup = sonde_json("memory", "--pid", os.getpid())["last"]["sources"]["cgroup"]
    if not cgroup["name"] or run("unshare", "-rm", "true", status=None).returncode:
        pytest.skip("needs a cgroup and user namespaces")
    Path("mock").mkdir()
    files = {"current": 95, "max": 100, "usage_in_bytes": 95, "limit_in_bytes": 100}
    for name, mebibytes in files.items():
        Path(f"mock/memory.{name}").write_text(f"{mebibytes * MIB}\n")
    Path("mock/memory.stat").write_text(f"inactive_file {MIB}\ntotal_inactive_file {MIB}\n")
    for name in "events", "oom_control":
        Path(f"mock/memory.{name}").write_text("oom_kill 0\n")
    command = shlex.join(map(str, [SONDE, "run", "-q", "-i", "1h", "-o", "a.sonde", shapes(), "phases"]))
    with started("unshare", "-rm", "sh", "-c", f'mount --bind mock "$0" && exec {command}', cgroup["name"]) as process:
        process.stdout.readline()
        wait_until(lambda: select("a.sonde", "SELECT count(*) >= 4 FROM checkpoint"))
        for name in "events", "oom_control":
            Path(f"mock/memory.{name}").write_text("oom_kill 1\n")
        os.kill(select("a.sonde", "SELECT pid FROM processes"), 9)
        assert process.wait() == 137
    last = sonde_json("memory", "a.sonde")["last"]
    assert (last["cgroup_working_set"], last["cgroup_limit"], last["cgroup_oom_kills"]) == (94 * MIB, 100 * MIB, 1)
    assert "for want of memory" in findings("a.sonde")["killed"]


def test_a_trim_gives_free_memory_back():
    returned = sonde("run", "-q", "-o", "a.sonde", build("memory_requests.c", f"-I{ROOT}/src"), "trim").stdout
    assert int(returned) > 15 * MIB


# ---- Mappings ----

@pytest.mark.parametrize("allocator", MALLOCS)
def test_mapped_is_what_the_program_itself_still_has_mapped(allocator):
    program, environment = with_malloc(allocator, "memory_shapes.c")
    mapped = folded(record(program, "mappings", env=environment), "mapped")
    assert {stack[stack.index("mappings") + 1]: value for stack, value in mapped.items()} == {
        "map_with_hole": 7 * MIB, "grow_mapping": 3 * MIB, "map_over": MIB, "map_odd_size": os.sysconf("SC_PAGESIZE")}


def test_mappings_that_overlap_at_random_are_counted_exactly():
    left = sonde("run", "-q", "-o", "a.sonde", shapes(), "random_mappings").stdout
    assert folded("a.sonde", "mapped").total() == int(left) > 0


# ---- Sites and findings ----

@pytest.mark.sanitized
def test_sites_have_sizes_lifetimes_and_realloc_chains():
    recording = record(shapes(), "sites")
    sites = {site["function"]: site for site in sonde_json("sites", recording)["sites"]}
    assert sites["churn_in_loop"]["sizes"] == [{"at_most": 32, "blocks": 150000}, {"at_most": 1024, "blocks": 50000}]
    assert sum(row["blocks"] for row in sites["churn_in_loop"]["lifetimes"]) == pytest.approx(200000, rel=0.15)
    assert sites["hold_a_while"]["lifetimes"][0]["under"] >= 100_000_000
    chains = {name: (site["regrowths"], site["chains"], site["longest_chain"]) for name, site in sites.items()}
    assert chains["append_bytes"] == (4999, 1, 1023) and chains["double_capacity"] == (2400, 200, 12)
    assert sonde("sites", recording, "--sort", "reallocs").stdout.startswith("append_bytes (memory_shapes.c:")
    assert next(csv.DictReader(sonde("sites", recording, "--csv").stdout.splitlines()))["median_size_at_most"] == "32"
    sql = ("SELECT (SELECT max(at_most) FROM site_sizes) AS size, (SELECT min(under) FROM site_lifetimes) AS life,"
           " (SELECT sum(regrowths) FROM site_reallocs) AS regrowths")
    view = sonde_json("query", recording, sql)["rows"][0]
    assert view["size"] == 65536 and view["life"] in (100, 1000) and view["regrowths"] == 7399

    found = findings(recording)
    assert list(found) == ["realloc-chain", "churn"]
    assert found["realloc-chain"].startswith("append_bytes (memory_shapes.c:") and "churn_in_loop" in found["churn"]


def test_a_tidy_program_has_no_findings():
    assert findings(record(shapes(), "tidy", options=["--leaks"])) == {}


# ---- Growth ----

def test_a_servers_leak_is_told_from_its_cache():
    with started(SONDE, "run", "-q", "-i", "10ms", "-o", "a.sonde", shapes(), "server") as process:
        for served in range(1, 25):
            process.stdout.readline()
            wait_until(lambda: select("a.sonde", f"SELECT 1 FROM timeline WHERE allocs >= {2 * served}"))
            process.stdin.write("\n")
            process.stdin.flush()
        assert process.wait() == 0
    growth = {site["function"]: site["verdict"] for site in sonde_json("leaks", "a.sonde")["growth"]}
    assert growth.get("fill_cache") != "growing" and "remember_request" in growth


LEVELS = {
    "leak": (lambda t: 50000 * t, "growing"),
    "late_leak": (lambda t: 50000 * max(t - 25, 0), "growing"),
    "leak_under_buffers": (lambda t: 50000 * t + t % 3 * MIB, "growing"),
    "doubling_vector": (lambda t: 4096 << t.bit_length(), "growing"),
    "cache": (lambda t: 50000 * min(t, 20), "levelled"),
    "slow_cache": (lambda t: int(MIB * (1 - 0.9 ** t)), "levelled"),
    "sawtooth": (lambda t: t % 7 * MIB, None),
    "constant": (lambda t: MIB, None),
    "hump": (lambda t: 50000 * min(t, 60 - t), None),
}


@pytest.mark.sanitized
def test_growth_is_judged_by_its_shape():
    with Recording("a.sonde") as recording:
        levels = dict.fromkeys(LEVELS, 0)
        for second in range(1, 61):
            for name, (level_at, _) in LEVELS.items():
                change, levels[name] = level_at(second) - levels[name], level_at(second)
                recording.add(f"main;{name}", allocs=1, allocated=max(change, 0), freed=max(-change, 0))
            recording.checkpoint()
    growth = {site["function"]: site for site in sonde_json("leaks", "a.sonde")["growth"]}
    assert {name: site["verdict"] for name, site in growth.items()} == {
        name: verdict for name, (_, verdict) in LEVELS.items() if verdict}
    assert growth["leak"]["bytes_per_second"] == 50000
    assert growth["cache"]["gain"]["until"] == 20 * SECOND
    assert "Growing: 48.8 KiB/s" in sonde("leaks", "a.sonde").stdout
    assert "grew steadily" in findings("a.sonde")["growth"]
    assert sonde_json("leaks", "a.sonde", "--until", "2s")["growth"] is None
