"""Builds recordings from Python, for names, shapes and sizes that no small program gives.

    with Recording(tmp_path / "a.sonde") as r:
        r.add("main;parse", cpu=3 * MS, allocs=2, allocated=64)
        r.add(["main", Frame("std::sort", file="/usr/include/c++/12/algorithm", inlined=True)], cpu=MS)
        r.checkpoint()
        r.add("main;parse", frees=1, freed=32, thread=r.thread("worker"))

A stack is "root;...;leaf", or a list of names and Frames. A name in brackets is a marker. Counters are those of
store/sources.h. A first process and thread exist from the start; leaving the block ends the recording properly.
"""

import collections
import json
import re
import sqlite3
from pathlib import Path
from typing import NamedTuple, Optional

SCHEMA = Path(__file__).resolve().parent.parent / "src" / "store" / "schema"
FORMAT = int(re.search(r"STORE_FORMAT = (\d+)", (SCHEMA.parent / "counters.h").read_text())[1])
SLOTS = 6
APPLICATION_ID = 0x536F6E64
MS = 1_000_000
SECOND = 1_000_000_000
CPU_PERIOD = 4 * MS
PROGRAM = "/home/user/app/app"
SOURCE = "/home/user/app/app.c"
LIBC = "/usr/lib/x86_64-linux-gnu/libc.so.6"


class Frame(NamedTuple):
    name: Optional[str]  # None for an unnamed address
    file: Optional[str] = SOURCE
    line: Optional[int] = 10
    module: str = PROGRAM
    inlined: bool = False  # into the frame before it
    address: Optional[int] = None


