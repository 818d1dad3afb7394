"""The leak scan, `sonde leaks` and suppressions, on programs whose leaks are known."""

import csv
import re
from pathlib import Path

import pytest
from allocators import MALLOCS, with_malloc
from harness import PYTHON, ROOT, build, build_library, folded, record, run, sonde, sonde_json

C, CXX = "leak_cases.c", "leak_containers.cc"
NONE = (0, 0)

# Bytes and blocks lost directly, then indirectly. LeakSanitizer must find the same.
AGREED = {
    (C, "prints"): (NONE, NONE),
    (C, "simple"): ((100, 1), NONE),
    (C, "list"): ((32, 1), (288, 9)),
    (C, "cycle"): (NONE, (96, 3)),
    (C, "self_pointer"): ((32, 1), NONE),
    (C, "diamond"): ((32, 1), (96, 3)),
    (C, "interior"): (NONE, NONE),
    (C, "past_the_end"): ((48, 1), NONE),
    (C, "unaligned"): ((40, 1), NONE),
    (C, "next_header"): ((10008, 3), NONE),
    (C, "sizes"): ((1052677, 3), NONE),
    (C, "reallocated"): ((1000000, 1), NONE),
    (C, "held_by_freed"): ((77, 1), NONE),
    (C, "in_slack"): (NONE, NONE),
    (C, "tls"): ((14, 1), NONE),
    (C, "environment"): (NONE, NONE),
    (C, "exits_deep"): ((22, 1), NONE),
    (C, "freed_at_exit"): (NONE, NONE),
    (C, "plugin"): ((41, 1), NONE),
    (C, "unloaded_plugin"): ((42, 1), NONE),
    (C, "forked"): ((82, 1), NONE),
    (C, "parked"): ((94, 1), NONE),
    (C, "in_register"): (NONE, NONE),
    (C, "ended_thread"): ((96, 1), NONE),
    (CXX, "prints"): (NONE, NONE),
    (CXX, "vector_of_strings"): ((24, 1), (660, 6)),
    (CXX, "map"): (NONE, (448, 11)),
    (CXX, "shared_cycle"): (NONE, (64, 2)),
    (CXX, "held_containers"): (NONE, NONE),
    (CXX, "second_base"): (NONE, NONE),
    (CXX, "empty_array"): (NONE, NONE),
    (CXX, "exception"): ((40, 1), NONE),
}

# LeakSanitizer differs on some of these (see docs/reference/leaks.md), and gives no steady answer on the others.
OWN = {
    (C, "mapped"): (NONE, NONE),
    (C, "recycled"): ((78, 1), NONE),
    (C, "thread_argument"): (NONE, NONE),
    (C, "protected_page"): ((62, 1), NONE),
    (C, "fiber"): (NONE, NONE),
    (C, "exits_in_handler"): ((24, 1), NONE),
    (C, "busy_threads"): ((97, 1), NONE),
    (C, "main_ends_first"): ((98, 1), NONE),
    (C, "sleepers"): (NONE, NONE),
    (C, "just_started"): (NONE, NONE),
}


def plugin():
    return {"PLUGIN": build_library("leak_plugin.c")}


def scan(case, *options, source=C, status=23, env=None):
    return record(build(source), case, options=["--leaks", *options], status=status, env={**plugin(), **(env or {})})


def amount(total):
    return total["bytes"], total["blocks"]


@pytest.mark.parametrize("source, case", [*AGREED, *OWN])
def test_the_scan_finds_exactly_what_was_lost(source, case):
    direct, indirect = {**AGREED, **OWN}[source, case]
    leaks = sonde_json("leaks", scan(case, source=source, status=0 if direct == indirect == NONE else 23))
    assert leaks["complete"]
    assert (amount(leaks["direct"]), amount(leaks["indirect"])) == (direct, indirect)


