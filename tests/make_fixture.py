"""Makes the fixture of the current format and its expected output. Committing them releases the format.

It refuses to replace a fixture. See 'Changing the format' in CONTRIBUTING.md.

usage: python3 tests/make_fixture.py [FOLDER]
"""

import json
import os
import shutil
import socket
import sqlite3
import sys
import tempfile
from contextlib import closing, suppress
from pathlib import Path

from harness import LIBRARY, ROOT, SONDE, build, run, sonde, started, wait_until
from released import COPY, FIXTURES, FORMAT, commands, empty_tables, flags, output_of, sql, without_prose

PLACE = "/example"
METRICS = ("cpu wall wait allocs allocated frees freed live live-blocks growth peak temporary leaked mapped calls "
           "self-time blocking").split()
READINGS = [
    "report", "locks", "leaks", "leaks --all", "leaks --blocks", "memory", "sites -n 3", "calls", "calls --edges",
    "calls --repetitions", "top -m cpu", "top -m allocs --phase steady", "top -m peak --own", "tree -m leaked",
    "tree -m allocs --callers --depth 2", "query --views", f"diff {COPY} -m allocated -n 3",
    *(f"top -m allocated -n 3 --by {key}" for key in "function line file module thread process command phase".split()),
]


def has_keyframe():
    with suppress(sqlite3.OperationalError):
        return sql(COPY, "SELECT 1 FROM keyframe_state WHERE checkpoint")


def record_two_runs():
    options = "-finstrument-functions", f"-fdebug-prefix-map={ROOT}={PLACE}", LIBRARY, f"-Wl,-rpath,{LIBRARY.parent}"
    shutil.copy(build("every_table.c", *options), "every_table")
    churn = "--heap sampled:16KiB -i 2ms --max-size 500kB -- ./every_table churn".split()
    with started(SONDE, "run", "-q", "-o", COPY, *churn) as process:
        wait_until(lambda: process.poll() is not None or has_keyframe())
        _, errors = process.communicate()
    assert process.returncode == 0, errors
    Path("known.supp").write_text("leak:lose_on_purpose\n")
    work = "--heap exact --leaks --suppressions known.supp --trace --wall 100 -i 100ms -- ./every_table work".split()
    sonde("run", "-q", "-o", COPY, "--append", "--trace-function", "main", *work, status=23)


def scrub():
    """Takes out what tells of the machine that made the recording."""
    with closing(sqlite3.connect(COPY, isolation_level=None)) as database:
        columns = database.execute("SELECT t.name, c.name FROM sqlite_schema t, pragma_table_info(t.name) c "
                                   "WHERE t.type = 'table'").fetchall()
        for path, neutral in (SONDE.parent.parent, "/usr/local"), (ROOT, PLACE), (Path.cwd(), PLACE):
            for table, column in columns:
                database.execute(f'UPDATE {table} SET "{column}" = replace("{column}", ?, ?) '
                                 f'WHERE typeof("{column}") = \'text\'', (str(path), neutral))
        database.executescript("""
            DELETE FROM provenance WHERE key LIKE 'git%';
            UPDATE provenance SET value = 'example' WHERE key IN ('host', 'cpu_model', 'kernel');
            UPDATE ledger_source SET name = '/sys/fs/cgroup/example' WHERE source = 'cgroup' AND name IS NOT NULL;
            VACUUM;""")
    tool = SONDE.parent.parent / "libtool.a"
    run(build("stamp_checksums.c", f"-I{ROOT / 'src'}", tool, "-ldeflate", "-lz"), COPY)
    content = Path(COPY).read_bytes()
    assert not any(os.fsencode(path) in content for path in (ROOT, Path.cwd()))
    assert (socket.gethostname(),) not in sql(COPY, "SELECT value FROM provenance")


def cases():
    """The arguments and exit status of each command whose output is kept."""
    for metric in METRICS:
        yield ["export", COPY, "--format", "folded", "-m", metric], 0
    for view, in sql(COPY, "SELECT name FROM sqlite_schema WHERE type = 'view' ORDER BY name"):
        columns = ", ".join(name for name, in sql(COPY, f"SELECT name FROM pragma_table_info('{view}')"))
        yield ["query", COPY, f"SELECT {columns} FROM {view} ORDER BY {columns}", "--csv"], 0
    for command, *options in map(str.split, READINGS):
        yield [command, COPY, *options, "--json"], 0
    yield ["query", COPY, "SELECT id, name FROM processes ORDER BY id", "--json"], 0
    yield ["check", COPY, "leaked <= 0", "peak <= 1GB", "--json"], 3
    yield ["list", "--json"], 0


def write_expected(path):
    outputs = [{"arguments": arguments, "status": status, "output": without_prose(output_of(arguments, status))}
               for arguments, status in cases()]
    all_flags = json.dumps({command: flags(command) for command in commands()})
    lines = ",\n".join(json.dumps(output, separators=(",", ":")) for output in outputs)
    path.write_text(f'{{"flags": {all_flags},\n"outputs": [\n{lines}\n]}}\n')


def main(destination):
    fixture = destination / f"format-{FORMAT}.sonde"
    if fixture.exists():
        sys.exit(f"Format {FORMAT} is released, and its fixture never changes. Raise STORE_FORMAT first.")
    os.mkdir("alone")
    os.chdir("alone")
    record_two_runs()
    scrub()
    assert not empty_tables(COPY), f"give {empty_tables(COPY)} rows, in tests/programs/every_table.c"
    write_expected(fixture.with_suffix(".json"))
    shutil.copyfile(COPY, fixture)


if __name__ == "__main__":
    destination = Path(sys.argv[1]).resolve() if sys.argv[1:] else FIXTURES
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main(destination)
