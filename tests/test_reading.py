"""top and tree give the figures that the metrics define, on recordings whose contents are known."""

import collections
import csv
import io
import json
import random

import pytest

from harness import sonde
from synthetic import LIBC, MS, SECOND, Frame, Recording

pytestmark = pytest.mark.sanitized

VECTOR = "/usr/include/c++/12/bits/stl_vector.h"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "app.sonde"


def table(*arguments):
    return json.loads(sonde(*arguments, "--json").stdout)


def column(path, name, *options, key="name"):
    return {row[key]: row[name] for row in table("top", path, *options)["rows"] if row[name]}


def selves(path, *options, key="name"):
    return column(path, "self", *options, key=key)


def test_recursion_counts_once_in_totals(path):
    with Recording(path) as r:
        r.add("main;walk;visit;walk;visit;walk", cpu=12 * MS)
        r.add("main;walk;visit", cpu=4 * MS)
        r.add("main", cpu=8 * MS)
    assert selves(path) == {"walk": 12 * MS, "main": 8 * MS, "visit": 4 * MS}
    assert column(path, "total") == {"main": 24 * MS, "walk": 16 * MS, "visit": 16 * MS}
    assert [row["name"] for row in table("top", path, "--sort", "total", "-n", "2")["rows"]] == ["main", "walk"]
    assert list(selves(path, "--threshold", "40")) == ["walk"]


def test_groupings(path):
    with Recording(path) as r:
        r.add(["main", Frame("parse", file="/src/parse.c", line=7)], cpu=4 * MS)
        r.add(["main", Frame("parse", file="/src/parse.c", line=9)], cpu=8 * MS, thread=r.thread("worker"))
        r.add(["main", Frame(None, module=LIBC, address=0x1234)], cpu=16 * MS, thread=r.process("child"))
    assert selves(path) == {"parse": 12 * MS, "libc.so.6+0x1234": 16 * MS}
    assert selves(path, "--by", "line", key="line") == {7: 4 * MS, 9: 8 * MS, None: 16 * MS}
    assert selves(path, "--by", "file") == {"/src/parse.c": 12 * MS, "libc.so.6": 16 * MS}
    assert selves(path, "--by", "module") == {"app": 12 * MS, "libc.so.6": 16 * MS}
    assert selves(path, "--by", "thread") == {"app": 4 * MS, "worker": 8 * MS, "child": 16 * MS}
    assert selves(path, "--by", "command") == {"app": 12 * MS, "child": 16 * MS}
    assert selves(path, "--thread", "work*") == {"parse": 8 * MS}
    assert selves(path, "--process", "1100") == selves(path, "--process", "ch?ld") == {"libc.so.6+0x1234": 16 * MS}


@pytest.fixture
def rising_and_falling(path):
    """Live is 100, 400, 150 and 50 bytes at the checkpoints, and reaches 1,000 between two of them."""
    with Recording(path) as r:
        r.add("main;a", allocs=1, allocated=100, peak=100)
        r.checkpoint()
        r.add("main;b", allocs=2, allocated=900, frees=1, freed=600, peak=900)
        r.checkpoint()
        r.add("main;b", frees=1, freed=300)
        r.add("main;c", allocs=1, allocated=50)
        r.checkpoint()
        r.add("main;a", frees=1, freed=100)
    return path


@pytest.mark.parametrize("options, expected", [
    ("-m peak", {"a": 100, "b": 900}),
    ("-m peak --until 3s", {"a": 100, "b": 300}),
    ("-m peak --since 3s", {"a": 100, "c": 50}),
    ("-m live", {"c": 50}),
    ("-m live --since 1s --until 2s", {"a": 100, "b": 300}),
    ("-m LIVE_BLOCKS --until 3", {"a": 1, "c": 1}),
    ("-m growth --since 2s", {"a": -100, "b": -300, "c": 50}),
    ("-m allocated --since 1s --until 3s", {"b": 900, "c": 50}),
    ("-m freed --since=-1s", {"a": 100}),
    ("-m allocs --since 1.1s --until 1.2s", {"b": 2}),
])
def test_heap_metrics_over_time(rising_and_falling, options, expected):
    assert selves(rising_and_falling, *options.split()) == expected


