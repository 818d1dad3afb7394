"""What the compatibility test shares with the script that makes its fixtures."""

import hashlib
import json
import re
import sqlite3
from contextlib import closing

from harness import ROOT, sonde

FIXTURES = ROOT / "tests/fixtures"
FORMAT = int(re.search(r"STORE_FORMAT\W+(\d+)", (ROOT / "src/store/counters.h").read_text())[1])
COPY = "fixture.sonde"
LONGEST_TEXT = 50  # lines; a longer output is kept as its digest

PROSE = {"message", "advice", "remedy", "hint", "next_command", "notes"}
JUDGEMENTS = {"findings", "warnings", "caveats"}
ANY = "(any)"


def sql(recording, statement):
    with closing(sqlite3.connect(f"file:{recording}?mode=ro", uri=True)) as database:
        return database.execute(statement).fetchall()


def empty_tables(recording):
    tables = sql(recording, "SELECT name FROM sqlite_schema WHERE type = 'table'")
    return [name for name, in tables if not sql(recording, f"SELECT 1 FROM {name} LIMIT 1")]


def output_of(arguments, status=0):
    """What a command prints: its JSON, its lines, or the digest of many lines."""
    text = sonde(*arguments, status=status, env={"TZ": "UTC"}).stdout
    if "--json" in arguments:
        return json.loads(text)
    lines = text.splitlines()
    if len(lines) > LONGEST_TEXT:
        return f"{len(lines)} lines, sha256 {hashlib.sha256(text.encode()).hexdigest()}"
    return lines


def without_prose(value, key=None):
    """Wording may change, and so may which findings are made. Their fields may not."""
    if key in PROSE:
        return ANY
    if key in JUDGEMENTS and isinstance(value, list):
        return {ANY: sorted(set.intersection(*map(set, value))) if value and isinstance(value[0], dict) else []}
    if isinstance(value, dict):
        return {name: without_prose(member, name) for name, member in value.items()}
    if isinstance(value, list):
        return [without_prose(item) for item in value]
    return value


def commands():
    return re.findall(r"^  ([a-z]+)  +[A-Z]", sonde("--help").stdout, re.M)


def flags(command):
    """Each long flag of a command, and each short one together with the long one that it stands for."""
    found = re.findall(r"^ {2,6}(?:(-\w), )?(--[\w-]+)", sonde("help", command).stdout, re.M)
    return sorted({long for _, long in found} | {f"{short} {long}" for short, long in found if short})
