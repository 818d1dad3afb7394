"""CPU and wall samples keep their time, so that ranges over them are exact."""

import sqlite3
from contextlib import closing

import pytest
from pytest import approx

from harness import build, folded, new_recording_path, sonde, sonde_json
from released import sql
from runtime_checks import sampled

MS = 10**6
pytestmark = pytest.mark.sanitized


def record_stages(*options, flags=(), arguments=(), status=0):
    """The recording, and the four moments around the stages as times of the recording."""
    path = new_recording_path()
    command = build("stages.c", *flags), *arguments
    result = sonde("run", "-o", path, "--heap", "off", *options, "--", *command, status=None)
    if "refuses perf events" in result.stderr:
        pytest.skip("perf events are forbidden here")
    assert result.returncode == status, result.stderr
    [(origin,)] = sql(path, "SELECT unix_time FROM run")
    return path, [int(line) - origin for line in result.stdout.split()[:4]]


def between(since, until):
    return "--since", f"{since}ns", "--until", f"{until}ns"


@pytest.mark.parametrize("how", [{}, {"flags": ["-static"]}, {"arguments": ["die"], "status": 137}],
                         ids=["runtime", "perf", "killed"])
def test_a_range_inside_a_checkpoint_has_its_own_samples_alone(how):
    recording, marks = record_stages("-i", "1h", **how)
    whole = folded(recording, "cpu")
    early, late = folded(recording, "cpu", *between(*marks[:2])), folded(recording, "cpu", *between(*marks[2:]))
    assert early.total("first") == whole.total("first") == sampled(150 * MS) and early.total("third") == 0
    assert late.total("third") == whole.total("third") == sampled(120 * MS) and late.total("first") == 0
    assert "snapped" not in sonde("top", recording, *between(*marks[:2])).stderr
    assert sonde_json("top", recording, *between(*marks[:2]))["since"] == marks[0]


def test_neighbouring_ranges_add_up_to_the_whole():
    recording, marks = record_stages("-i", "30ms", "--cpu", 2000)
    cuts = [marks[0] + 51 * MS, marks[2] + 33 * MS]
    parts = [folded(recording, "cpu", *options) for options in
             (["--until", f"{cuts[0]}ns"], between(*cuts), ["--since", f"{cuts[1]}ns"])]
    whole = folded(recording, "cpu")
    assert all(part.total() for part in parts)
    assert {stack: sum(part.get(stack, 0) for part in parts) for stack in whole} == whole


def test_wall_time_in_a_range_is_as_long_as_the_range():
    recording, marks = record_stages("--wall", 500)
    middle = (marks[1] + marks[2]) // 2
    asleep = folded(recording, "wall", *between(middle - 15 * MS, middle + 15 * MS))
    assert asleep.total() == approx(30 * MS, abs=0.2 * MS) and asleep.total("first") + asleep.total("third") == 0
    assert folded(recording, "wait", *between(*marks[1:3])).total("second", "[wait: sleep]") > 100 * MS
    busy = folded(recording, "wall", *between(*marks[2:]))
    assert busy.total("third") > 60 * MS and busy.total("first") == 0


def test_other_metrics_still_snap_and_say_so():
    recording, marks = record_stages("--heap", "exact")
    assert "snapped to checkpoints" in sonde("top", recording, "-m", "allocs", *between(*marks[:2])).stderr


def test_without_times_a_range_snaps():
    recording, marks = record_stages("--sample-times", "off", "-i", "1h")
    assert sql(recording, "SELECT count(*) FROM sample_block") == [(0,)]
    assert "snapped to checkpoints" in sonde("top", recording, *between(*marks[:2])).stderr
    assert folded(recording, "cpu", *between(*marks[:2])) == folded(recording, "cpu")


def test_thinned_samples_leave_totals_whole_and_say_so():
    recording, marks = record_stages("--sample-times", "1kB", "--cpu", 250, "--wall", 1000, "-i", "10ms")
    assert sql(recording, "SELECT sum(length(data)) FROM sample_block")[0][0] < 1000
    assert folded(recording, "cpu").total("first") == sampled(150 * MS)
    notes = sonde("top", recording, *between(marks[0] + MS, marks[1] - MS)).stderr
    assert "thinned" in notes or "snapped" in notes


@pytest.fixture(scope="module")
def in_berlin(tmp_path_factory):
    """A recording that was made at UTC+1, and began on 1 March 2026 at 23:59:59.9 there."""
    path = tmp_path_factory.mktemp("clock") / "a.sonde"
    sonde("run", "-q", "-o", path, "--heap", "off", "--", build("stages.c"), env={"TZ": "CET-1"})
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.execute("UPDATE run SET unix_time = 1772405999900000000")
        database.execute("VACUUM")
    return path


@pytest.mark.parametrize("text", [
    "00:00:00.150", " 0:00:00,15 ", "12:00:00.150 am", "2026-03-02 00:00:00.150", "2026-03-02T00:00:00.150000000",
    "2026-03-01T23:00:00.15Z", "2026-03-01t23:00:00.15z", "2026-03-02T08:00:00.150+09:00", "23:00:00.150 UTC",
    "2026-03-01 18:00:00.150 -0500 EST", "2026-03-02 00:00:00.150 CET", "2026-03-02 00:00:00.15+01",
    "2026/03/02 00:00:00.150", "[02/Mar/2026:00:00:00.150 +0100]", "Mar  2 00:00:00.150", "02 Mar 2026 00:00:00.150",
    "[Mon Mar 02 00:00:00.150000 2026]", "Sun, 01 Mar 2026 23:00:00.150 GMT", "Mon Mar  2 00:00:00.15 CET 2026",
    "I0302 00:00:00.150000", '"2026-03-02 00:00:00,150"\r', "1772406000.15", "@1772406000.150", "1772406000150",
    "1772406000150000000",
])
def test_a_clock_time_is_taken_as_logs_write_it(in_berlin, text):
    assert sonde_json("top", in_berlin, "--since", text, env={"TZ": "CET-1"})["since"] == 250 * MS


def test_a_clock_time_may_be_in_the_readers_zone_or_in_the_recordings(in_berlin):
    for text in "08:00:00.150", "00:00:00.150":
        assert sonde_json("top", in_berlin, "--until", text, env={"TZ": "JST-9"})["until"] == 250 * MS
    assert sonde_json("top", in_berlin, "--since", "23:59:59", env={"TZ": "CET-1"})["since"] == 0
    assert sonde("diff", in_berlin, "--range", "..00:00:00.150", "--vs", "00:00:00.150..", status=None).stderr.count(
        "clock time") == 0


@pytest.mark.parametrize("option, text, status, complaint", [
    ("--since", "00:10", 1, "after the recording"),
    ("--until", "2026-03-01 23:59:00", 1, "from 2026-03-01 23:59:59.900 +0100"),
    ("--since", "25:00:00", 2, "not a clock time"),
    ("--since", "00:00:00 PST", 2, "add UTC or +01:00"),
    ("--since", "03/02/2026 00:00:00", 2, "not a clock time"),
])
def test_a_clock_time_that_cannot_be_placed_is_refused(in_berlin, option, text, status, complaint):
    assert complaint in sonde("top", in_berlin, option, text, status=status, env={"TZ": "CET-1"}).stderr
