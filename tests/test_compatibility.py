"""What was released still holds: old recordings, JSON fields, views, commands and flags.

See docs/reference/compatibility.md.
"""

import json
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from harness import folded, record, sonde, sonde_json
from recording_tables import assert_consistent
from released import ANY, COPY, FIXTURES, FORMAT, commands, empty_tables, flags, output_of, sql
from synthetic import Recording

EXPECTED = {path.stem: json.loads(path.read_text()) for path in sorted(FIXTURES.glob("format-*.json"))}
EARLIER = [name for name in EXPECTED if name != f"format-{FORMAT}"]
OUTPUTS = [pytest.param(name, case, id=f"{name} {' '.join(case['arguments']).split(' ORDER BY')[0][-60:]}")
           for name, expected in EXPECTED.items() for case in expected["outputs"]]


def breaks(old, new, place="output"):
    """Each place where `new` has lost or changed something of `old`. An object may gain fields."""
    if old == ANY:
        return
    if isinstance(old, dict) and ANY in old and isinstance(new, list):
        yield from (f"{place}[].{key} is gone" for item in new for key in old[ANY] if key not in item)
    elif isinstance(old, dict) and isinstance(new, dict):
        for key in old:
            yield from breaks(old[key], new[key], f"{place}.{key}") if key in new else [f"{place}.{key} is gone"]
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, (before, after) in enumerate(zip(old, new)):
            yield from breaks(before, after, f"{place}[{index}]")
    elif new != (pytest.approx(old) if isinstance(old, float) else old):
        yield f"{place} was {old!r} and is {new!r}"


def copy_of(name):
    return shutil.copyfile(FIXTURES / f"{name}.sonde", COPY)


def test_the_comparison_allows_additions_and_nothing_else():
    old = {"rows": [{"self": 1}], "message": ANY, "findings": {ANY: ["kind"]}}
    assert list(breaks(old, {"rows": [{"self": 1, "new": 2}], "message": "other", "findings": []})) == []
    assert list(breaks(old, {"rows": [{"self": 2}], "findings": [{}]})) == [
        "output.rows[0].self was 1 and is 2", "output.message is gone", "output.findings[].kind is gone"]


@pytest.mark.sanitized
@pytest.mark.parametrize("name", EXPECTED)
def test_a_fixture_uses_every_table_and_opens_whole_without_being_changed(name):
    copy = copy_of(name)
    assert empty_tables(copy) == []
    assert sonde_json("report", copy)["state"] == "complete"
    with open(copy, "rb") as file:
        assert file.read() == (FIXTURES / f"{name}.sonde").read_bytes()


@pytest.mark.parametrize("name, case", OUTPUTS)
def test_a_released_output_is_unchanged(name, case):
    copy_of(name)
    assert list(breaks(case["output"], output_of(case["arguments"], case["status"]))) == []


@pytest.mark.parametrize("name", EXPECTED)
def test_every_released_command_and_flag_is_still_there(name):
    released = EXPECTED[name]["flags"]
    assert "run" in released and set(released) <= set(commands())
    assert [(command, flag) for command in released for flag in set(released[command]) - set(flags(command))] == []


@pytest.mark.parametrize("name", EXPECTED)
def test_a_new_recording_has_every_released_view_and_column(name):
    columns = "SELECT v.name, c.name FROM sqlite_schema v, pragma_table_info(v.name) c WHERE v.type = 'view'"
    assert set(sql(copy_of(name), columns)) <= set(sql(record("true"), columns))


def test_a_released_schema_changes_only_with_the_format_number():
    def schema(recording):
        return {name: (text or "").split() for name, text in sql(recording, "SELECT name, sql FROM sqlite_schema")}

    new = record("true")
    assert sql(new, "PRAGMA user_version") == [(FORMAT,)]
    assert set(EARLIER) == {f"format-{n}" for n in range(1, FORMAT)}, "each earlier format needs its fixture"
    if f"format-{FORMAT}" in EXPECTED:
        assert schema(new) == schema(copy_of(f"format-{FORMAT}")), "see 'Changing the format' in CONTRIBUTING.md"


@pytest.mark.parametrize("name", EARLIER)
def test_an_earlier_format_shows_every_table_and_column_of_today(name):
    tables = sql(record("true"), """SELECT t.name, group_concat(c.name)
                                    FROM sqlite_schema t, pragma_table_info(t.name) c
                                    WHERE t.type = 'table' GROUP BY 1""")
    sonde("query", copy_of(name), "SELECT " + ", ".join(f"EXISTS (SELECT {columns} FROM {table})"
                                                        for table, columns in tables))


