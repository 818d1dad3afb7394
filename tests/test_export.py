"""`sonde export`: every format holds the same profile, as read by its real consumer."""

import os
import random
import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import export_samples
from consumers import callgrind_costs, pprof, pprof_stacks, pprof_total, pprof_types, speedscope_profiles, svg_boxes
from harness import Folded, build, folded, record, run, sonde
from pprof_format import Profile
from synthetic import MS, Frame, Recording

pytestmark = pytest.mark.sanitized


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    return export_samples.random_profile(tmp_path_factory.mktemp("export") / "random.sonde", seed=1)


def export(source, name, *options):
    sonde("export", source, "-o", name, "--force", *options)
    return Path(name)


def totals(source, *options):
    return {
        "folded": Folded.parse(export(source, "a.folded", *options).read_text()).total(),
        "pprof": pprof_total(export(source, "a.pb.gz", *options)),
        "speedscope": sum(map(Folded.total, speedscope_profiles(export(source, "a.json", *options)).values())),
        "callgrind": callgrind_costs(export(source, "a.callgrind", *options))[0],
        "svg": int(svg_boxes(export(source, "a.svg", *options))[0].figures.split()[0]),
    }


@pytest.mark.parametrize("options", [
    ("-m", "cpu"),
    ("-m", "peak"),
    ("-m", "live", "--until", "4s", "--thread", "worker"),
    ("-m", "allocs", "--own", "--focus", "f[12]", "--since", "2s"),
], ids=" ".join)
def test_totals_are_equal_in_every_format(recording, options):
    found = totals(recording, *options)
    assert found["folded"] > 0
    assert set(found.values()) == {found["folded"]}, found


def test_stacks_are_equal_in_every_format(recording):
    expected = folded(recording, "allocs")
    assert pprof_stacks(export(recording, "a.pprof", "-m", "allocs")) == expected
    profiles = speedscope_profiles(export(recording, "a.speedscope.json", "-m", "allocs"))
    assert [name.split()[0] for name in profiles] == ["app", "worker", "child"]
    assert {stack: sum(profile.get(stack, 0) for profile in profiles.values()) for stack in expected} == expected


def test_callgrind_counts_recursion_once(recording):
    expected = folded(recording, "allocs")
    names = {name for stack in expected for name in stack}
    path = export(recording, "callgrind.out.1", "-m", "allocs")
    assert +callgrind_costs(path)[1] == {name: expected.leaf(name) for name in names if expected.leaf(name)}
    assert callgrind_costs(path, "--inclusive=yes")[1] == {name: expected.total(name) for name in names}


def test_pprof_has_the_sample_types_of_go(recording):
    assert pprof_types(export(recording, "cpu.pb.gz")) == ["samples/count", "cpu/nanoseconds[dflt]"]
    heap = export(recording, "heap.pb.gz", "-m", "live")
    assert pprof_types(heap) == [
        "alloc_objects/count", "alloc_space/bytes", "inuse_objects/count", "inuse_space/bytes[dflt]"]
    assert pprof_stacks(heap, "-sample_index=inuse_objects") == folded(recording, "live-blocks")
    assert pprof_stacks(heap, "-sample_index=alloc_objects", "-tagfocus=thread=worker") == folded(
        recording, "allocs", "--thread", "worker")


def test_pprof_samples_times_the_period_is_the_time():
    with Recording("a.sonde", wall=True) as source:
        source.add("main;overrun", cpu=12 * MS, cpu_samples=1, wall=10_300_001, wall_samples=1)
        source.add("main;faster", cpu=5 * MS, cpu_samples=5, wall=99_000_000, wall_samples=4)
    cpu = Profile(Path(export("a.sonde", "cpu.pb.gz", "-m", "cpu")).read_bytes())
    assert {stack: count * cpu.period for stack, count in cpu["samples"].items()} == folded("a.sonde", "cpu")
    wall = Profile(Path(export("a.sonde", "wall.pb.gz", "-m", "wall")).read_bytes())
    assert wall["samples"].total() == 5 and abs(5 * wall.period - wall["wall"].total()) <= wall.period / 2


def test_pprof_of_a_real_program_has_its_build_id_lines_and_inlined_frames():
    program = build("export_shop.cc")
    source = record(program, "1")
    text = pprof(export(source, "a.pb.gz", "-m", "allocs"), "-raw")
    build_id = re.search(r"Build ID: (\w+)", run("readelf", "-n", program).stdout)[1]
    assert re.search(rf"Mappings\n1: \S+ {re.escape(str(program))} {build_id} \[FN\]\[FL\]\[LN\]\[IN\]", text)
    assert re.search(r"shop::Catalogue::add \S+/export_shop.cc:\d+", text)
    assert pprof_stacks("a.pb.gz") == folded(source, "allocs")


def test_svg_boxes_are_as_wide_as_their_share_and_coloured_by_whose_code_they_are():
    with Recording("a.sonde") as source:
        source.add("main;light", cpu=100 * MS)
        source.add(["main", "heavy", Frame("inflate", None, None, "/usr/lib/libz.so.1")], cpu=300 * MS)
        source.add("main;speck", cpu=1)
    root, main, heavy, light, inflate = svg_boxes(export("a.sonde", "a.svg"))
    assert (heavy.name, heavy.x, heavy.width) == ("heavy", root.x, pytest.approx(0.75 * root.width))
    assert (light.x, light.y) == (pytest.approx(heavy.x + heavy.width), heavy.y)
    assert (main.colour, inflate.colour) == ("own", "library")
    assert "counted in their callers: 1<" in Path("a.svg").read_text()


