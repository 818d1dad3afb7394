"""The suppression files of LeakSanitizer and of valgrind hide in Sonde what they hide in those tools."""

import re
import shutil
from pathlib import Path

import pytest

from harness import build, build_library, record, run, sonde, sonde_json

SOURCE = "leak_suppressible.cc"
# The bytes that the program loses in each place.
TEMPLATE, CALLOC, OVERLOAD, STRDUP, REALLOC, ALIGNED, CYCLE = 4, 8, 16, 32, 64, 128, 256
ALL = 508

SANITIZER_PATTERNS = {
    "calloc": CALLOC,
    "operator new": TEMPLATE + OVERLOAD + CYCLE,
    "operator new[]": TEMPLATE + OVERLOAD,
    "int* make<int>(int)": TEMPLATE,
    "Cache::on(void (*)(int))": CALLOC,
    "Cache::on(int)": OVERLOAD,
    "^Cache::on(": CALLOC + OVERLOAD,
    "<unknown module>": 0,
}


def program():
    return build(SOURCE, "-O1")


def hidden(text, recording):
    Path("a.supp").write_text(text)
    return ALL - sonde_json("leaks", recording, "--suppressions", "a.supp")["lost"]["bytes"]


def hidden_while_recording(text):
    Path("a.supp").write_text(text)
    recording = record(program(), options=["--leaks", "--leak-exit-code", "0", "--suppressions", "a.supp"])
    return ALL - sonde_json("leaks", recording)["lost"]["bytes"]


def valgrind_block(*lines):
    return "\n".join(["{", "known", "Memcheck:Leak", *lines, "}", ""])


@pytest.mark.sanitized
def test_patterns_name_the_allocator_and_whole_signatures():
    recording = record(program(), options=["--leaks"], status=23)
    assert {pattern: hidden(f"leak:{pattern}", recording) for pattern in SANITIZER_PATTERNS} == SANITIZER_PATTERNS
    assert hidden_while_recording("leak:calloc\nleak:int* make<int>(int)") == CALLOC + TEMPLATE


@pytest.mark.parametrize("pattern", SANITIZER_PATTERNS)
def test_leak_sanitizer_hides_the_same(pattern):
    Path("a.supp").write_text(f"leak:{pattern}\n")
    report = run(build(SOURCE, "-O1", "-fsanitize=leak"), status=None, env={"LSAN_OPTIONS": "suppressions=a.supp"})
    if "LeakSanitizer has encountered a fatal error" in report.stderr:
        pytest.skip("LeakSanitizer needs ptrace")
    assert int(re.search(r"(\d+) byte\(s\) leaked", report.stderr)[1]) == ALL - SANITIZER_PATTERNS[pattern]


@pytest.mark.parametrize("case, status", [("unloaded_plugin", 0), ("plugin", 23)])
def test_an_unloaded_library_is_an_unknown_module(case, status):
    Path("a.supp").write_text("leak:<unknown module>")
    record(build("leak_cases.c", "-ldl"), case, options=["--leaks", "--suppressions", "a.supp"], status=status,
           env={"PLUGIN": build_library("leak_plugin.c")})


@pytest.mark.sanitized
def test_valgrinds_suppressions_match_from_the_innermost_frame():
    expected = {
        ("fun:calloc", "fun:_ZN5Cache2onEPFviE"): CALLOC,
        ("fun:malloc", "fun:_ZN5Cache2on*"): 0,
        ("fun:_Zn?m", "fun:_ZN5Cache2on*", "fun:main"): OVERLOAD,
        ("fun:in_c",): 0,
        ("...", "fun:in_c", "..."): STRDUP + REALLOC + ALIGNED,
        ("obj:*/vgpreload_memcheck*", "obj:*/libc*", "src:leak_suppressible.cc"): STRDUP,
        ("match-leak-kinds: possible,reachable", "..."): 0,
        ("match-leak-kinds: indirect", "...", "fun:main"): CYCLE,
        ("match-leak-kinds: definite", "fun:*", "...", "fun:main"): ALL,
    }
    recording = record(program(), options=["--leaks"], status=23)
    other_error = "{\nother\nMemcheck:Param\nwrite(buf)\n...\n}\n"
    assert {lines: hidden(other_error + valgrind_block(*lines), recording) for lines in expected} == expected
    assert re.search(r"508 B +\{ known \}\n", sonde("leaks", recording, "--suppressions", "a.supp").stdout)


def test_a_file_from_windows_may_hold_both_formats():
    text = "\ufeff# known\n LEAK: calloc \n" + valgrind_block("  fun:*", "\tfun:_Z4make*")
    assert hidden_while_recording(text.replace("\n", "\r\n")) == CALLOC + TEMPLATE


@pytest.mark.skipif(not shutil.which("valgrind"), reason="valgrind is not installed")
def test_the_suppressions_that_valgrind_writes_hide_every_leak():
    report = run("valgrind", "-q", "--leak-check=full", "--gen-suppressions=all", program(), status=None).stderr
    blocks = re.findall(r"^\{.*?^\}\n", report, re.M | re.S)
    if not blocks:
        pytest.skip("valgrind cannot run the program here")
    assert hidden_while_recording("".join(blocks)) == ALL


@pytest.mark.sanitized
@pytest.mark.parametrize("text, message", [
    (valgrind_block("function:main"), "a.supp:4: 'function:main' is not a frame"),
    (valgrind_block("match-leak-kinds: sure", "..."), "a.supp:4: 'match-leak-kinds: sure' is not a list"),
    (valgrind_block(), "a.supp:1: this suppression is incomplete"),
    ("\n{\nknown\nMemcheck:Leak\nfun:main\n", "a.supp:2: this suppression is incomplete"),
])
def test_a_bad_suppression_is_refused_with_its_line(text, message):
    Path("a.supp").write_text(text)
    assert message in sonde("run", "--leaks", "--suppressions", "a.supp", "true", status=2).stderr
