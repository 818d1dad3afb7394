"""`sonde annotate` puts each cost on its line and its instruction, and knows when it cannot."""

import os
import re
import shutil
import time
from pathlib import Path

import pytest

from harness import PROGRAMS, build, record, run, sonde, sonde_json
from synthetic import MS, Frame, Recording
from terminal import sonde_line, terminal

EXACT = ("--heap", "exact", "--cpu", 1000)


@pytest.fixture(scope="module", params=["g++", "clang++"])
def recording(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("annotate") / "a.sonde"
    sonde("run", "-q", "-o", path, *EXACT, "--", build("annotated.cc", compiler=request.param))
    return path


def rows(recording, function, *options):
    return sonde_json("annotate", recording, function, *options)["rows"]


def costs(recording, function, kind="line"):
    """The allocations, self and total, by the comment on their line."""
    return {row["text"].partition("// ")[2]: (row["self"], row["total"])
            for row in rows(recording, function, "-m", "allocs") if row["total"] and row["kind"] == kind}


def test_each_instance_of_a_template_has_its_own_figures(recording):
    assert costs(recording, "shop::fill<100>") == {"first line": (100, 100), "second line": (0, 300)}
    assert costs(recording, "shop::fill<7>") == {"first line": (7, 7), "second line": (0, 21)}
    text = sonde("annotate", recording, "fill", "-m", "allocs").stdout
    assert re.findall(r"^(\S+): self (\d+), total (\d+)", text, re.M) == [
        ("shop::fill<100>", "100", "400"), ("shop::fill<7>", "7", "28")]


def test_the_listing_is_the_function_from_its_first_line_to_its_last(recording):
    source = (PROGRAMS / "annotated.cc").read_text().splitlines()
    listed = [row for row in rows(recording, "descend", "-m", "allocs") if row["kind"] == "line"]
    first = source.index("NOINLINE void descend(int depth)")
    assert [(row["line"], row["text"]) for row in listed] == list(enumerate(source, 1))[first:first + 8]


def test_inlined_code_is_shown_under_its_line_and_as_a_function(recording):
    assert costs(recording, "shop::fill<100>", "inlined") == {"inlined line": (300, 300)}
    assert costs(recording, "reserve") == {"inlined line": (322, 322)}


def test_a_recursion_counts_once(recording):
    assert costs(recording, "descend")["recursion"] == (0, 1)


@pytest.mark.parametrize("function, total", [("shop::fill<100>", 400), ("reserve", 322)])
def test_allocations_lie_at_the_calls_of_malloc(recording, function, total):
    calls = [row for row in rows(recording, function, "-m", "allocs", "--asm") if row["total"]]
    assert sum(row["self"] for row in calls) == total
    assert all(re.match(r"(call|bl).*# malloc$", row["text"]) for row in calls)


def test_the_instructions_are_objdumps_and_hold_all_of_the_time(recording):
    listed = [row for row in rows(recording, "divide", "--asm") if row["kind"] == "instruction"]
    [program] = {row["text"].split(" in ")[1] for row in rows(recording, "divide", "--asm") if row["kind"] == "title"}
    dump = run("objdump", "--no-show-raw-insn", "--disassemble=_Z6dividem", program).stdout
    assert [row["address"] for row in listed] == [int(found, 16) for found in re.findall(r"^ +(\w+):\t", dump, re.M)]
    [top] = [row for row in sonde_json("top", recording)["rows"] if row["name"] == "divide"]
    assert sum(row["total"] for row in listed) == top["total"]
    source = [row for row in rows(recording, "divide") if row["kind"] in ("line", "inlined")]
    lines = {row["line"]: row for row in source if row["kind"] == "line"}
    [hot] = [number for number, row in lines.items() if row["text"].endswith("// hot line")]
    loop = hot - 1, hot, None  # A sample falls just after the slow instruction, which a compiler may give no line.
    assert sum(lines[number]["self"] for number in loop if number in lines) > 0.9 * top["total"] > 0
    # What was inlined at a line has rows of its own below it, but its instructions carry that line's number.
    for number, row in lines.items():
        assert row["total"] == sum(one["total"] for one in listed if one["line"] == number)
    assert sum(row["self"] for row in source) == sum(row["self"] for row in listed)


def test_the_terminal_ui_has_the_same_view(recording):
    with terminal(sonde_line("view", recording, "-m", "allocs")) as window:
        window.wait_for("q Quit")
        window.press("/", "fill<7", "Enter", "s", until=r"^▸ .* 21 .* reserve\(16\);.*\n +21 +21 .*↳ reserve")
        window.wait_for(r"^ +7 +7 .* KEEP\(malloc\(8\)\)")
        window.press("a", until=r"^▸ +\d+ +\d+ .* (call|bl)")


def test_a_changed_source_and_a_rebuilt_program_are_noticed():
    shutil.copy(PROGRAMS / "annotated.cc", "a.cc")

    def compile_with(level):
        run("g++", level, "-g", f"-I{PROGRAMS}", "a.cc", "-o", "a")

    compile_with("-O2")
    recording = record("./a", options=EXACT)
    assert sonde("annotate", recording, "divide").stderr == ""
    os.utime("a", (0, time.time() - 100))
    assert "a.cc has changed since the program was built" in sonde("annotate", recording, "divide").stderr
    os.utime("a.cc", (0, time.time() + 100))
    assert "a.cc has changed since the recording" in sonde("annotate", recording, "divide", "--asm").stderr
    compile_with("-O1")
    assert "is not the build that was recorded" in sonde("annotate", recording, "divide").stderr
    assert "build id" in sonde("annotate", recording, "divide", "--asm", status=1).stderr
    Path("a.cc").unlink()
    done = sonde("annotate", recording, "descend", "-m", "allocs")
    assert "the source cannot be read here" in done.stderr and re.search(r"^ +- +1 .* 23$", done.stdout, re.M)


def test_code_without_lines_has_only_instructions():
    recording = record(build("annotated.cc", "-g0"), options=EXACT)
    assert "--asm shows its instructions" in sonde("annotate", recording, "divide", status=1).stderr
    assert any("div" in row["text"] for row in rows(recording, "divide", "--asm") if row["kind"] == "instruction")


def test_names_that_lead_nowhere(recording):
    assert "Did you mean divide" in sonde("annotate", recording, "divid", status=1).stderr
    assert "has no allocs" in sonde("annotate", recording, "divide", "-m", "allocs", status=1).stderr
    assert "FUNCTION" in sonde("annotate", recording, status=2).stderr


def test_a_recording_cannot_make_it_print_other_files_or_control_characters():
    Path("secret.txt").write_text("password\n")
    Path("odd.c").write_text("\x1b[2Jtext\n")
    with Recording("a.sonde") as r:
        for name, line in ("secret.txt", 1), ("odd.c", 1), ("odd.c", 2**32 - 1):
            r.add([Frame("main", str(Path(name).resolve()), line)], cpu=MS)
        r.checkpoint()
    text = sonde("annotate", "a.sonde", "main").stdout
    assert "text" in text and "password" not in text and "\x1b" not in text
