"""sonde diff and sonde check."""

import csv
import io
from pathlib import Path
from xml.etree import ElementTree

import pytest

from harness import BUILD, PYTHON, build, record, sonde, sonde_json
from recording_tables import edit
from synthetic import MS, Recording

pytestmark = pytest.mark.sanitized


def codec(*arguments, flags=(), options=()):
    program = build("budget_codec.c", *flags, f"-L{BUILD / 'lib'}", "-lsonde", f"-Wl,-rpath,{BUILD / 'lib'}")
    return record(program, *arguments, options=options)


@pytest.fixture
def old():
    return codec(100)


@pytest.fixture
def new():
    return codec(100, flags=["-DWORSE"])


def changes(*arguments):
    return {row["name"]: row for row in sonde_json("diff", *arguments)["rows"]}


def test_diff_matches_functions_by_name_across_builds(old, new):
    rows = changes(old, new, "-m", "allocs")
    assert [rows["parse_field"][key] for key in ("before", "after", "delta", "noise")] == [400, 1000, 600, False]
    assert (rows["main"]["delta"], rows["main"]["total_delta"]) == (0, 600) and "parse_header" not in rows
    assert "+600" in sonde("diff", old, new, "-m", "allocs").stdout
    assert "Nothing changed" in sonde("diff", old, old, "-m", "allocs").stdout


def test_diff_per_iteration_cancels_a_longer_run(old):
    assert changes(old, codec(700), "-m", "allocs", "--per", "iteration") == {}
    rows = changes(old, codec(700, flags=["-DWORSE"]), "-m", "allocs", "--per", "iteration")
    assert (rows["parse_field"]["before"], rows["parse_field"]["after"]) == (2, 5)


def test_diff_marks_sampled_differences_that_are_noise():
    first, second, worse = (codec(20000, flags=flags, options=["--heap", "sampled:4KiB"])
                            for flags in ([], [], ["-DWORSE"]))
    same = sonde_json("diff", first, second, "-m", "allocated", "--focus", "parse_field")
    assert same["noise"] == (abs(same["delta"]) <= same["margin"]) and abs(same["delta"]) < 3 * same["margin"]
    assert changes(first, worse, "-m", "allocated")["parse_field"]["noise"] is False


def test_diff_of_two_time_ranges_per_second():
    script = "import time; time.sleep(.3); kept = bytearray(50_000_000); time.sleep(.3)"
    recording = record(PYTHON, "-S", "-c", script, options=["-i", "20ms"])
    instant = sonde_json("top", recording, "-m", "peak")["until"] // 2
    result = sonde_json("diff", recording, "--before", f"..{instant}ns", "--after", f"{instant}ns..", "-m", "allocated",
                        "--per", "second")
    sides = result["before"], result["after"]
    assert sides[0]["until"] == sides[1]["since"]
    assert sum(side["total"] * (side["until"] - side["since"]) / 1e9 for side in sides) == pytest.approx(
        sonde_json("top", recording, "-m", "allocated")["total"])


def test_diff_formats(old, new):
    arguments = ["diff", old, new, "-m", "allocs"]
    assert "| `parse_field` | 400 | 1,000 | +600 (+150.0%) |" in sonde(*arguments, "--markdown").stdout
    assert next(csv.DictReader(io.StringIO(sonde(*arguments, "--csv").stdout)))["delta"] == "600"
    sonde(*arguments, "-o", "diff.svg")
    titles = [node.text for node in ElementTree.parse("diff.svg").iter("{http://www.w3.org/2000/svg}title")]
    assert any("parse_field (400 → 1000" in title for title in titles)
    sonde(*arguments, "-o", "diff.html")
    assert Path("diff.html").read_text().lower().startswith("<!doctype html>")
    sonde(*arguments, "-o", "diff.html", status=1)
    sonde(*arguments, "-o", old, "--force", status=2)


