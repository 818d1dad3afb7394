"""The exports that show time: samples are in order, and still add up to the totals."""

import json
from pathlib import Path

import pytest
from pytest import approx

from consumers import firefox_stacks, speedscope_profiles
from harness import LIBRARY, Folded, build, folded, record, sonde
from tracing import slices, timeline

pytestmark = pytest.mark.sanitized


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    path = tmp_path_factory.mktemp("time") / "stages.sonde"
    sonde("run", "-q", "-o", path, "--wall", 200, "-i", "100ms", "--", build("stages.c"))
    return path


def export(source, name, *options):
    sonde("export", source, "-o", name, "--force", *options)
    return json.loads(Path(name).read_text())


def stages_in(stacks):
    """The stages that a series of stacks goes through."""
    stages = [name for stack in stacks for name in stack if name in ("first", "second", "third")]
    return [stage for stage, previous in zip(stages, [None, *stages]) if stage != previous]


SELECTIONS = [("cpu",), ("wall",), ("wait",), ("allocated",), ("cpu", "--since", "73ms", "--ignore", "third"),
              ("wall", "--since", "73ms", "--until", "411ms", "--own")]


@pytest.mark.parametrize("selection", SELECTIONS, ids=" ".join)
def test_every_stack_has_its_total(recording, selection):
    expected = folded(recording, *selection)
    export(recording, "a.speedscope.json", "-m", *selection)
    assert list(speedscope_profiles("a.speedscope.json").values()) == [expected]
    [thread] = export(recording, "a.firefox.json", "-m", *selection)["threads"]
    found = Folded()
    for stack, weight in firefox_stacks(thread):
        found[stack] = found.get(stack, 0) + weight
    assert found == expected and thread["samples"]["time"] == sorted(thread["samples"]["time"])


def test_samples_are_in_order_of_time(recording):
    document = export(recording, "a.speedscope.json")
    names = [frame["name"] for frame in document["shared"]["frames"]]
    assert stages_in([names[frame] for frame in stack] for stack in document["profiles"][0]["samples"]) == [
        "first", "third"]
    [thread] = export(recording, "a.firefox.json", "-m", "wall")["threads"]
    assert stages_in(stack for stack, _ in firefox_stacks(thread))[:3] == ["first", "second", "third"]


def test_chrome_has_samples_and_states(recording):
    events = timeline(recording)
    samples = slices(events, "sample")
    assert stages_in(event["stack"][-1:] for event in samples) == ["first", "third"]
    assert sum(event["dur"] for event in samples if len(event["stack"]) == 1) * 1000 == folded(recording, "cpu").total()
    states = slices(events, "state")
    asleep = sum(event["dur"] for event in states if (event["name"], event.get("args")) == ("sleep", {"in": "second"}))
    assert float(asleep) == approx(200_000, rel=0.4) and "running" in {event["name"] for event in states}
    assert {"stages samples", "stages states"} <= {event["args"]["name"] for event in events if event["ph"] == "M"}


def test_firefox_has_phases_and_memory():
    program = build("every_table.c", "-finstrument-functions", LIBRARY, f"-Wl,-rpath,{LIBRARY.parent}")
    recording = record(program, "work", options=["--heap", "exact", "-i", "20ms"])
    document = export(recording, "a.firefox.json")
    markers = {thread["stringArray"][name] for thread in document["threads"] for name in thread["markers"]["name"]}
    assert "steady" in markers
    heap = [counter for counter in document["counters"] if counter["name"] == "live heap"]
    assert sum(sum(counter["samples"]["count"]) for counter in heap) == folded(recording, "live").total() > 0
    assert all(document["threads"][counter["mainThreadIndex"]]["pid"] == counter["pid"] for counter in heap)
