"""CPU and wall samples keep their time, so that ranges over them are exact."""

import pytest
from pytest import approx

from harness import build, folded, new_recording_path, sonde, sonde_json
from released import sql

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
    assert early.total("first") == whole.total("first") == approx(150 * MS, rel=0.3) and early.total("third") == 0
    assert late.total("third") == whole.total("third") == approx(120 * MS, rel=0.3) and late.total("first") == 0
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