def test_names_stay_text_in_markdown_and_junit(old, new):
    edit(new, "UPDATE function SET name = ? WHERE name = 'parse_field'", "a|b`<i>\n\x1b[31m")
    assert "| `a\\|b'<i>\\n\\x1b[31m` |" in sonde("diff", old, new, "-m", "allocs", "--markdown").stdout
    assert "\x1b" not in sonde("check", new, "allocs <= 1", "--junit", "out.xml", status=3).stdout
    assert "a|b`<i>" in ElementTree.parse("out.xml").find(".//failure").text


@pytest.mark.parametrize("arguments", [[], ["--before", "1s"], ["--before", "1s", "--after", "2s.."]])
def test_diff_needs_two_sides(old, arguments):
    assert ".." in sonde("diff", old, *arguments, status=2).stderr


def test_elapsed_during_a_phase_is_the_time_of_its_repetitions(old):
    [phase] = [phase for phase in sonde_json("calls", old)["phases"] if phase["phase"] == "decode"]
    whole, each = sonde_json("check", old, "elapsed during decode <= 1h", "elapsed per iteration <= 1h")["rules"]
    assert (whole["value"], each["value"]) == (phase["elapsed"], pytest.approx(phase["elapsed"] / phase["iterations"]))
    sonde("check", old, "elapsed during decode <= 1ns", status=3)


def test_rules_that_hold_and_rules_that_break(old):
    holding = ["peak <= 1MiB", "allocs in hot_loop <= 0", "allocs in parse_* during decode per iteration <= 3",
               "Allocated IN 'parse_header' per iteration<=100 b", "allocs in set_up <= 1", "cpu <= 1m"]
    assert "6 of 6 rules held" in sonde("check", old, *holding).stdout
    for rule in ("peak <= 1 MB", "allocs in parse_* per iteration <= 2.99", "live in set_up <= 999999"):
        sonde("check", old, *holding, rule, status=3)
    assert "parse_field  budget_codec.c:" in sonde("check", old, "allocs in parse_f* <= 399", status=3).stdout


def test_a_relative_rule_shows_the_stacks_that_grew(old, new):
    sonde("check", new, "allocs in parse_field <= +150%", "allocs in parse_header <= +0%", "--base", old)
    [rule] = sonde_json("check", new, "allocs <= +5%", "--base", old, status=3)["rules"]
    assert [(stack["frames"][0]["function"], stack["excess"]) for stack in rule["stacks"]] == [("parse_field", 600)]
    assert "--base" in sonde("check", new, "allocs <= +5%", status=2).stderr


@pytest.mark.parametrize("rule, reason", [
    ("allocs in hot_lop <= 0", "hot_lop"), ("leaked <= 0", "--leaks"), ("calls <= 5", "--trace"),
    ("allocs during encode <= 5", "decode"), ("allocs in malloc <= 0", "caller of malloc"),
    ("peak in *alloc <= 0", "caller of malloc"), ("allocs in 'operator new[]' <= 0", "caller of operator new[]"),
])
def test_what_cannot_be_checked_never_passes(old, rule, reason):
    assert reason in sonde("check", old, "peak <= 1GiB", rule, status=1).stderr


def test_untrusted_data_never_passes(old):
    assert "failed" in sonde("check", codec(10, "noisy"), "allocs during decode <= 1000", status=1).stderr
    edit(old, "INSERT INTO notice (kind, affects, severity, count, message) "
              "VALUES ('lost-heap-events', 'heap', 'warning', 5, 'five events were lost')")
    assert "five events" in sonde("check", old, "allocs <= 1M", status=1).stderr


def test_a_function_may_hide_in_stacks_that_are_cut_short():
    recording = record(build("odd_stacks.c", "-Wl,-z,now"), "deep", 5000)
    assert "not whole" in sonde("check", recording, "allocs in deep <= 0", status=1).stderr


def test_a_sampled_figure_breaks_a_rule_only_with_its_whole_interval():
    recording = codec(20000, options=["--heap", "sampled:4KiB"])
    [rule] = sonde_json("check", recording, "allocated in parse_* <= 1GB")["rules"]
    assert rule["estimated"] and rule["low"] < rule["value"] < rule["high"]
    sonde("check", recording, f"allocated in parse_* <= {int(rule['low']) + 1}")
    sonde("check", recording, f"allocated in parse_* <= {int(rule['low']) - 1}", status=3)


