"""Lambdas, closures and overloads: each is a row of its own, is found by every spelling, and matches across builds."""

import re
from pathlib import Path

import pytest

from harness import PROGRAMS, build, folded, record, run, skip_if_older, sonde, sonde_json

CXX_BUILDS = [("g++", "-O2"), ("g++", "-O0"), ("clang++", "-O2")]
MANGLINGS = {"legacy": ("-Csymbol-mangling-version=legacy", "-Zunstable-options"),
             "v0": ("-Csymbol-mangling-version=v0",)}


def line_of(source, text):
    [number] = [n for n, line in enumerate((PROGRAMS / source).read_text().splitlines(), 1) if text in line]
    return number


def own_rows(recording):
    rows = sonde_json("top", recording, "--own", "-m", "allocs", "-n", "100")["rows"]
    return [row for row in rows if row["self"] and row["file"]]


def measured(recording, rule):
    """The value that `check` finds for the left side of a rule."""
    [result] = sonde_json("check", recording, f"{rule} <= 1000000")["rules"]
    return result["value"]


def focused(recording, pattern):
    return folded(recording, "allocs", "--focus", pattern).total()


def record_lambdas(compiler, *flags):
    return record(build("names_lambdas.cc", *flags, compiler=compiler))


def record_closures(mangling):
    return record(build("names_closures.rs", *MANGLINGS[mangling]))


@pytest.mark.parametrize("compiler, level", CXX_BUILDS)
@pytest.mark.sanitized
def test_lambdas_and_overloads_are_rows_at_their_own_lines(compiler, level):
    rows = {row["self"]: row for row in own_rows(record_lambdas(compiler, level))}
    expected = {1000: "tasks[0] =", 2000: "tasks[1] =", 100: "work(int count)", 200: "work(double count)",
                7: "fill(const char *)", 30: "fill(unsigned long count)"}
    assert {count: row["line"] for count, row in rows.items()} == {
        count: line_of("names_lambdas.cc", text) for count, text in expected.items()}
    assert [rows[count]["name"] for count in (100, 200, 7, 30)] == [
        "work(int)", "work(double)", "fill(char const*)", "fill(unsigned long)"]
    assert rows[1000]["name"] != rows[2000]["name"]


@pytest.mark.parametrize("compiler, level", CXX_BUILDS)
def test_a_merged_name_selects_all_and_a_full_name_selects_one(compiler, level):
    recording = record_lambdas(compiler, level)
    lambda_name = next(row["name"] for row in own_rows(recording) if row["self"] == 2000)
    expected = {"work": 300, "work(int)": 100, "work(char)": 0, "fill": 37, "plan": 3000,
                "plan::{lambda}::operator()": 3000, lambda_name: 2000}
    assert {name: measured(recording, f"allocs in {name}") for name in expected} == expected
    expected = {"^work$": 300, r"work\(double": 200, "^plan$": 3000, r"^plan::\{lambda\}": 3000}
    assert {pattern: focused(recording, pattern) for pattern in expected} == expected


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
@pytest.mark.sanitized
def test_they_match_across_a_rebuild_that_renumbers_them(compiler):
    before, after = record_lambdas(compiler, "-O2"), record_lambdas(compiler, "-O2", "-DREBUILT")
    rows = sonde_json("diff", before, after, "--own", "-m", "allocs")["rows"]
    changes = [(row["before"], row["after"]) for row in rows if row["before"] != row["after"]]
    assert sorted(changes) == [(200, 205), (2000, 2005)]


@pytest.mark.parametrize("compiler, debug", [("g++", "-g"), ("g++", "-g0"), ("clang++", "-g"), ("clang++", "-g0")])
def test_a_coroutine_includes_its_body(compiler, debug):
    skip_if_older(compiler, 11 if compiler == "g++" else 14, "coroutines")
    recording = record(build("names_coroutine.cc", "-std=c++20", debug, compiler=compiler))
    assert measured(recording, "allocs in app::render") == 1001  # The one more is its frame.


