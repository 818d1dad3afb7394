"""Which frames a view shows: --hide, --no-inline and --fold-recursion, the user's code first, and names as filters."""

import collections
import json
import random
import re
from pathlib import Path

import pytest

from harness import Folded, build, folded, record, run, sonde, sonde_json
from terminal import sonde_line, terminal

PLUMBING = r"_start|clone3?\b|start_thread|xmalloc|std::|core::|alloc::|hashbrown::|__gnu_cxx|__rust"


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("frames")
    programs = {"c++": build("frames_names.cc", "-pthread"), "rust": build("frames_names.rs"),
                "bare rust": folder / "bare", "stripped": folder / "stripped"}
    run("objcopy", "--strip-debug", programs["rust"], programs["bare rust"])
    run("strip", programs["c++"], "-o", programs["stripped"])
    for name, program in programs.items():
        sonde("run", "-q", "--wall", "200", "--leaks", "-o", folder / f"{name}.sonde", "--", program, status=None)
    return {name: folder / f"{name}.sonde" for name in programs}


def reshaped(profile, hide=None, fold=False):
    result = collections.Counter()
    for stack, value in profile.items():
        kept = []
        for name in stack:
            if not (hide and re.search(hide, name)):
                kept = (kept[:kept.index(name)] if fold and name in kept else kept) + [name]
        result[tuple(kept or ["[hidden]"])] += value
    return result


@pytest.mark.sanitized
@pytest.mark.parametrize("hide", [None, "^(xmalloc|odd)$", "_start|main", "."])
@pytest.mark.parametrize("fold", [False, True])
def test_hiding_and_folding_rewrite_stacks_and_keep_totals(recordings, hide, fold):
    options = (["--hide", hide] if hide else []) + (["--fold-recursion"] if fold else [])
    whole = folded(recordings["c++"], "allocated")
    assert folded(recordings["c++"], "allocated", *options) == reshaped(whole, hide, fold)


def test_no_inline_leaves_physical_functions(recordings):
    whole, physical = (folded(recordings["c++"], "allocated", *options) for options in ([], ["--no-inline"]))
    assert whole.leaf("Big::operator[]", "spend", "xmalloc") == physical.leaf("Big::operator[]", "xmalloc") == 4
    assert (physical.total("spend"), physical.total()) == (0, whole.total())


@pytest.mark.parametrize("form", ["folded", "pprof", "speedscope", "callgrind", "svg", "firefox"])
def test_every_export_leaves_a_hidden_function_out(recordings, form):
    def names(*options):
        sonde("export", recordings["c++"], "-m", "allocated", "-f", form, "-o", "out", "--force", *options)
        return run("gzip", "-dcf", "out", errors="replace").stdout
    hidden = names("--hide", "::allocate")
    assert "::allocate" in names() and "::allocate" not in hidden and "main" in hidden


def test_filters_rules_and_wait_states_see_hidden_frames(recordings):
    recording = recordings["c++"]
    assert folded(recording, "allocated", "--focus", "^odd$", "--hide", "^odd$").total() == 3000 + 4 * 5 + 3 * 7
    sonde("check", recording, "allocated in odd <= 0", "--hide", "^odd$", status=3)
    shown, hidden = (sonde("report", recording, *options).stdout for options in ([], ["--hide", "wait"]))
    assert re.findall(r"\(\w+\)", shown) == re.findall(r"\(\w+\)", hidden) != []
    leaks = sonde_json("leaks", recording, "--hide", "^lose$")
    assert '"lose"' not in json.dumps(leaks) and '"main"' in json.dumps(leaks)
    assert "--hide 'nothing' matches no" in sonde("top", recording, "--hide", "main", "--hide", "nothing").stderr


def rows_of(*arguments):
    """The names in a table for people, which is not shortened in a pipe."""
    lines = sonde(*arguments).stdout.splitlines()
    start = lines[2].index("Function")
    return [re.split("  +", line[start:].lstrip("│├└ "))[0] for line in lines[3:] if re.match(r" *[-\d]", line)]