def test_calls_in_a_function_are_the_calls_to_it():
    recording = codec(100, flags=["-finstrument-functions"], options=["--trace"])
    rules = sonde_json("check", recording, "calls in main <= 1", "calls in parse_field per iteration <= 2")["rules"]
    assert [rule["value"] for rule in rules] == [1, 2]
    sonde("check", recording, "calls in hot_loop during decode <= 1M")
    for untraced in ("malloc", "__libc_start_main"):
        assert "traced" in sonde("check", recording, f"calls in {untraced} <= 0", status=1).stderr


def test_leaks_of_a_process_that_was_not_scanned_never_pass():
    recording = record("bash", "-c", "sh -c 'kill -9 $$'; true", options=["--leaks", "--leak-exit-code", "0"])
    assert "not scanned for leaks: it was killed" in sonde("check", recording, "leaked <= 1GB", status=1).stderr
    pid = sonde_json("report", recording)["pid"]
    sonde("check", recording, "leaked <= 1GB", "--process", pid)


def test_waits_in_a_phase_never_pass():
    with Recording("app.sonde", wall=True) as r:
        r.add("main", phase=r.phase("decode"), cpu=8 * MS)
    for rule in ("wait during decode <= 0", "wall per iteration <= 0"):
        assert "not divided by phase" in sonde("check", "app.sonde", rule, status=1).stderr
    for command in (["top"], ["export", "-o", "waits.html"]):
        assert "by phase" in sonde(*command, "app.sonde", "-m", "wait", "--phase", "decode", status=1).stderr


def test_check_takes_focus_and_ignore(old):
    sonde("check", old, "allocs in parse_field <= 0", "--ignore", "parse_field")
    assert sonde_json("check", old, "allocs <= 400", "--focus", "parse_field")["rules"][0]["value"] == 400
    assert "matches no function" in sonde("check", old, "allocs <= 0", "--focus", "typo", status=1).stderr


def test_check_warns_of_a_program_killed_behind_a_wrapper():
    recording = record("env", "sh", "-c", "kill -9 $$", status=137)
    assert "sh was killed by SIGKILL" in sonde("check", recording, "peak <= 1GB").stderr


def test_without_a_file_the_newest_is_checked_or_compared(old):
    assert sonde_json("check", "peak <= 1GB", "allocs <= 1", status=3)["rules"][1]["origin"] == "rule 2"
    assert "Nothing changed" in sonde("diff", "--before", "0..", "--after", "0..", "-m", "allocs").stdout


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_budget_file_as_people_type_it(old, encoding):
    text = "\r\n".join(["# memory", "", "  PEAK\t<=  10 MiB  # roomy", "allocs in \u201chot_loop\u201d\u00a0\u2264 0",
                        "allocs <= 1,000"])
    Path("budget.txt").write_bytes(text.encode(encoding))
    rules = sonde_json("check", old, "--budget", "budget.txt")["rules"]
    assert [(rule["origin"], rule["limit"]) for rule in rules] == [
        ("budget.txt:3", 10 << 20), ("budget.txt:4", 0), ("budget.txt:5", 1000)]


@pytest.mark.parametrize("line", ["peak < 5", "peek <= 5", "peak <=", "peak <= 5 parsecs", "peak in <= 5", "peak <= 5%",
                                  "peak in 'open <= 5", "peak per second <= 5", "peak <= -1", "allocs <= 1.5"])
def test_a_syntax_error_gives_its_line(line):
    Path("budget.txt").write_text(f"# one\npeak <= 1GB\n{line}\n")
    assert "budget.txt:3: " in sonde("check", "unread.sonde", "--budget", "budget.txt", status=2).stderr


def test_junit(old):
    sonde("check", old, "peak <= 1GB", "allocs <= 1", "leaked <= 0", "--junit", "out.xml", status=1)
    suite = ElementTree.parse("out.xml").find("testsuite")
    assert [suite.get(key) for key in ("tests", "failures", "errors")] == ["3", "1", "1"]
    assert [case[0].tag for case in suite] == ["system-out", "failure", "error"]
