"""The report finds bursts and stalls by itself, and says nothing of the kind about steady programs."""

import re
import shlex

import pytest
from pytest import approx

from harness import build, new_recording_path, record, sonde, sonde_json
from terminal import sonde_line, terminal

MS = 10**6
pytestmark = pytest.mark.sanitized


def record_spikes(mode, milliseconds, *options):
    """The recording, its bursts and stalls, and the clock times at which the program's spikes began and ended."""
    path = new_recording_path()
    printed = sonde("run", "-q", "-o", path, *options, "--", build("spikes.c"), mode, milliseconds).stdout
    findings = [finding for finding in sonde_json("report", path)["findings"] if finding["kind"] in ("burst", "stall")]
    return path, findings, [tuple(map(int, line.split())) for line in printed.splitlines()]


def test_a_burst_is_found_with_when_how_long_how_often_and_its_stack():
    recording, [burst], spikes = record_spikes("burst", 1800)
    assert (burst["kind"], burst["thread"]) == ("burst", "spikes") and {"rehash", "compact"} <= set(burst["stack"])
    # On a loaded machine a burst can be cut in pieces, or spread too thin to be one.
    assert burst["count"] >= 2 and burst["until"] - burst["since"] >= 20 * MS
    assert any(began - 8 * MS <= burst["unix_time"] < ended for began, ended in spikes)
    report = sonde("report", recording).stdout
    assert "compact" in "".join(report.splitlines()[:24])
    command = shlex.split(re.search(r"`sonde (top.*?)`", burst["advice"])[1])
    assert "rehash" in {row["name"] for row in sonde_json(*command, recording)["rows"][:2]}

    with terminal(sonde_line("view", recording), width=100, height=30) as window:
        window.wait_for("Function")
        window.press("6", "n", until=r"its stacks over time(?s:.*)▏compact(?s:.*)▏rehash")
        window.press("+", "+", "+", "+", "+", "+", "+", "+", until=r"On CPU \d\.\d{4}s")
        window.press("1", until=r"CPU time [\d.]+ m?s · \d\.\d{4}s to \d\.\d{4}s")


def test_a_shell_that_waits_for_one_child_after_another_has_no_stall():
    script = "for i in 1 2 3 4; do sleep 0.1; done; : $(sleep 0.1); for i in 1 2 3 4; do sleep 0.1; done"
    recording = record("sh", "-c", script, options=["--wall", 200])
    assert [finding for finding in sonde_json("report", recording)["findings"] if finding["kind"] == "stall"] == []


def test_a_stall_is_found_with_wall():
    _, [stall], [(began, ended)] = record_spikes("stall", 900, "--wall", 200)
    assert (stall["kind"], stall["name"], stall["count"]) == ("stall", "reload", 1)
    assert stall["stack"][0] == "[wait: sleep]" and stall["unix_time"] == approx(began, abs=40 * MS)
    assert stall["until"] - stall["since"] == approx(ended - began, abs=60 * MS)


@pytest.mark.parametrize("mode", ["steady", "stages", "script", "rounds"])
def test_a_program_without_spikes_gets_no_such_finding(mode):
    assert record_spikes(mode, 900, "--wall", 100)[1] == []