@pytest.mark.parametrize("source, case", AGREED)
def test_leak_sanitizer_agrees(source, case):
    report = run(build(source, "-fsanitize=leak"), case, status=None, env={**plugin(), "LSAN_OPTIONS": "symbolize=0"})
    if "LeakSanitizer has encountered a fatal error" in report.stderr:
        pytest.skip("LeakSanitizer needs ptrace")
    found = [re.findall(kind + r" leak of (\d+) byte\(s\) in (\d+)", report.stderr) for kind in ("Direct", "Indirect")]
    totals = tuple((sum(int(size) for size, _ in rows), sum(int(count) for _, count in rows)) for rows in found)
    assert totals == AGREED[source, case]


@pytest.mark.parametrize("seed", range(5))
def test_the_scan_agrees_with_a_random_graphs_own_account(seed):
    lost = sonde("run", "-q", "--leaks", "-o", "a.sonde", build(C), "graph", env={"SEED": seed}, status=23).stdout
    assert sonde_json("leaks", "a.sonde")["lost"]["blocks"] == int(lost)


@pytest.mark.parametrize("allocator", MALLOCS[1:])
@pytest.mark.parametrize("case", ["list", "next_header", "sizes", "held_by_freed", "in_slack", "tls", "plugin",
                                  "mapped", "recycled", "busy_threads"])
def test_other_allocators_neither_hide_leaks_nor_add_any(allocator, case):
    program, environment = with_malloc(allocator, C)
    recording = record(program, case, options=["--leaks"], status=None, env={**plugin(), **environment})
    leaks = sonde_json("leaks", recording)
    assert (amount(leaks["direct"]), amount(leaks["indirect"])) == {**AGREED, **OWN}[C, case]


@pytest.mark.parametrize("command", [[PYTHON, "-c", "import json"], ["sqlite3", ":memory:", "select 1"]])
def test_real_programs_are_clean(command):
    assert sonde("leaks", record(*command, options=["--leaks"])).stdout.startswith("No leaks\n")


@pytest.mark.sanitized
def test_a_leak_is_shown_with_its_line_its_blocks_and_what_it_holds():
    recording = scan("list")
    text = sonde("leaks", recording).stdout
    assert "Leaked 320 B in 10 blocks" in text
    assert "Directly lost: 32 B in 1 block, which holds another 288 B in 9 blocks" in text
    direct, indirect = sonde_json("leaks", recording, "--blocks")["leaks"]
    assert re.search(rf"> make_list +leak_cases.c:{direct['line']}\n", text)
    assert "calloc" in Path(direct["file"]).read_text().splitlines()[direct["line"] - 1]
    assert [frame["function"] for frame in direct["frames"]][:2] == ["make_list", "list"]
    addresses = {block["address"] for block in direct["block_list"] + indirect["block_list"]}
    rows = list(csv.DictReader(sonde("leaks", recording, "--blocks", "--csv").stdout.splitlines()))
    assert len(addresses) == 10 and {(row["address"], row["size"]) for row in rows} == {(a, "32") for a in addresses}
    assert folded(recording, "leaked").leaf("make_list") == 320


@pytest.mark.sanitized
def test_reachable_blocks_are_listed_on_request():
    recording = scan("interior", status=0)
    assert sonde_json("leaks", recording)["leaks"] == []
    listed = sonde_json("leaks", recording, "--all")["leaks"]
    assert [(leak["kind"], leak["bytes"]) for leak in listed] == [("reachable", 64), ("reachable", 24)]


def test_totals_count_the_blocks_that_are_too_many_to_list():
    recording = scan("many", env={"BLOCKS": 300000})
    assert amount(sonde_json("leaks", recording)["lost"]) == (150000 * 32, 150000)
    text = sonde("leaks", recording, "--blocks").stdout
    unlisted = re.findall(r"and (\S+) blocks that the scan did not list", text)
    assert sum(int(count.replace(",", "")) for count in unlisted) == 50000


def test_the_exit_status_can_be_chosen_and_never_hides_the_programs_own():
    scan("simple", "--leak-exit-code", "7", status=7)
    scan("simple", "--leak-exit-code", "0", status=0)
    scan("fails", status=3)


def test_an_appended_run_is_judged_alone():
    sonde("run", "--leaks", "-o", "a.sonde", build(C), "simple", status=23)
    sonde("run", "--leaks", "--append", "-o", "a.sonde", build(C), "prints")


