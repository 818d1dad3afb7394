"""Names, files, lines and inlined frames, across compilers, linkers and the places where debug information lives."""

import http.server
import re
import shutil
import sqlite3
import threading
import time
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from harness import PROGRAMS, build, build_library, record, run, skip_if_older, skip_without_linker, sonde, sonde_json

SOURCE = PROGRAMS / "symbols_inline.c"
SIZE = 1234
COLLECT_GARBAGE = ["-ffunction-sections", "-Wl,--gc-sections"]


def line_of(function):
    return next(number for number, line in enumerate(SOURCE.read_text().splitlines(), 1) if f"in {function} */" in line)


EXPECTED = [(function, str(SOURCE), line_of(function)) for function in ("inner", "outer", "main")]


def rows(recording, sql):
    with closing(sqlite3.connect(f"file:{recording}?mode=ro", uri=True)) as database:
        return database.execute(sql).fetchall()


def frames(recording):
    """The function, file and line of each frame above the one allocation of SIZE bytes, innermost first."""
    return rows(recording, f"""SELECT function, file, line FROM frames
                               WHERE stack = (SELECT stack FROM totals WHERE allocated = {SIZE})
                               ORDER BY depth, inline_depth""")


def names(recording):
    return [function for function, _, _ in frames(recording)]


def state(recording):
    return rows(recording, "SELECT symbols FROM modules WHERE is_executable")[0][0]


def build_id(program):
    return re.search(r"Build ID: (\w+)", run("readelf", "-n", program).stdout)[1]


def let_file_times_pass():
    """Without a build id, a program that is no older than its own start may have been replaced."""
    time.sleep(0.03)


def split_off(*flags, debug="app.debug"):
    """A stripped ./app, with its debug information in the file `debug`."""
    program = build(SOURCE, *flags)
    debug = Path(debug)
    debug.parent.mkdir(parents=True, exist_ok=True)
    run("objcopy", "--only-keep-debug", program, debug)
    run("strip", program, "-o", "app")
    return "./app"


@pytest.mark.parametrize("compiler, flags", [
    ("gcc", "-fuse-ld=bfd -pie -gdwarf-5"),
    ("gcc", "-fuse-ld=lld -no-pie -gdwarf-4 -gz=zlib"),
    ("gcc", "-fuse-ld=mold -pie -gdwarf-4 -gsplit-dwarf"),
    ("gcc", "-fuse-ld=bfd -no-pie -gdwarf-5 -gsplit-dwarf"),
    ("gcc", "-fuse-ld=bfd -pie -gdwarf-3 -gz=zlib-gnu -Wl,--build-id=none"),
    ("gcc", "-fuse-ld=bfd -pie -gdwarf-5 -gdwarf64 -flto"),
    ("clang", "-fuse-ld=bfd -pie -gdwarf-4"),
    ("clang", "-fuse-ld=lld -pie -gdwarf-5 -gsplit-dwarf"),
    ("clang", "-fuse-ld=mold -no-pie -gdwarf-5 -Wl,--compress-debug-sections=zstd"),
])
def test_every_toolchain_gives_the_same_frames(compiler, flags):
    skip_without_linker(*flags.split())
    if compiler == "gcc" and ("-gdwarf64" in flags or "-gdwarf-5 -gsplit-dwarf" in flags):
        skip_if_older("gcc", 11, "this form of DWARF 5")
    run(compiler, "-O2", "-g", SOURCE, *flags.split(), *COLLECT_GARBAGE, "-o", "app")
    let_file_times_pass()
    for _ in "cold", "cached":
        assert frames(record("./app"))[:3] == EXPECTED


def test_a_library_is_named_after_a_relative_load_and_a_change_of_folder():
    shutil.copy(build_library(SOURCE), "plugin.so")
    script = "import ctypes, os; plugin = ctypes.CDLL('./plugin.so'); os.chdir('/'); plugin.main(); os._exit(0)"
    recording = record("/usr/bin/python3", "-S", "-c", script)
    assert frames(recording)[:3] == EXPECTED


@pytest.mark.parametrize("compiler, version, packer", [("gcc", 4, "dwp"), ("clang", 5, "llvm-dwp")])
@pytest.mark.sanitized
def test_split_dwarf_is_found_later_in_a_package(compiler, version, packer):
    if version == 5:
        skip_if_older(compiler, 12, "packages of DWARF 5")
    run(compiler, "-O2", f"-gdwarf-{version}", "-g", "-gsplit-dwarf", "-c", SOURCE, "-o", "app.o")
    run(compiler, "app.o", "-o", "app")
    Path("debug").mkdir()
    run(packer, "app.dwo", "-o", "debug/app.dwp")
    Path("app.dwo").unlink()
    recording = record("./app")
    assert (state(recording), names(recording)[:2]) == ("symbols", ["outer", "main"])
    sonde("symbolize", recording, "--debug-dir", "debug")
    assert (state(recording), frames(recording)[:3]) == ("full", EXPECTED)


