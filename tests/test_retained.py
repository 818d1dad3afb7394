"""--retainers, `sonde retained` and the metric `retained`, on heaps whose owners are known."""

import random
from pathlib import Path

import pytest

from consumers import heap_snapshot_sizes, svg_boxes
from harness import (ALLOCATORS, SONDE, WATCHDOG_SECONDS, allocator_library, build, folded, record, record_unharmed,
                     run, sonde, sonde_json)
from injecting import injected, needs_injection, running
from library_programs import LINK
from terminal import sonde_line, terminal

RETAINERS = ["--retainers"]
PATIENT = ("--timeout", WATCHDOG_SECONDS)


def shapes(*flags):
    return build("retained_shapes.c", *flags)


def steps_in(document):
    """The bytes and blocks of each path."""
    paths, steps = {None: ()}, {}
    for row in document["rows"]:
        path = paths[row["id"]] = (*paths[row["parent"]], row["name"])
        before = steps.get(path, (0, 0))
        steps[path] = (before[0] + row["bytes"], before[1] + row["blocks"])
    return steps


def steps_of(recording, *options):
    return steps_in(sonde_json("retained", recording, *options))


SHOP = {
    ("shop", "orders"): (100 * (16 + 64), 200),
    ("shop", "orders", "text"): (100 * 64, 100),
    ("shop", "index", "by_key"): (63 * 24, 63),
    ("shop", "index", "name"): (304, 1),
    ("shop", "[shared]", "[by first_alias, second_alias]"): (512, 1),
    ("shop", "either", "[allocated in list_of]", "[allocated in text_of]"): (32, 1),  # A union's type is not guessed.
    ("[shared]", "[by left_owner, right_owner]"): (1008, 1),
    ("per_thread",): (2000, 1),
    ("hidden",): (3008, 1),
    ("[thread keeper]", "[stack of hold_on_stack]"): (7008, 1),
}


def assert_shop(steps):
    assert {path: steps.get(path) for path in SHOP} == SHOP
    assert not any(name in path for path in steps for name in ("next", "left", "right"))


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_every_kind_of_root_and_step_has_its_exact_size(allocator):
    path = record_unharmed(shapes(), options=RETAINERS, env={"LD_PRELOAD": allocator_library(allocator)})
    assert_shop(steps_of(path))
    assert folded(path, "retained").total() == folded(path, "live").total()
    assert b"a secret of the program" not in path.read_bytes()


@pytest.mark.parametrize("flags", [("-O0",), ("-gdwarf-4",), ("-no-pie",), ("-fdebug-types-section",)], ids=" ".join)
def test_fields_are_named_however_the_program_was_built(flags):
    assert_shop(steps_of(record(shapes(*flags), options=RETAINERS)))


def test_without_debug_information_steps_are_named_by_their_sites():
    steps = steps_of(record(shapes("-g0"), options=RETAINERS))
    assert steps["shop", "[allocated in fill]", "[allocated in tree_of]"] == (63 * 24, 63)


