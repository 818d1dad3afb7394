"""What was released still holds: old recordings, JSON fields, views, commands and flags. See docs/compatibility.md."""

import json
import shutil

import pytest

from harness import record, sonde_json
from released import ANY, COPY, FIXTURES, commands, empty_tables, flags, output_of, sql

EXPECTED = {path.stem: json.loads(path.read_text()) for path in sorted(FIXTURES.glob("format-*.json"))}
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


def test_the_schema_changes_only_with_the_format_number():
    def schema(recording):
        return {name: (text or "").split() for name, text in sql(recording, "SELECT name, sql FROM sqlite_schema")}

    new = record("true")
    (number,), = sql(new, "PRAGMA user_version")
    assert set(EXPECTED) == {f"format-{n}" for n in range(1, number + 1)}, "each format needs its fixture"
    assert schema(new) == schema(copy_of(f"format-{number}")), "raise STORE_FORMAT: see docs/compatibility.md"