@pytest.mark.sanitized
def test_entries_that_dwz_shares_are_followed():
    for copy in "app", "twin":
        shutil.copy(build(SOURCE), copy)
    run("dwz", "-m", "shared.debug", "app", "twin")
    assert frames(record("./app"))[:3] == EXPECTED


def overwrite_section(program, name, offset, content):
    start = int(re.search(rf"\] {re.escape(name)} +\w+ +\w+ (\w+)", run("readelf", "-SW", program).stdout)[1], 16)
    with open(program, "r+b") as file:
        file.seek(start + offset)
        file.write(content)


@pytest.mark.parametrize("section, offset, flags", [
    (".debug_info", 4, []),  # the version of the unit
    (".debug_info", 40, ["-gz=zlib"]),  # the compressed data
    (".debug_abbrev", 0, []),
    (".debug_line", 4, []),  # the version of the table
])
@pytest.mark.sanitized
def test_debug_information_that_cannot_be_read_is_a_warning(section, offset, flags):
    shutil.copy(build(SOURCE, *flags), "app")
    overwrite_section("app", section, offset, b"\x63\x00\x63\x00")
    for _ in "cold", "cached":
        assert "the debug information of app cannot be read" in sonde("run", "-o", "a.sonde", "--", "./app").stderr
        assert state("a.sonde") == "unreadable"
        assert {"outer", "main"} <= set(names("a.sonde"))
        Path("a.sonde").unlink()


def test_a_name_that_cannot_be_demangled_comes_from_dwarf():
    program = build("symbols_scopes.cc", compiler="clang++").read_bytes()
    symbol = re.search(rb"_ZN\w*4shop\w*4Till\w+", program)[0]
    Path("app").write_bytes(program.replace(symbol, b"_ZN?" + symbol[4:]))
    Path("app").chmod(0o755)
    assert names(record("./app"))[2] == "shop::Till::operator()"


@pytest.mark.parametrize("flags", [(), ("-Wl,--build-id=none",)])
def test_a_debuglink_is_followed_only_to_its_own_file(flags):
    app = split_off(*flags)
    run("objcopy", "--add-gnu-debuglink=app.debug", app)
    let_file_times_pass()
    assert frames(record(app))[:3] == EXPECTED
    run("objcopy", "--only-keep-debug", build(SOURCE, "-O1", *flags), "app.debug")
    assert state(record(app)) == "stripped"


def test_a_build_id_tree_is_used_although_the_stripped_result_is_cached():
    identity = build_id(build(SOURCE))
    app = split_off(debug=f"tree/.build-id/{identity[:2]}/{identity[2:]}.debug")
    assert state(record(app)) == "stripped"
    assert frames(record(app, options=["--debug-dir", "tree"]))[:3] == EXPECTED


@pytest.mark.sanitized
def test_packed_symbols_name_a_stripped_program():
    app = split_off()
    run("strip", "--strip-debug", "app.debug")
    run("xz", "app.debug")
    run("objcopy", "--add-section", ".gnu_debugdata=app.debug.xz", app)
    assert names(record(app))[:2] == ["outer", "main"]


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
@pytest.mark.sanitized
def test_cxx_names_keep_their_scopes(compiler):
    assert names(record(build("symbols_scopes.cc", compiler=compiler)))[:4] == [
        "shop::(anonymous namespace)::Shelf::fill<int>", "shop::stock", "shop::Till::operator()", "main"]


def test_rust_names_have_no_hashes():
    found = names(record(build("symbols_scopes.rs")))
    own = [name.replace("<", "").replace(">", "") for name in found if name.lstrip("<").startswith("symbols_scopes")]
    assert own == ["symbols_scopes::fill", "symbols_scopes::Shelf::stock", "symbols_scopes::main"]


def test_no_address_takes_a_neighbours_name():
    run("strip", build("symbols_neighbours.c", "-O0", "-rdynamic"), "-o", "app")
    hidden, *callers = names(record("./app"))[:4]
    assert re.fullmatch(r"app\+0x[0-9a-f]+", hidden)
    assert callers == ["never_returns", "ends_with_a_call", "main"]


