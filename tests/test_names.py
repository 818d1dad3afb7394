"""The right name and line: functions that share a name, the spellings that rules may use, and whose code is whose."""

import os
import shutil
import signal
from pathlib import Path

import pytest

from harness import PROGRAMS, SONDE, build, build_library, folded, record, run, sonde, sonde_json, started, wait_until


def test_go_names_are_whole():
    run("go", "build", "-o", "app", shutil.copy(PROGRAMS / "names_suffixes.go", "."))
    run("objcopy", "--strip-debug", "app", "bare")
    for program in "./app", "./bare":
        profile = folded(record(program), "cpu")
        assert profile.total("main.(*Tree).clone") > 0 and profile.total("main.part") > 0
        assert {stack[0].removesuffix(".abi0") for stack in profile if "runtime.main" in stack} == {"runtime.goexit"}


@pytest.mark.parametrize("flags", [("-DDEPTH=22", "-g0"), ("-DDEPTH=14",)])
@pytest.mark.sanitized
def test_a_name_that_would_be_huge_loses_its_arguments(flags):
    recording = record(build("names_blowup.cc", *flags))
    assert folded(recording, "allocated").leaf("main", "evaluate<…>", "Solver<…>::step") == 1234
    assert recording.stat().st_size < 1_000_000


def sites(recording):
    return sonde_json("report", recording)["metrics"]["allocs"]["sites"]


def test_a_stripped_program_is_the_users_own_code():
    run("strip", build("names_two_lines.c", "-fno-builtin"), "-o", "app")
    [site] = sites(record("./app"))
    assert (site["name"].split("+")[0], site["value"]) == ("app", 1000)


@pytest.mark.parametrize("source, flags, remedy", [
    ("names_two_lines.c", ["-g0"], "-g"),
    ("names_two_lines.c", ["-s"], "do not strip"),
    ("symbols_scopes.rs", None, "debug = true"),
    ("names_two_lines.c", [], None),
    ("symbols_scopes.rs", [], None),
])
def test_the_first_screen_says_when_own_code_has_no_debug_information(source, flags, remedy):
    if flags is None:
        run("rustc", "-O", PROGRAMS / source, "-o", "app")
    else:
        shutil.copy(build(source, *flags), "app")
    screen = " ".join(sonde("run", "--", "./app").stderr.split())
    assert ("app has no debug information" in screen) == bool(remedy)
    assert (remedy or "") in screen


def test_programs_of_the_system_get_no_such_note():
    assert "no debug information" not in sonde("run", "--", "/usr/bin/sort", "/etc/passwd").stderr


def attach_while_it_rests(program):
    with started(program) as process:
        assert process.stdout.readline() == "moved\n"
        sonde("attach", process.pid, "-q", "-o", "attached.sonde", "--wall", "100", "--duration", "300ms")
    return "attached.sonde"


@pytest.mark.parametrize("flags", [(), ("-no-pie", "-Wl,--build-id=none"), ("-Wl,-z,max-page-size=0x200000",)])
def test_code_that_was_moved_keeps_its_names(flags):
    program = build("names_moved_code.c", *flags)
    for recording in record(program, options=["--wall", "100"]), attach_while_it_rests(program):
        waits = folded(recording, "wait")
        assert waits.total("main", "rest") > 0
        assert not any(name.startswith("[jit]") for stack in waits for name in stack)


def test_a_library_has_one_path_under_run_and_attach():
    Path("real").mkdir()
    Path("linked").symlink_to("real")
    library = build_library("names_moved_code.c", "-Wl,-soname,librest.so.1", "-Dmain=enter", "-Detext=_fini")
    shutil.copy(library, "real/librest.so.1.2.3")
    Path("real/librest.so.1").symlink_to("librest.so.1.2.3")
    Path("main.c").write_text("int enter(void); int main(void) { return enter(); }")
    run("gcc", "main.c", "linked/librest.so.1", f"-Wl,-rpath,{Path.cwd()}/linked", "-o", "app")
    paths = []
    for recording in record("./app", options=["--wall", "100"]), attach_while_it_rests("./app"):
        rows = sonde_json("top", recording, "-m", "wait", "--by", "module")["rows"]
        paths.append({row["module"] for row in rows if row["name"].startswith(("librest", "libc."))})
    assert paths[0] == paths[1]
    assert os.path.join(os.path.realpath("real"), "librest.so.1") in paths[0]


def titles(recording):
    return [row["title"] for row in sonde_json("query", recording, "SELECT title FROM processes ORDER BY id")["rows"]]


def test_a_process_goes_by_its_last_title():
    recording = record(build("names_titles.c"), "--room-for-a-title", input="shop: stopping\n")
    assert titles(recording) == ["shop: stopping", None, "shop: worker 1", "shop: worker 2"]
    by_process = "top", recording, "-m", "allocs", "--by", "process"
    assert "shop: worker 2" in sonde(*by_process, env={"COLUMNS": "200"}).stdout
    selected = {pattern: len(sonde_json(*by_process, "--process", pattern)["rows"])
                for pattern in ("*worker*", "shop: worker 1", "names_titles")}
    assert selected == {"*worker*": 2, "shop: worker 1": 1, "names_titles": 4}
    assert sonde_json("report", recording)["command"].endswith("--room-for-a-title")


def test_a_title_is_followed_from_outside_while_the_process_runs():
    with started(build("names_titles.c"), "--room-for-a-title") as server:
        assert server.stdout.readline() == "ready\n"
        with started(SONDE, "attach", server.pid, "-o", "a.sonde", "-i", "50ms", "--wall", "100") as recorder:
            wait_until(lambda: "names_titles" in sonde("query", "a.sonde", "SELECT name FROM processes",
                                                       status=None).stdout)
            print("shop: reloading", file=server.stdin, flush=True)
            wait_until(lambda: titles("a.sonde") == ["shop: reloading"], timeout=30)
            recorder.send_signal(signal.SIGINT)
            recorder.wait()


def test_ordinary_programs_have_no_title():
    assert set(titles(record("sh", "-c", "ls / | sort; exec env sleep 0.2", options=["-i", "10ms"]))) == {None}