def test_the_container_that_never_evicts_comes_first():
    path = record(build("retained_registry.cc"), 1000, options=RETAINERS)
    steps = steps_of(path)
    assert list(steps)[:2] == [("g_registry",), ("g_registry", "audit")]
    assert steps["g_handlers", "[class Uploader]"] == (3 * (8 + 4096), 3)
    blobs = steps_of(path, "--site", "make_blob")
    owners = {path[-1]: blocks // 2 for path, (_, blocks) in blobs.items() if path[-1].startswith(("[by", "au", "ca"))}
    assert owners == {"audit": 450, "cache": 40, "[by audit, cache]": 40, "[by cache, recent]": 10,
                      "[by audit, cache, recent]": 10}
    assert "no live block was allocated in 'nowhere'" in sonde("retained", path, "--site", "nowhere", status=1).stderr


def test_rust_statics_and_arcs():
    profile = folded(record(build("retained_statics.rs"), options=RETAINERS), "retained")
    payload = "[allocated in retained_statics::payload]"
    assert profile.total("retained_statics::TABLE", payload) == 500 * 1000
    assert profile.total("retained_statics::STATE", "sessions", payload) == 90 * 2000
    assert profile.total("retained_statics::STATE", "[by pinned, sessions]", payload) == 10 * 2000


def test_the_blocks_of_a_pool_hold_and_are_held():
    steps = steps_of(record(shapes("-DWITH_LIBRARY", *LINK), "pool", options=RETAINERS))
    assert (steps["long_list", ], steps["long_list", "text"]) == ((10 * 80, 20), (10 * 64, 10))


def test_a_list_of_a_million_nodes_is_one_step():
    steps = steps_of(record(shapes(), "list", 1_000_000, options=RETAINERS), "--focus", "long_list")
    assert steps == dict.fromkeys([("long_list",), ("long_list", "[allocated in list_of]")], (16_000_000, 1_000_000))


BLOCKS, ROOTS = 40, range(40, 43)


def reached(edges, starts, without=None):
    found, waiting = set(), list(starts)
    while waiting:
        node = waiting.pop()
        if node not in found and node != without:
            found.add(node)
            waiting += [target for holder, target in edges if holder == node]
    return found


@pytest.mark.parametrize("seed", range(20))
def test_dominators_are_those_of_a_naive_computation(seed):
    choose = random.Random(seed)
    edges = {(choose.randrange(max(0, node - 1 - seed % 5), node), node) for node in range(1, BLOCKS)}
    edges |= {(choose.randrange(BLOCKS), choose.randrange(BLOCKS)) for _ in range(2 * seed)}
    edges |= {(ROOTS[0], 0), *((choose.choice(ROOTS), choose.randrange(BLOCKS)) for _ in range(seed % 4))}
    text = "".join(f"{holder} {target}\n" for holder, target in sorted(edges))
    profile = folded(record(shapes(), "graph", options=RETAINERS, input=text), "retained")

    def name(node):
        return f"root_{node - BLOCKS}" if node in ROOTS else f"[allocated in make_{node // 8 + 1}{node % 8}]"

    everything = reached(edges, ROOTS)
    for node in everything:
        freed = everything - reached(edges, ROOTS, without=node)
        assert profile.total(name(node)) == sum(8 * BLOCKS + 16 * block for block in freed if block < BLOCKS)
    for stack in profile:
        if stack[0] == "[shared]" and "make_" in stack[2]:
            block = next(node for node in range(BLOCKS) if name(node) == stack[2])
            assert stack[1] == f"[by {', '.join(name(root) for root in ROOTS if block in reached(edges, [root]))}]"


def test_two_scans_of_a_running_process_show_which_owner_grew():
    with running(SONDE, "run", "-q", "--heap", "exact", "-o", "run.sonde", "--", shapes(), "serve") as server:
        pid = server.do(0)
        assert_shop(steps_in(sonde_json("ctl", pid, "retained", *PATIENT)))
        sonde("ctl", pid, "dump", "before.sonde")
        server.do(1000)
        assert "orders" in sonde("ctl", pid, "retained", *PATIENT).stdout
        sonde("ctl", pid, "dump", "after.sonde")
    rows = sonde_json("diff", "before.sonde", "after.sonde", "-m", "retained")["rows"]
    assert {row["name"] for row in rows[:2]} == {"shop", "orders"}
    assert steps_of("after.sonde")["shop", "orders"] == (1100 * 80, 2200)


def test_a_process_without_a_recorder_is_scanned_again_and_again():
    with running(shapes("-Wl,--no-as-needed", *LINK), "serve", env={"SONDE_HEAP": "exact"}) as server:
        for orders in (100, 200):
            assert steps_in(sonde_json("ctl", server.pid, "retained", *PATIENT))["shop", "orders"][1] == 2 * orders
            server.do(100)


@needs_injection
def test_after_an_injection_the_standing_says_that_earlier_blocks_are_unknown():
    with running(shapes(), "serve") as server, injected(server.pid, "--heap", "exact"):
        server.do(1000)
        document = sonde_json("ctl", server.pid, "retained", *PATIENT)
        server.do(0)
    steps = steps_in(document)
    assert document["standing"]["kind"] == "partial"
    assert steps["[unknown memory]", ][0] >= 990 * 80
    assert steps["[shared]", "[by left_owner, right_owner]"] == (1008, 1)


def test_the_terminal_ui_opens_sorted_by_what_each_root_retains():
    with terminal(sonde_line("view", record(shapes(), options=RETAINERS), "-m", "retained")) as screen:
        screen.wait_for(r"▾Total.*\n(.*\n)?.* shop\b")


def test_the_views_and_chrome_agree():
    path = record(shapes(), options=RETAINERS)
    total = folded(path, "retained").total()
    assert "shop" in [row["name"] for row in sonde_json("top", path, "-m", "retained")["rows"][:2]]
    sonde("check", path, "retained in orders <= 8000")
    sonde("check", path, "retained in orders <= 7999", status=3)
    sonde("export", path, "-m", "retained", "-o", "flame.svg")
    assert "orders" in [box.name for box in svg_boxes("flame.svg")]
    sonde("export", path, "-o", "shop.heapsnapshot")
    if run("node", "--version").stdout.startswith("v12."):
        pytest.skip("Chrome's reader needs a newer Node.js")
    read_total, sizes = heap_snapshot_sizes("shop.heapsnapshot")
    assert read_total == total
    assert sorted(sizes[1:]) == sorted((row["name"], row["bytes"]) for row in sonde_json("retained", path)["rows"])


@pytest.mark.parametrize("options, words", [(RETAINERS, "kept by g_registry.audit ("), ([], "`sonde retained`")])
def test_the_growth_finding_names_the_owner_or_the_command(options, words):
    path = record(build("retained_registry.cc"), 4000, 1000, options=["-i", "100ms", *options])
    findings = [finding for finding in sonde_json("report", path)["findings"] if finding["kind"] == "growth"]
    assert words in findings[0]["message"] + findings[0]["advice"]


def test_what_cannot_be_answered_is_refused_with_a_remedy():
    assert "Drop --heap" in sonde("run", "--retainers", "--heap", "sampled", "true", status=None).stderr
    path = record(shapes())
    assert "--retainers" in sonde("retained", path, status=1).stderr
    assert "--retainers" in sonde("export", path, "-o", "none.heapsnapshot", status=1).stderr
    assert not Path("none.heapsnapshot").exists()