def test_growth_keeps_its_sign_in_formats_without_negative_values():
    with Recording("a.sonde") as source:
        source.add("main;old", allocs=1, allocated=700)
        source.checkpoint()
        source.add("main;old", frees=1, freed=700)
        source.add("main;new", allocs=1, allocated=200)
    options = ("-m", "growth", "--since", "1s")
    assert folded("a.sonde", *options[1:]) == {("main", "old"): -700, ("main", "new"): 200}
    assert pprof_total(export("a.sonde", "a.pprof", *options)) == -500
    profiles = speedscope_profiles(export("a.sonde", "a.json", *options))
    assert {name.endswith("shrank"): stacks.total() for name, stacks in profiles.items()} == {False: 200, True: 700}
    export("a.sonde", "a.callgrind", *options)
    assert [callgrind_costs("a.callgrind", f"--show={event}")[0] for event in ("grew", "shrank")] == [200, 700]
    colours = {box.name: box.colour for box in svg_boxes(export("a.sonde", "a.svg", *options))}
    assert (colours["old"], colours["new"]) == ("less", "more")


def test_awkward_names_stay_text():
    source = export_samples.awkward("awkward.sonde")
    count = len(export_samples.AWKWARD_NAMES)
    assert set(totals(source, "-m", "allocs").values()) == {count * (count + 1) // 2}

    text = Path("a.folded").read_bytes().decode("utf-8")
    assert not re.search(r"[\x00-\x09\x0b-\x1f]| \d+ \d+$", text, re.M)
    assert [len(stack) for stack in Folded.parse(text)] == [3] * count
    assert f"main;call;{export_samples.TEMPLATE} {count}\n" in text
    leaves = {stack[2] for stacks in speedscope_profiles("a.json").values() for stack in stacks}
    assert leaves >= {name for name in export_samples.AWKWARD_NAMES if isinstance(name, str)}
    assert len(svg_boxes("a.svg")) == 3 + count
    assert callgrind_costs("a.callgrind")[1]["(7)"] == export_samples.AWKWARD_NAMES.index("(7)") + 1
    assert "cut \ufffd" in pprof("a.pb.gz", "-raw")


def test_an_empty_profile_is_valid():
    Recording("empty.sonde").close()
    assert set(totals("empty.sonde").values()) == {0}


def test_deep_stacks_do_not_overflow_anything():
    with Recording("deep.sonde") as source:
        source.add(["main"] + ["recurse"] * 5000, allocs=3)
    assert set(totals("deep.sonde", "-m", "allocs").values()) == {3}


def test_damaged_values_never_crash_an_export(recording):
    generator = random.Random(1)
    extremes = [None, 0, -1, 2**63 - 1, -2**63, 1e308, "text"]
    for _ in range(6):
        shutil.copy(recording, "damaged.sonde")
        with closing(sqlite3.connect("damaged.sonde")) as db, db:
            for table in generator.sample(["counts", "reading", "process", "thread", "function", "module", "run"], 3):
                columns = [row[1] for row in db.execute(f"PRAGMA table_info({table})") if not row[5]]
                column = generator.choice(columns)
                db.execute(f"UPDATE OR IGNORE {table} SET {column} = ?", [generator.choice(extremes)])
            db.executescript("VACUUM")  # removes the checksums
        for name in ("folded", "pprof", "speedscope", "callgrind", "svg", "html"):
            result = sonde("export", "damaged.sonde", "--format", name, "-m", "live", text=False, status=None)
            assert result.returncode in (0, 1, 6) and b"runtime error" not in result.stderr


def test_the_format_comes_from_the_option_or_else_the_extension(recording):
    assert export(recording, "A.SVG").read_text().startswith("<?xml")
    assert export(recording, "a.svg", "--format", "Folded").read_text() == sonde("export", recording).stdout
    assert "--format" in sonde("export", recording, "-o", "a.png", status=2).stderr
    assert "speedscope" in sonde("export", recording, "--format", "png", status=2).stderr


def test_nothing_is_overwritten_or_left_half_written(recording):
    Path("a.html").write_text("mine")
    assert "--force" in sonde("export", recording, "-o", "a.html", status=1).stderr
    assert "--leaks" in sonde("export", recording, "-o", "a.html", "--force", "-m", "leaked", status=1).stderr
    assert (os.listdir(), Path("a.html").read_text()) == (["a.html"], "mine")
    assert "No space" in sonde("export", recording, "--format", "svg", "-o", "/dev/full", status=1).stderr


def test_the_recording_is_never_the_output():
    Recording("a.sonde").close()
    sonde("export", "a.sonde", "--format", "svg", "-o", "./a.sonde", "--force", status=2)
    sonde("export", "a.sonde")


def test_binary_data_is_kept_off_the_terminal(recording):
    controller, terminal = os.openpty()
    with open(controller), open(terminal):
        assert "-o" in sonde("export", recording, "--format", "pprof", stdout=terminal, status=2).stderr


def test_source_is_embedded_only_from_source_files_and_only_if_wanted(tmp_path):
    Path("hot.c").write_text("int hot_text;\n")
    Path("key.pem").write_text("secret_text\n")
    Path("link.c").symlink_to("key.pem")
    with Recording("a.sonde") as source:
        for name in ("hot.c", "key.pem", "link.c"):
            source.add([Frame("f", file=str(tmp_path / name), line=1)], cpu=40 * MS)
    page = export("a.sonde", "a.html").read_text()
    assert "hot_text" in page and "secret_text" not in page
    assert "hot_text" not in export("a.sonde", "a.html", "--no-source").read_text()
