"""The rules of the source tree that docs/architecture.md states."""

import re

import pytest

from harness import ROOT

SOURCES = sorted(path for path in (ROOT / "src").rglob("*") if path.suffix in (".c", ".h", ".S"))

VIEW = {"base", "analysis"}
MAY_USE = {
    "region": set(),
    "unwind": set(),
    "runtime": {"region", "unwind"},
    "base": set(),
    "symbols": {"base"},
    "patch": {"region", "unwind", "base", "symbols"},
    "store": {"base"},
    "record": {"region", "unwind", "base", "symbols", "patch", "store"},
    "analysis": {"base", "store"},
    "export": VIEW,
    "annotate": VIEW | {"symbols", "patch"},
    "text": VIEW | {"export", "annotate"},
    "tui": VIEW | {"annotate"},
    "serve": VIEW | {"export"},
    "cli": {"region", "base", "symbols", "store", "record", "analysis", "annotate", "export", "text", "tui", "serve"},
}


def folder_of(path):
    return path.relative_to(ROOT / "src").parts[0]


def test_every_folder_has_its_place():
    assert {folder_of(path) for path in SOURCES} <= set(MAY_USE)


@pytest.mark.parametrize("folder", MAY_USE)
def test_a_folder_includes_only_those_below_it(folder):
    strays = [
        f"{path.name} includes {header}"
        for path in SOURCES if folder_of(path) == folder
        for header, used in re.findall(r'^\s*#\s*include "(([^/"]+)/[^"]+)"', path.read_text(), re.M)
        if used not in MAY_USE[folder] | {folder}
    ]
    assert strays == []


RECORDER_CORE = [
    "recorder.c", "service.c", "process_table.c", "child_accounts.c", "image.c", "pages/recycle.c", "pages/samples.c",
    "pages/cells.c", "pages/labels.c",
    "pages/baseline.c", "pages/records.c", "pages/stacks.c", "pages/threads.c", "pages/pages.c", "losses.c", "chunks.c",
    "state.c", "names/names.c", "listener.c", "pages/region_view.c", "loop.c",
]


def test_each_file_of_the_recorders_core_calls_only_those_after_it():
    record = ROOT / "src" / "record"
    collectors = sorted(str(path.relative_to(record)) for path in record.rglob("collect_*.c"))
    above, upward_calls = {}, []
    for name in collectors + RECORDER_CORE:
        code = re.sub(r"/\*.*?\*/", "", (record / name).read_text(), flags=re.S)
        called = set(re.findall(r"\b(\w+)\(", code)) - set(re.findall(r"^static .*?(\w+)\(", code, re.M))
        if name in RECORDER_CORE:
            upward_calls += [f"{name} calls {function} of {above[function]}" for function in called & set(above)]
        above.update(dict.fromkeys(re.findall(r"^(?!static|typedef|_Static)\w.*?(\w+)\(", code, re.M), name))
    assert above["cells_save"] == "pages/cells.c" and upward_calls == []


def test_every_collector_has_its_place_in_the_order():
    listed = re.findall(r"&collector_(\w+)", (ROOT / "src/record/collectors.c").read_text())
    assert sorted(listed) == sorted(path.stem[len("collect_"):] for path in SOURCES if path.match("collect_*.c"))


def test_the_recorder_knows_no_sql():
    sql = re.compile(r'sqlite|STORE_EXEC|store/(statement|reader|writer_private)\.h|"(SELECT|INSERT|UPDATE|DELETE) ')
    assert [path.name for path in SOURCES if folder_of(path) == "record" and sql.search(path.read_text())] == []


def test_only_the_store_knows_sqlite_and_sql():
    sqlite = r"sqlite3|SQLITE_|STORE_EXEC|store/(?:query|statement|packed_rows|\w+_private)\.h"
    statement = r'"\s*(?:SELECT|INSERT|UPDATE|DELETE FROM|CREATE|PRAGMA) '
    assert [f"{path.name}: {found}" for path in SOURCES if folder_of(path) != "store"
            for found in re.findall(f"{sqlite}|{statement}", path.read_text())] == []


def test_no_file_is_too_long_to_read():
    assert [path.name for path in SOURCES if path.read_text().count("\n") > 600] == []


def test_every_header_opens_with_its_job():
    assert [path.name for path in SOURCES if path.suffix == ".h" and not path.read_text().startswith("/*")] == []


def test_the_runtime_makes_descriptors_only_where_the_program_cannot_reach_them():
    """internal_command.c makes its own in a process that has a table of its own."""
    makes = re.compile(r"\bsys\((open\w*|socket\w*|pipe\w*|dup\w*|\w*fd\w*_(create|open)|perf_event_open|\w+fd\d?),")
    assert [path.name for path in SOURCES if makes.search(path.read_text())] == ["internal_command.c"]