@pytest.mark.sanitized
@pytest.mark.parametrize("program, first", [("c++", "fill"), ("rust", "frames_names::index"),
                                            ("bare rust", "frames_names::index")])
def test_views_for_people_lead_with_the_users_code(recordings, program, first):
    recording = recordings[program]
    assert rows_of("top", recording, "-m", "peak")[0] == first
    tree = rows_of("tree", recording, "-m", "allocated", "--threshold", "5")
    assert tree[0].endswith("main") and tree[1] == first and not re.search(PLUMBING, " ".join(tree))
    culprit = sonde("check", recording, "allocated <= 1", status=3).stdout.splitlines()[2]
    assert culprit.split()[0] == first
    every = sonde_json("top", recording, "-m", "peak")["rows"]
    assert rows_of("top", recording, "-m", "peak", "--all-frames", "-n", "0") == [row["name"] for row in every]
    assert re.search(PLUMBING, every[0]["name"])


def test_a_tree_of_cpu_time_stops_where_a_library_begins():
    recording = record(build("frames_names.cc", "-pthread"), "sort", options=("--heap", "off", "--cpu", "1000"))
    closed, opened = (rows_of("tree", recording, *options) for options in ([], ["--focus", "sort_words"]))
    assert closed[:2] == opened[:2] == ["main", "sort_words"] and "__introsort_loop" in closed[2]
    assert len(closed) < len(opened) and "--own" in sonde("top", recording).stdout


def test_a_system_program_is_not_charged_for_its_libraries():
    recording = record("sqlite3", ":memory:", "CREATE TABLE t AS SELECT zeroblob(5000) FROM generate_series(1, 1000)")
    assert re.match(r"sqlite3[A-Z+]", rows_of("top", recording, "-m", "peak")[0])  # Debian 11 links the library in.


def test_what_a_library_allocates_as_it_starts_is_not_charged_to_the_loader():
    Path("idle.cc").write_text("int main() {}")
    run("g++", "idle.cc", "-Wl,--no-as-needed", "-o", "idle")
    sites = sonde("report", record("./idle")).stdout.partition("Peak heap")[2]
    assert re.search(r"libstdc\+\+|eh_alloc", sites.splitlines()[1]) and not re.search("call_init|_dl_", sites)


def test_leaks_waits_and_differences_lead_with_the_users_code(recordings):
    recording = recordings["c++"]
    frames = re.findall(r"^  [> ] (\S+)", sonde("leaks", recording).stdout, re.M)
    assert frames[:2] == ["lose", "main"] and not re.search(PLUMBING, " ".join(frames))
    assert "_start" in sonde("leaks", recording, "--all-frames").stdout
    waits = sonde("top", recording, "-m", "wait").stdout
    assert re.search(r"nap .*\[wait: sleep\]", waits) and not re.search(PLUMBING, waits)
    assert sonde("diff", recording, recordings["rust"], "-m", "allocated").stdout.count("  fill\n") == 1


def test_the_terminal_ui_leads_with_the_users_code_and_has_keys_for_frames(recordings):
    with terminal(sonde_line("view", recordings["c++"], "-m", "allocated"), width=120) as screen:
        screen.wait_for(r"Function.*\n.* fill ")
        screen.press("x", until=r"hiding \^fill\$(.*\n)+.*Function.*\n.* main ")
        screen.press("X", "A", until=r"all frames(.*\n)+.*Function.*\n.*allocate ")
        screen.press("L", "R", until=r"no inline · recursion folded(.*\n)+.*Function.*\n.* fill ")
        screen.press("/", "…Table<…>::insert", "Enter", until=r"Function.*\n(.*insert.*\n){4}")
        screen.press("/", "Enter", "A", "5", until=r"Function.*\n(.*\n)?.* nap ")
        assert not re.search(PLUMBING, screen.text())


def total_through(profile, names):
    return sum(value for stack, value in profile.items() if names & set(stack))


@pytest.mark.parametrize("program, metric", [("c++", "allocated"), ("c++", "wait"), ("rust", "allocated"),
                                             ("stripped", "allocated")])
