"""Reading treats a file as untrusted and never changes it; query is read-only; list and the newest recording."""

import json
import os
import random
import re
import shutil
import sqlite3
from pathlib import Path

import pytest

from harness import sonde
from synthetic import MS, Recording

pytestmark = pytest.mark.sanitized


@pytest.fixture
def path(tmp_path):
    with Recording(tmp_path / "a b?%#.sonde") as r:
        for i in range(300):
            r.add(f"main;f{i % 17};g{i}", cpu=4 * MS, allocs=1, allocated=i, peak=i)
    return r.path


def change(path, sql):
    db = sqlite3.connect(path)
    db.executescript(sql)
    db.close()


def contents(folder):
    return {file.name: (file.read_bytes(), file.stat().st_mtime_ns) for file in folder.iterdir()}


def test_other_files_are_refused(tmp_path):
    (tmp_path / "empty").touch()
    (tmp_path / "text").write_text("hello\n" * 100)
    change(tmp_path / "database", "CREATE TABLE t (x)")
    os.mkfifo(tmp_path / "pipe")
    for name, words in [("empty", "is empty"), ("text", "not a Sonde"), ("database", "not a Sonde"),
                        ("pipe", "a pipe"), (".", "a directory"), ("missing", "No such file")]:
        for command in (["report"], ["top"], ["tree"], ["query", "SELECT 1"]):
            result = sonde(command[0], tmp_path / name, *command[1:], status=6)
            assert words in result.stderr and not result.stdout


