"""Reads exports through the programs that they are meant for."""

import collections
import json
import re
import xml.etree.ElementTree as ElementTree
from pathlib import Path

import jsonschema

from harness import BUILD, ROOT, Folded, run

SPEEDSCOPE_SCHEMA = ROOT / "web/node_modules/speedscope/dist/release/file-format-schema.json"
SVG = "{http://www.w3.org/2000/svg}"


def pprof(source, *options):
    """Newer versions of Go compile pprof when it is first used, so the cache outlasts the session."""
    return run("go", "tool", "pprof", *options, source, env={"GOCACHE": BUILD / "go-cache"}, timeout=600).stdout


def pprof_types(source):
    """The sample types, as "cpu/nanoseconds[dflt]"."""
    return re.search(r"^Samples:\n(.*)", pprof(source, "-raw"), re.M)[1].split()


def pprof_total(source, *options):
    """The sum of a sample type, by default the default one, in its own unit."""
    header, *lines = pprof(source, "-raw", *options).split("Samples:\n")[1].split("\nLocations")[0].splitlines()
    column = ["[dflt]" in name for name in header.split()].index(True)
    return sum(int(line.split(":")[0].split()[column]) for line in lines if re.match(r"[-\d ]+:", line))


def pprof_stacks(source, *options):
    """Of a profile whose unit is a count."""
    stacks = Folded()
    for trace in re.split(r"-{11}\+-+\n", pprof(source, "-traces", *options))[1:-1]:
        value, frames = re.search(r"^ *(-?\d+) {3}(.*)", trace, re.M | re.S).groups()
        stack = tuple(line.strip().removesuffix(" (inline)") for line in reversed(frames.splitlines()))
        stacks[stack] = stacks.get(stack, 0) + int(value)
    return Folded({stack: value for stack, value in stacks.items() if value})


def callgrind_costs(path, *options):
    """The first event's total, and its cost by function name."""
    text = run("callgrind_annotate", "--auto=no", "--threshold=100", "--show-percs=no", *options, path).stdout
    total = int(re.search(r"^ *([\d,]+|\.) .*PROGRAM TOTALS", text, re.M)[1].replace(",", "").replace(".", "0"))
    costs = collections.Counter()
    for cost, name in re.findall(r"^ *([\d,]+) +(?:\?\?\?|/[^:]*):(.*?)(?: \[[^][]*\])?$", text, re.M):
        costs[name] += int(cost.replace(",", ""))
    return total, costs


def speedscope_profiles(path):
    """Each profile's stacks by its name, after checking the file against speedscope's schema."""
    assert SPEEDSCOPE_SCHEMA.exists(), "run `npm ci` in web/"
    document = json.loads(Path(path).read_text(encoding="utf-8"))
    jsonschema.validate(document, json.loads(SPEEDSCOPE_SCHEMA.read_text()))
    names = [frame["name"] for frame in document["shared"]["frames"]]
    profiles = {}
    for profile in document["profiles"]:
        stacks = profiles[profile["name"]] = Folded()
        assert profile["endValue"] == sum(profile["weights"])
        assert len(profile["samples"]) == len(profile["weights"])
        for frames, weight in zip(profile["samples"], profile["weights"]):
            assert weight > 0
            stack = tuple(names[frame] for frame in frames)
            stacks[stack] = stacks.get(stack, 0) + weight
    return profiles


def firefox_stacks(thread):
    """The samples of a thread of the Firefox Profiler's format, each as its stack and its weight in Sonde's unit."""
    tables = [table for table in thread.values() if isinstance(table, dict)]
    assert all(len(column) == table["length"] for table in tables for column in table.values() if type(column) is list)
    stacks = []
    for frame, prefix in zip(thread["stackTable"]["frame"], thread["stackTable"]["prefix"]):
        name = thread["stringArray"][thread["funcTable"]["name"][thread["frameTable"]["func"][frame]]]
        stacks.append((*(() if prefix is None else stacks[prefix]), name))
    samples = thread["samples"]
    scale = 10**6 if samples["weightType"] == "tracing-ms" else 1
    rows = zip(samples["stack"], samples["weight"])
    return [(stacks[stack], round(weight * scale)) for stack, weight in rows if stack is not None]


HEAP_SNAPSHOT_READER = """
import { createReadStream } from "node:fs";
import { parse } from "heap-snapshot-toolkit";
const snapshot = await parse(createReadStream(process.argv[1], "utf-8"));
const sizes = [];
for (const nodes = snapshot.allNodes(); nodes.hasNext(); nodes.next())
    sizes.push([nodes.item().name(), nodes.item().retainedSize()]);
console.log(JSON.stringify({ total: snapshot.getStatistics().total, sizes }));
process.exit(0);
"""


def heap_snapshot_sizes(path):
    """The total, and each node's name with its retained size, as the code of Chrome's DevTools works them out."""
    found = json.loads(run("node", "--input-type=module", "-e", HEAP_SNAPSHOT_READER, Path(path).resolve(),
                           cwd=ROOT / "web").stdout.splitlines()[-1])
    return found["total"], [tuple(node) for node in found["sizes"]]


Box = collections.namedtuple("Box", "name figures x y width colour")


def svg_boxes(path):
    """The boxes of a flame graph, the root first."""
    boxes = []
    for title, rect, _ in ElementTree.parse(path).find(f"{SVG}g[@id='frames']"):
        name, figures = title.text.rsplit(" (", 1)
        boxes.append(Box(name, figures[:-1], *(float(rect.get(key)) for key in ("x", "y", "width")), rect.get("class")))
    return boxes