def test_snapping_is_said(rising_and_falling):
    assert "1.00 s to 3.00 s" in sonde("top", rising_and_falling, "-m", "allocs", "--since=1.2s", "--until=2.9s").stderr
    assert "snapped" not in sonde("top", rising_and_falling, "-m", "allocs", "--since=1s").stderr


def test_peak_of_several_processes_is_the_largest(path):
    with Recording(path) as r:
        r.add("main;small", allocs=1, allocated=100, peak=100)
        r.add("main;large", allocs=1, allocated=700, peak=700, thread=r.process("child"))
    assert selves(path, "-m", "peak") == {"large": 700}
    assert selves(path, "-m", "peak", "--process", "app") == {"small": 100}
    assert selves(path, "-m", "peak", "--by", "process") == {"app": 100, "child": 700}


def test_equal_stacks_are_merged(path):
    with Recording(path) as r:
        r.add("main", allocs=1, allocated=64)
        r.add(r.insert("stack_run", parent=0, location=1, callers=""), frees=1, freed=64)
    assert table("top", path, "-m", "live")["rows"] == []


def test_own_code_is_found_by_module_and_path(path):
    with Recording(path) as r:
        r.add(["main", Frame("load", file="/home/user/std/load.cc"), Frame("push_back", file=VECTOR, inlined=True),
               Frame("grow", file=VECTOR)], allocs=1)
        r.add(["main", "my::std::copy", Frame("strdup", file="./string/strdup.c", module=LIBC)], allocs=2)
        r.add(["main", Frame("de", file="/root/.cargo/registry/src/x/de.rs"), Frame("f", file="/rustc/1/a.rs")],
              allocs=4)
        r.add([Frame("init", file=None, module=LIBC)], allocs=8)
    assert selves(path, "-m", "allocs", "--own") == {"load": 1, "my::std::copy": 2, "main": 4, "[no own code]": 8}
    assert selves(path, "-m", "allocs", "--own", "--focus", "strdup") == {"my::std::copy": 2}
    assert selves(path, "-m", "allocs", "--own-path", "/home/user/std/") == {"load": 1, "[no own code]": 14}


def test_failed_repetitions_are_never_silent(path):
    with Recording(path) as r:
        r.add("main;work", phase=r.phase("decode", 0), allocs=3, allocated=30)
        r.add("main;work", phase=r.phase("decode", 1, failure="preempted"), allocs=5, allocated=50)
        r.add("main", allocs=1, allocated=10)
    assert selves(path, "-m", "allocs") == {"work": 3, "main": 1}
    assert selves(path, "-m", "allocs", "--phase", "decode", "--include-failed") == {"work": 8}
    assert selves(path, "-m", "live") == {"work": 80, "main": 10}
    for metric in ("allocs", "live"):
        assert "1 failed phase repetition" in sonde("top", path, "-m", metric).stderr


@pytest.mark.parametrize("options, status, words", [
    ("-m leaked", 1, "--leaks"), ("-m wait", 1, "--wall"), ("-m calls", 1, "--trace"), ("-m cpu", 1, "--cpu"),
    ("-m bogus", 2, "live-blocks"), ("--by colour", 2, "module"), ("--focus (", 2, "regular expression"),
    ("--process nobody", 1, "app (1000)"), ("--thread nobody", 1, "app"), ("--phase none", 1, "no phase"),
    ("--since 1h", 1, "ends at"), ("--since 0.9s --until 0.1s", 2, "after its end"), ("--since soon", 2, "soon"),
    ("--focus nothing", 0, "matches no function"), ("--ignore main", 0, "matches the filters"),
])
def test_what_cannot_be_shown_is_explained(path, options, status, words):
    with Recording(path, cpu_hz=None) as r:
        r.add("main", allocs=1, allocated=8, peak=8)
    assert words in sonde("top", path, *options.split(), status=status).stderr