@pytest.mark.parametrize("name", EARLIER)
def test_an_earlier_format_is_read_while_it_is_written(name):
    before = sum(folded(copy_of(name), "allocs").values())
    with closing(sqlite3.connect(COPY, isolation_level=None)) as recorder:
        recorder.executescript("""PRAGMA journal_mode = WAL; UPDATE run SET ended = NULL;
                                  UPDATE change SET allocs = 2 * allocs; UPDATE keyframe SET allocs = 2 * allocs""")
        assert sum(folded(COPY, "allocs").values()) == 2 * before


def answers_after_an_upgrade(name):
    """The released outputs, but for those that describe the file itself or depend on how its sums are split in rows.

    The report is left out too: its sites are functions in format 1, and source lines after that.
    """
    return [case for case in EXPECTED[name]["outputs"] if case["arguments"][0] not in ("list", "report")
            and "--views" not in case["arguments"] and " FROM changes " not in " ".join(case["arguments"])]


@pytest.mark.parametrize("name", EARLIER)
def test_symbolize_upgrades_an_earlier_format_and_every_answer_stays(name):
    sums = """SELECT time, thread, repetition, stack, sum(cpu), sum(allocs), sum(allocated), sum(frees), sum(freed),
                     sum(temporary) FROM changes WHERE cpu OR allocs OR frees GROUP BY 1, 2, 3, 4"""
    before = sql(copy_of(name), sums)
    os.chmod(COPY, 0o640)
    sonde("symbolize", COPY, status=None)
    assert sql(COPY, "PRAGMA user_version") == [(FORMAT,)]
    assert os.listdir() == [COPY] and os.stat(COPY).st_mode & 0o777 == 0o640
    assert sql(COPY, sums) == before
    for case in answers_after_an_upgrade(name):
        assert list(breaks(case["output"], output_of(case["arguments"], case["status"]))) == [], case["arguments"]


@pytest.mark.sanitized
@pytest.mark.parametrize("name", EXPECTED)
def test_appending_keeps_what_a_fixture_held(name):
    totals = "SELECT * FROM totals WHERE process IN (SELECT id FROM processes WHERE run <= 2) ORDER BY thread, 7, stack"
    before = sql(copy_of(name), totals)
    sonde("run", "-q", "-o", COPY, "--append", "--", "./no-such-program", status=127)
    assert Path(COPY).read_bytes() == (FIXTURES / f"{name}.sonde").read_bytes() and os.listdir() == [COPY]
    sonde("run", "-q", "-o", COPY, "--append", "--heap", "exact", "--", "ls", "/")
    assert_consistent(COPY)
    assert sql(COPY, "SELECT count(*) FROM runs") == [(3,)]
    assert [row[:len(before[0])] for row in sql(COPY, totals)] == before, "a later format may add columns"
    assert sql(COPY, "SELECT sum(allocs) > 0 FROM totals WHERE command = 'ls'") == [(1,)]


def test_a_column_that_an_earlier_format_lacks_reads_as_its_default():
    with closing(sqlite3.connect(copy_of("format-1"))) as database:
        database.executescript("""PRAGMA legacy_alter_table = ON;
                                  ALTER TABLE location RENAME COLUMN into_function TO something_else""")
    assert sonde("query", COPY, "SELECT DISTINCT into_function FROM location", "--csv").stdout.split()[1:] == ["0"]


def test_a_table_that_an_earlier_format_lost_does_not_read_as_empty():
    with closing(sqlite3.connect(copy_of("format-1"))) as database:
        database.execute("DROP TABLE leak_group")
    assert "a table is missing" in sonde("leaks", COPY, status=6).stderr


def test_a_poll_is_still_selected_where_it_was_recorded_as_the_network():
    with closing(sqlite3.connect(copy_of("format-1"))) as database, database:
        database.execute("UPDATE function SET name = '[wait: network]' WHERE name = '[wait: sleep]'")
    assert folded(COPY, "wait", "--wait-kind", "poll").total() == folded(COPY, "wait").total("[wait: network]") > 0


def test_a_wait_on_the_network_is_no_poll_in_todays_format():
    with Recording("a.sonde", wall=True) as recording:
        recording.add("main;recv;[wait: network]", wall=7000, wait=7000)
        recording.add("main;epoll_wait;[wait: poll]", wall=500, wait=500)
        recording.checkpoint()
    assert folded("a.sonde", "wait", "--wait-kind", "poll").total() == 500