def test_an_unnamed_address_is_grouped_by_its_function_and_kept_exact():
    program = build("symbols_neighbours.c", "-O0", "-rdynamic")
    symbol = re.search(r"(\w+) (\w+) t hidden", run("nm", "-S", program).stdout)
    start, size = int(symbol[1], 16), int(symbol[2], 16)
    run("strip", program, "-o", "app")
    recording, name = record("./app"), f"app+{start:#x}"
    assert f";never_returns;{name} {SIZE}" in sonde("export", recording, "--format", "folded", "-m", "allocated").stdout
    addresses = rows(recording, f"SELECT address FROM frames WHERE function = '{name}'")
    assert any(start < address < start + size for address, in addresses)


@pytest.mark.parametrize("flags", [(), ("-Wl,--build-id=none",)])
def test_a_replaced_executable_never_gives_the_new_names(flags):
    Path("a folder").mkdir()
    for name in "original", "usurper":
        shutil.copy(build("symbols_replaced.c", f"-DNAME={name}", *flags), f"a folder/{name}")
    recording = record("a folder/original", "a folder/usurper")
    leaf = names(recording)[0]
    assert leaf == "original" or (state(recording) == "mismatch" and leaf.startswith("original+0x"))


def test_node_code_is_named_from_its_perf_map():
    script = """function spinInScript() { let n = 0; for (let i = 0; i < 1e7; i++) n += i % 7; return n; }
                while (process.cpuUsage().user < 400000) spinInScript();"""
    recording = record("node", "--perf-basic-prof", "-e", script, options=["--heap", "off"])
    Path(f"/tmp/perf-{rows(recording, 'SELECT pid FROM processes')[0][0]}.map").unlink()
    assert rows(recording, "SELECT total(cpu) FROM totals WHERE function LIKE '%spinInScript%'")[0][0] > 0


@pytest.mark.sanitized
def test_symbolize_names_a_recording_after_the_program_has_gone():
    recording = record(split_off(debug="debug/deep/any name"))
    totals = "SELECT sum(allocated), (SELECT count(*) FROM checkpoint) FROM totals"
    before = rows(recording, totals)
    assert "sonde symbolize" in rows(recording, "SELECT hint FROM modules WHERE is_executable")[0][0]
    Path("app").unlink()

    result = sonde_json("symbolize", recording, "--debug-dir", "debug")["rows"][0]
    assert (result["before"], result["after"]) == ("stripped", "full")
    assert frames(recording)[:3] == EXPECTED
    assert rows(recording, totals) == before

    sonde("symbolize", recording)
    assert frames(recording)[:3] == EXPECTED


@pytest.mark.sanitized
def test_symbolize_refuses_another_build():
    recording = record(split_off())
    before = frames(recording)
    Path("debug").mkdir()
    shutil.copy(build(SOURCE, "-O1"), "debug/app")
    assert "matching build id" in sonde("symbolize", recording, "--debug-dir", "debug").stderr
    assert frames(recording) == before


@pytest.mark.sanitized
def test_symbolize_explains_bad_input():
    Path("notes.txt").write_text("not a recording")
    assert "nowhere" in sonde("symbolize", "notes.txt", "--debug-dir", "nowhere", status=2).stderr
    assert "DEBUGINFOD_URLS" in sonde("symbolize", "notes.txt", "--debuginfod", status=2).stderr
    sonde("symbolize", "notes.txt", status=6)
    sonde("symbolize", "absent.sonde", status=6)
    assert [path.name for path in Path().iterdir()] == ["notes.txt"]
    assert Path("notes.txt").read_text() == "not a recording"


@contextmanager
def debuginfod_serving(files):
    """Gives the environment that names a server on loopback, and the list of paths that it is asked for."""
    requests = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            body = files.get(self.path, b"")
            self.send_response(200 if body else 404)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield {"DEBUGINFOD_URLS": f"http://127.0.0.1:{server.server_port}", "no_proxy": "*",
                   "DEBUGINFOD_CACHE_PATH": Path("downloads").resolve()}, requests
        finally:
            server.shutdown()


@pytest.mark.sanitized
def test_debuginfod_is_asked_only_with_the_flag():
    app = split_off()
    files = {f"/buildid/{build_id(app)}/debuginfo": Path("app.debug").read_bytes()}
    with debuginfod_serving(files) as (env, requests):
        recording = record(app, env=env)
        sonde("symbolize", recording, env=env)
        assert (state(recording), requests) == ("stripped", [])
        sonde("symbolize", recording, "--debuginfod", env=env)
        assert frames(recording)[:3] == EXPECTED
        assert frames(record(app, options=["--debuginfod"], env=env))[:3] == EXPECTED