def test_every_name_works_as_a_filter_and_in_a_rule(recordings, program, metric):
    recording = recordings[program]
    whole = folded(recording, metric)
    rows = sonde_json("top", recording, "-m", metric)["rows"]
    names = sorted({row["name"] for row in rows if ";" not in row["name"]} - {"malloc", "calloc", "realloc"})
    rules = sonde_json("check", recording, *(f"{metric} in {name} <= 0" for name in names), status=None)["rules"]
    for name, rule in zip(names, rules):
        closures = {other for other in names if re.match(re.escape(name.split("(")[0]) + r"(\(.*\))?::\{", other)}
        assert not rule["reason"] and whole.total(name) <= rule["value"], rule["reason"]
        assert closures or rule["value"] == whole.total(name), name
    special = [name for name in names if re.search(r"[][{}()*+?|.]|operator", name)]
    for name in random.Random(24).sample(special, min(len(special), 40)):
        kept = folded(recording, metric, "--focus", name)
        assert all(any(frame.startswith(name) for frame in stack) for stack in kept), name
        assert kept.total(name) == whole.total(name) > 0, name
        assert folded(recording, metric, "--hide", name) == reshaped(whole, f"^{re.escape(name)}$"), name


def test_a_part_of_a_name_is_literal_too_and_an_absent_one_selects_nothing(recordings):
    def total(*patterns, program="c++"):
        return folded(recordings[program], "allocated", *(f"--focus={pattern}" for pattern in patterns)).total()
    assert [total(f"Big::operator{symbol}") for symbol in "+= + [] () * < << <= ||".split()] == [2**n for n in range(9)]
    assert (total("operator+="), total("operator+=", "operator||"), total("^Big::operator.$")) == (1, 257, 50)
    assert total("{{closure}}", program="rust") == total(r"\{closure", program="rust") > 0
    for absent in "operator-=", "[wait: lock]", "[incomplete]", "{{closure}}", "libfoo.so+0x39c0", "…::absent":
        result = sonde("export", recordings["c++"], "-m", "allocated", "--focus", absent)
        assert not Folded.parse(result.stdout) and f"'{absent}' matches no function" in result.stderr


@pytest.mark.parametrize("program, width", [("c++", 80), ("c++", 120), ("rust", 80)])
def test_shortened_names_differ_and_still_work_as_filters(recordings, program, width):
    arguments = "top", recordings[program], "-m", "allocated", "--all-frames", "-n", "0"
    with terminal(sonde_line(*arguments), width=width, height=300) as screen:
        screen.wait_for_end()
        lines = screen.text().splitlines()
    start, end = lines[2].index("Function"), lines[2].index("Defined at")
    pairs = {(line[start:end].strip(), row["name"]) for line, row in zip(lines[3:], sonde_json(*arguments)["rows"])}
    shortened = sorted(pair for pair in pairs if "…" in pair[0])
    assert len({shown for shown, _ in pairs}) >= len(pairs) * 0.97 and len(shortened) > 5
    assert len({shown for shown, name in pairs if "::Table<" in name}) == (4 if program == "c++" else 0)
    for shown, name in random.Random(width).sample(shortened, min(len(shortened), 25)):
        rows = sonde_json("top", recordings[program], "-m", "allocated", "--hide", shown)["rows"]
        assert name not in {row["name"] for row in rows}, shown


@pytest.mark.parametrize("command", [["./server"], ["bash", "-c", "exec -a 'server *:6379' ./server"]])
def test_a_program_is_shown_by_the_name_that_was_run(command):
    run("strip", build("names_two_lines.c", "-fno-builtin"), "-o", "checker")
    Path("server").symlink_to("checker")
    recording = record(*command)
    for view in ["report"], ["top", "-m", "allocs", "-n", "0"], ["tree", "-m", "allocs", "--threshold", "0"]:
        text = sonde(*view, recording).stdout
        assert "server+0x" in text and "checker+0x" not in text
    name = rows_of("top", recording, "-m", "allocs")[0]
    rows = sonde_json("top", recording, "-m", "allocs", "--focus", name)["rows"]
    assert name.replace("server", "checker") in [row["name"] for row in rows]