@pytest.mark.sanitized
@pytest.mark.parametrize("case, options, status, reason", [
    ("killed", ["--leaks"], 137, "killed by a signal"),
    ("simple", [], 0, "--leaks was not given"),
    ("sizes", ["--heap", "sampled:4096"], 0, "sampled"),
])
def test_without_a_scan_leaks_are_unknown_and_live_blocks_are_shown(case, options, status, reason):
    recording = record(build(C), case, options=options, status=status)
    leaks = sonde_json("leaks", recording)
    assert not leaks["scanned"] and leaks["lost"] is None and leaks["live"]["bytes"] >= 100
    assert {leak["kind"] for leak in leaks["leaks"]} == {"live"}
    text = " ".join(sonde("leaks", recording).stdout.split())
    assert "No leak scan ran" in text and reason in text
    sonde("top", recording, "-m", "leaked", status=1)


def test_a_thread_that_does_not_answer_makes_the_scan_incomplete():
    leaks = sonde_json("leaks", scan("silent", status=0))
    assert leaks["scanned"] and not leaks["complete"] and "did not answer" in leaks["gaps"][0]["reason"]


def test_a_protected_block_is_noted():
    assert "unreadable" in sonde("leaks", scan("protected_page")).stdout


@pytest.mark.parametrize("options, message", [
    (["--leaks", "--heap", "sampled"], "needs the exact heap"),
    (["--leaks", "--heap", "off"], "needs the exact heap"),
    (["--suppressions", "bad.supp"], "Add --leaks"),
    (["--leaks", "--leak-exit-code", "256"], "0 to 255"),
    (["--leaks", "--suppressions", "missing.supp"], "missing.supp"),
    (["--leaks", "--suppressions", "bad.supp"], "bad.supp:2"),
])
def test_bad_options_are_refused_before_the_program_runs(options, message):
    Path("bad.supp").write_text("leak:fine\nrace:not_ours\n")
    assert message in sonde("run", *options, "--", "touch", "ran", status=2).stderr
    assert not Path("ran").exists()


@pytest.mark.sanitized
@pytest.mark.parametrize("while_recording", [True, False])
def test_a_suppression_covers_what_its_blocks_point_to_and_counts_its_hits(while_recording):
    Path("a.supp").write_bytes(b"\xef\xbb\xbf# known\r\n\r\n  leak:^known_*k$  \r\nleak:never_called\r\n")
    option = ["--suppressions", "a.supp"]
    recording = scan("suppressible", *option if while_recording else [])
    leaks = sonde_json("leaks", recording, *[] if while_recording else option)
    assert amount(leaks["lost"]) == (100, 1)
    assert {hits["pattern"]: amount(hits) for hits in leaks["suppressions"]} == {
        "^known_*k$": (160, 5), "never_called": NONE}
    assert folded(recording, "leaked").total() == (100 if while_recording else 260)


@pytest.mark.parametrize("source, case, pattern", [
    (C, "simple", "leak_cases.c"), (C, "simple", "libc.so"), (CXX, "shared_cycle", "::shared_cycle()")])
def test_a_file_a_module_or_a_signature_can_suppress_every_leak(source, case, pattern):
    Path("a.supp").write_text(f"leak:{pattern}")
    scan(case, "--suppressions", "a.supp", source=source, status=0)


def test_scans_in_mid_run_replace_each_other_and_disturb_no_thread():
    recording = record(build("memory_requests.c", f"-I{ROOT}/src"), "scans")
    leaks = sonde_json("leaks", recording)
    # In mid-run a stale word in some live frame may hide a block.
    assert leaks["complete"] and amount(leaks["lost"]) in [(5000, 5), (4000, 4)]
    assert folded(recording, "leaked").total() == leaks["lost"]["bytes"]
    assert sonde_json("query", recording, "SELECT * FROM notices WHERE severity = 'warning'")["rows"] == []


def test_live_blocks_can_be_listed_without_a_scan():
    leaks = sonde_json("leaks", record(build("memory_requests.c", f"-I{ROOT}/src"), "listing"), "--blocks")
    assert not leaks["scanned"]
    assert {777, 888} <= {block["size"] for leak in leaks["leaks"] for block in leak["block_list"]}