def test_estimates_have_intervals(path):
    weight = 512 << 10
    with Recording(path, heap_interval=weight) as r:
        r.add("main;load", allocs=100, allocated=100 * weight, allocated_var=100 * weight ** 2)
    row = table("top", path, "-m", "allocated")["rows"][0]
    # The score interval of a Poisson count of 100.
    assert (row["self_low"] / weight, row["self_high"] / weight) == pytest.approx((82.23, 121.61), abs=0.01)
    for command in ("top", "tree"):
        assert "~50.0 MiB" in sonde(command, path, "-m", "allocated").stdout


def test_trees(path):
    with Recording(path) as r:
        r.add("main;a;leaf", cpu=4 * MS)
        r.add(["main", "b", Frame("leaf", inlined=True)], cpu=8 * MS)
        r.add("main;b", cpu=8 * MS)

    def shape(*options):
        return [(row["depth"], row["name"], row["total"] // MS) for row in table("tree", path, *options)["rows"]]
    assert shape() == [(0, "main", 20), (1, "b", 16), (2, "leaf", 8), (1, "a", 4), (2, "leaf", 4)]
    assert shape("--callers") == [(0, "leaf", 12), (1, "b", 8), (2, "main", 8), (1, "a", 4), (2, "main", 4),
                                  (0, "b", 8), (1, "main", 8)]
    assert shape("--threshold", "30", "--depth", "2") == [(0, "main", 20), (1, "b", 16)]


def test_hostile_names_stay_text(path):
    names = ["\x1b[2J\x07", "a,\"b\"\nc", "=1+1", "名前" * 3000, b"bad\xff", "%s%n"]
    with Recording(path, command=["./\x1b]0;x\x07", "%n"]) as r:
        for name in names:
            r.add(["main", Frame(name, file=name)], cpu=4 * MS, allocs=1, allocated=8, peak=8)
    for command in ("report", "top", "tree"):
        text = sonde(command, path).stdout
        assert "\x1b" not in text and "\x07" not in text
        json.loads(sonde(command, path, "--json").stdout)
    assert set(selves(path)) == {name for name in names if isinstance(name, str)} | {"bad\ufffd"}
    functions = {row["name"] for row in csv.DictReader(io.StringIO(sonde("top", path, "--csv").stdout))}
    assert {"a,\"b\"\nc", "'=1+1"} <= functions


@pytest.mark.parametrize("seed", range(3))
def test_random_histories_match_a_direct_sum(path, seed):
    """Whichever side of the keyframe a range falls on, and through the SQL views too."""
    rng = random.Random(seed)
    events = []
    with Recording(path) as r:
        for second in range(1, 21):
            for _ in range(10):
                events.append((second, rng.choices("abcde", k=rng.randint(1, 6)), rng.randint(1, 1000)))
                r.add(events[-1][1], allocs=1, allocated=events[-1][2])
            r.checkpoint(SECOND)
            if second == 15:
                r.keyframe()
    for since, until in [(0, 20), (0, 13), (2, 19), (16, 18), sorted(rng.sample(range(21), 2))]:
        totals = collections.Counter()
        for second, stack, size in events:
            totals.update({name: size for name in stack if since < second <= until})
        assert column(path, "total", "-m", "allocated", "--since", since, "--until", until) == totals
    folded = collections.Counter()
    for _, stack, size in events:
        folded[";".join(stack)] += size
    sql = "SELECT folded, sum(allocated) AS bytes FROM totals JOIN stacks ON id = stack GROUP BY 1"
    assert {row["folded"]: row["bytes"] for row in table("query", path, sql)["rows"]} == folded