@pytest.mark.sanitized
def test_both_manglings_of_rust_give_the_same_rows():
    legacy, v0 = ({(row["name"], row["line"], row["self"]) for row in own_rows(record_closures(mangling))}
                  for mangling in MANGLINGS)
    assert legacy == v0
    assert {(name.replace("names_closures", "app"), line, count) for name, line, count in legacy} >= {
        (name, line_of("names_closures.rs", text), count) for name, text, count in [
            ("app::main::{closure#0}", "(0..10).", 10),
            ("app::main::{closure#1}", "(0..1000).", 1000),
            ("app::render::{closure#0}", "async fn render", 500),
            ("app::Cache::add", "fn add", 1),
            ("app::Plain::grow", "fn grow", 1),
            ("app::parse", "fn parse", 2),
            ("app::Describe::describe", "fn describe", 1),
            ("<app::Plain as core::convert::From<u8>>::from", "fn from(value: u8)", 1),
            ("<app::Plain as core::convert::From<u32>>::from", "fn from(value: u32)", 1),
        ]}


@pytest.mark.parametrize("mangling, symbol_text", [("legacy", "app::Cache<K,V>::add"), ("v0", "<app::Plain>::grow")])
def test_a_rust_function_is_found_by_every_spelling(mangling, symbol_text):
    recording = record_closures(mangling)
    expected = {"app::render": 500, "app::main::{{closure}}": 1010, "app::main::{closure#0}": 10,
                "app::Plain::grow": 1, symbol_text: 1}
    for name, count in expected.items():
        name = name.replace("app", "names_closures")
        assert measured(recording, f"allocs in {name}") == count, name
        assert focused(recording, f"^{re.escape(name)}$".replace("\\#", "#")) == count, name
    sonde("check", recording, "allocs in names_closures::render <= 10", status=3)


@pytest.mark.parametrize("mangling, pattern", [
    ("legacy", "names_closures::Plain::grow"),
    ("v0", "names_closures::Plain::grow"),
    ("legacy", "elsewhere::<impl names_closures::Plain>::grow"),
    ("v0", "<names_closures::Plain>::grow"),
])
def test_a_suppression_takes_each_spelling(mangling, pattern):
    Path("known.supp").write_text(f"leak:{pattern}\n")
    program = build("names_closures.rs", *MANGLINGS[mangling])
    assert folded(record(program, options=["--leaks"], status=23), "leaked").total() == 1000
    assert folded(record(program, options=["--leaks", "--suppressions", "known.supp"]), "leaked").total() == 0


def test_a_suppression_takes_the_name_that_lambdas_share():
    Path("app.cc").write_text("#include <cstdlib>\nvoid *volatile kept;\n"
                              "int main() { [] { for (int i = 0; i < 10; i++) kept = std::malloc(8); }(); }")
    run("g++", "-O2", "-g", "app.cc", "-o", "app")
    Path("known.supp").write_text("leak:^main::{lambda}::operator()$\n")
    assert folded(record("./app", options=["--leaks"], status=23), "leaked").total() == 72
    assert folded(record("./app", options=["--leaks", "--suppressions", "known.supp"]), "leaked").total() == 0


def test_the_report_puts_each_cost_beside_its_line():
    sites = sonde_json("report", record(build("names_two_lines.c", "-fno-builtin")))["metrics"]["allocs"]["sites"]
    assert [(site["value"], site["line"]) for site in sites] == [
        (count, line_of("names_two_lines.c", f"{count} here")) for count in (700, 300)]


def test_where_is_never_the_line_of_a_definition():
    recording = record(build("names_two_lines.c", "-fno-builtin"))
    for command, title in (["top"], "Defined at"), (["tree"], "Defined at"), (["top", "--by", "line"], "Where"):
        table = sonde(*command, recording, "-m", "allocs", env={"COLUMNS": "200"}).stdout
        assert re.findall("Defined at|Where", table) == [title]