class Recording:
    def __init__(self, path, command=("./app",), wall=False, trace=False, leaks=False, **process):
        """`process` overrides columns of the first process: cpu_hz=None, heap_interval=524288, status=3."""
        self.path = Path(path)
        self.db = sqlite3.connect(self.path)
        self.db.executescript(f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT};"
                              "PRAGMA synchronous = OFF; PRAGMA journal_mode = MEMORY;")
        for file in sorted(SCHEMA.glob("*.sql"), key=lambda file: (file.name != "core.sql", file.name)):
            self.db.executescript(file.read_text())
        self.counters = {}
        for source, rows in re.findall(r'SOURCE\(\w+, "(\w+)"(.*?)METRIC\(',
                                       (SCHEMA.parent / "sources.h").read_text(), re.S):
            for name, kind, slot in re.findall(r"COUNTER\((\w+), \w+, (\d+), (\d+)\)", rows):
                self.counter(name, source, int(kind), int(slot))
        self.time = 0
        self.checkpoints = 0
        self._leaks = leaks
        self._trace = trace
        self._ids = {}
        self._pending = []
        self._process_of = {}
        self._sums = collections.defaultdict(collections.Counter)
        self.insert("run", started=0, unix_time=1_700_000_000 * SECOND)
        provenance = {"sonde_version": "0.0.0", "mode": "run", "command": json.dumps(list(command)),
                      "directory": "/home/user/app", "host": "example", "setting.wall": 100 if wall else "off",
                      "setting.trace": int(trace), "setting.leaks": int(leaks)}
        self.db.executemany("INSERT INTO provenance VALUES (1, ?, ?)", provenance.items())
        self.main_thread = self.process(Path(command[0]).name, **{"argv": json.dumps(list(command)), **process})

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def insert(self, table, **columns):
        """Adds a row to any table and returns its id. Bytes are stored as text, so they can be invalid UTF-8."""
        marks = ", ".join("CAST(? AS TEXT)" if isinstance(value, bytes) else "?" for value in columns.values())
        return self.db.execute(f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({marks})",
                               list(columns.values())).lastrowid

    def counter(self, name, source, kind, slot):
        """Defines a counter, which add() then takes."""
        self.counters[name] = kind, slot
        self.insert("counter", name=name, source=source, kind=kind, slot=slot)

    def process(self, name, **columns):
        """Adds a process and returns the id of its main thread."""
        pid = columns.pop("pid", 1000 + 100 * len(set(self._process_of.values())))
        first = not self._process_of
        defaults = dict(run=1, pid=pid, parent=None if first else 1, origin="launch" if first else "fork", name=name,
                        executable=f"/home/user/app/{name}", argv=json.dumps([name]), started=self.time,
                        ending="exit", status=0, own_cpu=0, own_memory=1 << 20, cpu_hz=250, cpu_source="timer",
                        heap_interval=1, heap_late=0, allocator="glibc", peak_error=0)
        process = self.insert("process", **{**defaults, **columns})
        if self._trace:
            required = [row[1] for row in self.db.execute("PRAGMA table_info(trace_process)") if row[3]]
            self.insert("trace_process", **{**dict.fromkeys(required, 0), "process": process})
        if self._leaks:
            self.insert("leak_scan", process=process, time=self.time, duration=MS, outcome="complete", at_exit=1,
                        threads=1)
        return self.thread(name, process=process, tid=pid)

    def thread(self, name, process=1, tid=None):
        thread = self.insert("thread", process=process, tid=tid or 1000 + len(self._process_of), name=name,
                             started=self.time)
        self._process_of[thread] = process
        return thread

    def phase(self, name, repetition=0, iterations=1, failure=None, thread=1):
        return self.insert("phase", thread=thread, name=name, repetition=repetition, iterations=iterations,
                           started=self.time, ended=self.time + SECOND, failure=failure)

    def notice(self, kind, message, severity="warning", **columns):
        self.insert("notice", kind=kind, message=message, severity=severity, **columns)

    def stack(self, frames, parent=0):
        """Returns the id of a stack, which add() takes too."""
        addresses = []
        for frame in frames.split(";") if isinstance(frames, str) else frames:
            frame = frame if isinstance(frame, Frame) else Frame(frame)
            if frame.inlined:
                addresses[-1] = (frame,) + addresses[-1]
            else:
                addresses.append((frame,))
        for address in addresses:
            parent = self._intern("stack_run", parent=parent, location=self.location(*address), callers="")
        return parent

    def location(self, *frames):
        """The address of these frames, innermost first."""
        if frames not in self._ids:
            outer = frames[-1]
            marker = isinstance(outer.name, str) and outer.name.startswith("[") and outer.name.endswith("]")
            module = None if marker else self._module(outer.module)
            address = None if marker else outer.address or 0x1000 + 16 * len(self._ids)
            location = self._ids[frames] = self.insert("location", module=module, address=address)
            for depth, frame in enumerate(frames if outer.name is not None else ()):
                file = self._intern("file", path=frame.file) if frame.file and not marker else None
                function = self._intern("function", name=frame.name, module=module, file=file, line=file and 1)
                self.insert("frame", location=location, depth=depth, function=function, file=file,
                            line=file and frame.line)
        return self._ids[frames]

    def add(self, stack, thread=1, phase=0, **counters):
        """Counts into the checkpoint that is open. Sample counts follow from the times unless they are given."""
        for time, samples in (("cpu", "cpu_samples"), ("wall", "wall_samples")):
            counters.setdefault(samples, -(-counters.get(time, 0) // CPU_PERIOD))
        assert set(counters) <= set(self.counters), counters
        self._pending.append((thread, phase, stack if isinstance(stack, int) else self.stack(stack), counters))

    def checkpoint(self, after=SECOND):
        """Closes the open checkpoint, `after` nanoseconds later than the previous one."""
        self.time += after
        self.checkpoints += 1
        self.db.execute("INSERT INTO checkpoint VALUES (?, ?)", (self.checkpoints, self.time))
        batches = collections.defaultdict(list)
        for thread, phase, stack, counters in self._pending:
            for kind, values in self.rows_of(counters).items():
                batches[kind, thread, phase].append([stack, *values])
            self._sums[self._process_of[thread]].update(counters)
            self._sums["thread", thread]["cpu"] += counters.get("cpu", 0)
        self._insert_batches(self.checkpoints, batches)
        for process in {self._process_of[thread] for thread, *_ in self._pending}:
            sums = self._sums[process]
            live = sums["allocated"] - sums["freed"]
            self.insert("reading", checkpoint=self.checkpoints, process=process, cpu_time=sums["cpu"],
                        allocs=sums["allocs"], allocated=sums["allocated"], live=live,
                        live_blocks=sums["allocs"] - sums["frees"], rss=live + (2 << 20))
            if any(counters.get("peak") for *_, counters in self._pending):
                sums["peak_time"] = self.time
        self._pending = []
        self.db.commit()

    def keyframe(self):
        """Sums every closed checkpoint into the keyframe."""
        self.db.execute("DELETE FROM batch WHERE id < 1 << 32")
        batches = collections.defaultdict(list)
        for kind, thread, phase, *row in self.db.execute(f"""
                SELECT kind, thread, phase, stacks, {", ".join(f"sum(v{slot})" for slot in range(SLOTS))}
                FROM batch b CROSS JOIN counts c ON c.id BETWEEN first AND last GROUP BY 1, 2, 3, 4"""):
            batches[kind, thread, phase].append(row)
        self._insert_batches(0, batches)
        self.db.execute("UPDATE keyframe_state SET checkpoint = ?", (self.checkpoints,))

    def rows_of(self, counters):
        """The values of a row of `counts`, for each kind among these counters."""
        rows = collections.defaultdict(lambda: [0] * SLOTS)
        for name, value in counters.items():
            kind, slot = self.counters[name]
            if value:
                rows[kind][slot] = value
        return rows

    def last_row(self):
        return self.db.execute("SELECT coalesce(max(id), 0) FROM counts").fetchone()[0]

    def _insert_batches(self, checkpoint, batches):
        for sequence, ((kind, thread, phase), rows) in enumerate(batches.items()):
            top = self.last_row()
            self.insert("batch", id=checkpoint << 32 | sequence, kind=kind, thread=thread, phase=phase, first=top + 1,
                        last=top + len(rows))
            self.db.executemany(f"INSERT INTO counts VALUES (NULL, ?{', ?' * SLOTS})",
                                [(*values, stack) for stack, *values in rows])
            self.db.execute("INSERT OR IGNORE INTO process_kind VALUES (?, ?)", (self._process_of[thread], kind))

    def close(self, finished=True):
        """Without `finished`, the file is left as by a recorder that died."""
        if self._pending or not self.checkpoints:
            self.checkpoint()
        for thread in self._process_of:
            self.db.execute("UPDATE thread SET cpu_time = coalesce(cpu_time, ?) WHERE id = ?",
                            (self._sums["thread", thread]["cpu"], thread))
        for process in set(self._process_of.values()):
            sums = self._sums[process]
            self.db.execute("UPDATE process SET cpu_time = coalesce(cpu_time, ?) WHERE id = ?", (sums["cpu"], process))
            self.db.execute("UPDATE process SET allocs = coalesce(allocs, ?), allocated = coalesce(allocated, ?),"
                            " frees = ?, peak = ?, peak_time = ? WHERE id = ? AND heap_interval IS NOT NULL",
                            [sums[name] for name in ("allocs", "allocated", "frees", "peak", "peak_time")] + [process])
        if finished:
            self.db.execute("UPDATE process SET ended = coalesce(ended, ?)", (self.time,))
            self.db.execute("UPDATE run SET ended = ?, own_cpu = ?, own_memory = ?", (self.time, MS, 4 << 20))
        else:
            self.db.execute("UPDATE process SET ending = NULL, status = NULL")
        self.db.commit()
        self.db.close()

    def _module(self, path):
        return self._intern("module", path=path, is_executable=int(".so" not in str(path)), bias=0, size=1 << 30,
                            symbols="full")

    def _intern(self, table, **columns):
        key = (table, *columns.values())
        if key not in self._ids:
            self._ids[key] = self.insert(table, **columns)
        return self._ids[key]


def build_wide(path, stacks):
    """A recording with this many distinct stacks among 2,000 functions, each with one sample and one allocation."""
    with Recording(path) as r:
        for i in range(2000):
            r.location(Frame(f"function_{i}", line=i + 1))
        r.db.executescript(f"""
            WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {2 * stacks})
            INSERT INTO stack_run (id, parent, location, callers) SELECT i, i / 2, 1 + i * 7919 % 2000, '' FROM n;""")
        r.checkpoint()
        _add_one_of_each(r, checkpoints=range(1, 2), stacks=range(stacks + 1, 2 * stacks + 1))


def build_long(path, checkpoints, stacks=5):
    """A recording of one-second checkpoints, each changing a few stacks, with a keyframe shortly before its end."""
    with Recording(path) as r:
        for i in range(stacks):
            r.stack(f"function_{i}")
        r.db.executescript(f"""
            WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {checkpoints})
            INSERT INTO checkpoint SELECT i, i * {SECOND} FROM n;
            INSERT INTO reading SELECT id, 1, id * {stacks * CPU_PERIOD}, id * {stacks}, id * {stacks * 64},
                                       id * {stacks * 64}, id * {stacks}, 1 << 30 FROM checkpoint;""")
        r.checkpoints = checkpoints * 99 // 100
        _add_one_of_each(r, range(1, r.checkpoints + 1), range(1, stacks + 1))
        r.keyframe()
        _add_one_of_each(r, range(r.checkpoints + 1, checkpoints + 1), range(1, stacks + 1))
        r.checkpoints, r.time = checkpoints, checkpoints * SECOND


def _add_one_of_each(recording, checkpoints, stacks):
    """Charges one sample and one allocation to each of these stacks, in each of these checkpoints."""
    in_checkpoints = f"k.id BETWEEN {checkpoints.start} AND {checkpoints.stop - 1}"
    for kind, values in recording.rows_of(dict(cpu=CPU_PERIOD, cpu_samples=1, allocs=1, allocated=64, peak=64)).items():
        top = f"{recording.last_row()} + (k.id - {checkpoints.start}) * {len(stacks)}"
        recording.db.executescript(f"""
            INSERT INTO batch (id, kind, thread, phase, first, last)
            SELECT k.id << 32 | {kind}, {kind}, 1, 0, {top} + 1, {top} + {len(stacks)} FROM checkpoint k
            WHERE {in_checkpoints};
            INSERT INTO counts SELECT NULL, {", ".join(map(str, values))}, s.id FROM checkpoint k CROSS JOIN stack_run s
            WHERE {in_checkpoints} AND s.id BETWEEN {stacks.start} AND {stacks.stop - 1};""")