def test_a_file_cut_anywhere_is_refused(path):
    data = path.read_bytes()
    for length in (1, 15, 50, 100, 4096, len(data) // 2, len(data) - 4096, len(data) - 1):
        path.write_bytes(data[:length])
        assert "cut short" in sonde("report", path, status=6).stderr


@pytest.mark.parametrize("sql, words", [
    ("PRAGMA user_version = 99", "newer version"),
    ("UPDATE stack_run SET parent = id WHERE id = 5", "damaged"),
    ("UPDATE stack_run SET location = 1 << 40 WHERE id = 5", "damaged"),
    ("DELETE FROM function WHERE id = 3", "damaged"),
    ("UPDATE stack_run SET callers = char(1) WHERE id = 5", "damaged"),
    ("UPDATE batch SET thread = 7", "damaged"),
    ("UPDATE counts SET stacks = 1 << 40", "damaged"),
    *((f"UPDATE counts SET stacks = '{stacks}'", "damaged")
      for stacks in ("", "[]", "[1,", "[1,]", "[1]]", "[1,-2]", "[1,99999]", "[18446744073709551617]")),
    ("UPDATE counts SET stacks = '[1' || replace(hex(zeroblob(50000)), '00', ',1') || ']' WHERE id = 1;"
     " WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 20000) INSERT INTO batch"
     " SELECT b.id + 100 + i, kind, thread, phase, labels, 1, 1 FROM n, batch b WHERE first = 1", "damaged"),
    ("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 20000) INSERT INTO counts SELECT NULL,"
     " 0, 0, 0, 0, 0, 0, 1 FROM n; INSERT INTO batch SELECT (1 << 32) + 100 + id, 0, 1, 0, 0, 1, 20000 FROM counts",
     "damaged"),
    ("UPDATE counter SET slot = 77", "damaged"),
    ("UPDATE thread SET process = -1", "damaged"),
    ("DROP TABLE frame", "damaged"),
    ("DROP VIEW process_sources; CREATE VIEW process_sources (process, has_cpu, has_wall, has_heap, has_leaks,"
     " has_mapped, has_calls) AS WITH RECURSIVE r(i) AS (SELECT 1 UNION ALL SELECT 1 FROM r)"
     " SELECT i, i, i, i, i, i, i FROM r", "damaged"),
    ("DROP TABLE run; CREATE VIEW run AS WITH RECURSIVE r(id) AS (SELECT 1 UNION ALL SELECT 1 FROM r) SELECT * FROM r",
     "damaged"),
])
def test_impossible_contents_are_refused(path, sql, words):
    change(path, sql)
    assert words in sonde("top", path, status=6).stderr


def test_random_damage_never_crashes(path):
    rng = random.Random(1)
    data = path.read_bytes()
    filled = [at for at, byte in enumerate(data) if byte and not 32 <= byte < 127]
    for _ in range(40):
        damaged = bytearray(data)
        for at in rng.sample(filled, 3):
            damaged[at] = rng.randrange(256)
        path.write_bytes(damaged)
        assert sonde("report", path, status=None).returncode in (0, 6)


@pytest.mark.parametrize("left", [("", "-wal", "-shm"), ("", "-wal"), ("",)])
def test_a_dead_recorders_files_are_read_and_left_alone(tmp_path, left):
    r = Recording(tmp_path / "live.sonde")
    r.add("main", cpu=4 * MS)
    r.close(finished=False)
    writer = sqlite3.connect(r.path)
    writer.executescript("PRAGMA journal_mode = WAL; UPDATE counts SET v0 = v0 * 2")
    folder = tmp_path / "copy"
    folder.mkdir()
    for suffix in left:
        shutil.copy(f"{r.path}{suffix}", folder)
    writer.close()
    before = contents(folder)
    result = sonde("top", folder / "live.sonde", "--json")
    assert json.loads(result.stdout)["total"] == (8 if "-wal" in left else 4) * MS
    assert "recorder stopped early" in result.stderr
    assert contents(folder) == before


@pytest.mark.parametrize("sql", [
    "DELETE FROM counts", "DROP VIEW totals", "CREATE TEMP TABLE t (x)", "ATTACH 'new.db' AS other",
    "VACUUM INTO 'new.db'", "PRAGMA user_version = 5", "PRAGMA journal_mode = WAL", "SELECT 1; DELETE FROM counts",
    "SELECT load_extension('x')", "DELETE FROM totals",
])
def test_query_is_read_only(path, sql):
    before = contents(path.parent)
    assert "read-only" in sonde("query", path, sql, status=1, cwd=path.parent).stderr
    assert contents(path.parent) == before


def test_query_keeps_types_and_nulls(path):
    sql = "SELECT sum(allocs) AS n, sum(leaked) AS leaked, 0.5 AS half, min(function) AS name FROM totals;"
    assert json.loads(sonde("query", path, sql, "--json").stdout)["rows"] == [
        {"n": 300, "leaked": None, "half": 0.5, "name": "g0"}]
    assert "./app" in sonde("query", path, "SELECT a.value FROM processes, json_each(argv) a").stdout
    assert "no such column" in sonde("query", path, "SELECT nothing_ FROM totals", status=1).stderr


def test_every_view_works_and_is_documented(path):
    docs = "".join(page.read_text() for page in (Path(__file__).parent.parent / "docs").rglob("*.md"))
    for view in json.loads(sonde("query", path, "--views", "--json").stdout)["rows"]:
        assert re.search(rf"`{view['view']}\b", docs), view
        sonde("query", path, f"SELECT * FROM {view['view']}")


def test_list_and_the_newest_recording(path):
    folder = path.parent
    with Recording(folder / "new.sonde", command=["./other", "two words"], ending="signal", status=11) as r:
        r.add("fresh", cpu=4 * MS)
    (folder / "junk.sonde").write_text("junk")
    os.utime(path, (2, 2))
    os.utime(folder / "junk.sonde", (1, 1))
    rows = json.loads(sonde("list", folder, "--json").stdout)["rows"]
    assert [(Path(row["file"]).name, row["state"]) for row in rows] == [
        ("new.sonde", "complete"), (path.name, "complete"), ("junk.sonde", "unreadable")]
    assert rows[0]["command"] == "./other 'two words'"
    assert "fresh" in sonde("top", cwd=folder).stdout
    (folder / "none").mkdir()
    assert "sonde run" in sonde("top", cwd=folder / "none", status=6).stderr
