-- Leak scans, the memory ledger and the details of allocation sites. The views are documented in
-- docs/reference/leaks.md and docs/reference/memory.md.

-- A process's latest scan. A process without a row was not scanned.
CREATE TABLE leak_scan (
    process        INTEGER PRIMARY KEY,
    time           INTEGER NOT NULL,
    duration       INTEGER NOT NULL,
    outcome        TEXT NOT NULL, -- complete, incomplete, listed (live blocks, without a scan), failed
    reason         TEXT,          -- why it is incomplete or failed
    at_exit        INTEGER NOT NULL,
    threads        INTEGER NOT NULL
);

CREATE TABLE leak_group (
    process     INTEGER NOT NULL,
    id          INTEGER NOT NULL, -- from 1 in each process
    thread      INTEGER NOT NULL,
    stack       INTEGER NOT NULL,
    kind        TEXT NOT NULL,    -- direct, indirect, reachable, live
    owner       INTEGER,          -- the direct group that holds an indirect one
    blocks      INTEGER NOT NULL,
    bytes       INTEGER NOT NULL,
    suppression TEXT,             -- the pattern that matched its stack, or that of a group that holds it
    entry       TEXT,             -- the symbol of the function that allocated the blocks, which suppressions can name
    has_unknown_module INTEGER,   -- a frame of a lost group lay in no module that was still loaded
    labels      INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (process, id)
) WITHOUT ROWID;

-- Pointers between lost groups, along which suppressions spread.
CREATE TABLE leak_edge (
    process INTEGER NOT NULL,
    holder  INTEGER NOT NULL,
    held    INTEGER NOT NULL,
    PRIMARY KEY (process, holder, held)
) WITHOUT ROWID;

CREATE TABLE leak_block (
    process    INTEGER NOT NULL,
    address    INTEGER NOT NULL,
    size       INTEGER NOT NULL,
    leak_group INTEGER NOT NULL,
    PRIMARY KEY (process, address)
) WITHOUT ROWID;

-- Every pattern given while recording, used or not.
CREATE TABLE leak_suppression (
    pattern TEXT NOT NULL UNIQUE
);

-- Where a process's resident memory was at one moment; store/ledger.h describes the columns. A process keeps at most
-- about a thousand readings, however long it runs.
CREATE TABLE ledger_reading (
    process            INTEGER NOT NULL,
    time               INTEGER NOT NULL,
    rss                INTEGER NOT NULL,
    live_heap          INTEGER,
    allocator_overhead INTEGER,
    allocator_free     INTEGER,
    heap_unsplit       INTEGER,
    mappings           INTEGER,
    stacks             INTEGER,
    static_data        INTEGER,
    files              INTEGER,
    shared             INTEGER,
    sonde              INTEGER,
    unexplained        INTEGER,
    live               INTEGER,
    live_is_counted    INTEGER,
    mapped             INTEGER,
    swap               INTEGER,
    highest_rss        INTEGER,
    allocator_time     INTEGER,
    cgroup_usage       INTEGER,
    cgroup_working_set INTEGER,
    cgroup_limit       INTEGER,
    cgroup_oom_kills   INTEGER,
    PRIMARY KEY (process, time)
) WITHOUT ROWID;

-- The raw figures behind a process's highest reading and its last.
CREATE TABLE ledger_source (
    process INTEGER NOT NULL,
    moment  TEXT NOT NULL, -- peak, last
    source  TEXT NOT NULL, -- smaps_rollup, allocator, cgroup
    name    TEXT,          -- the allocator, or the cgroup's directory
    reason  TEXT,          -- why it could not be read; NULL if it was
    PRIMARY KEY (process, moment, source)
) WITHOUT ROWID;

CREATE TABLE ledger_field (
    process INTEGER NOT NULL,
    moment  TEXT NOT NULL,
    source  TEXT NOT NULL,
    name    TEXT NOT NULL,
    value   INTEGER NOT NULL,
    PRIMARY KEY (process, moment, source, name)
) WITHOUT ROWID;

-- The histograms and realloc chains of allocating stacks; store/sites.h says what the slots are. A total is the sum of
-- the rows in both of these tables. What a stack gains in its first checkpoint and in its process's last one is appended
-- to `site_gain`. What it gains between those is added up in `site_count`, so that a long run does not grow the file.
CREATE TABLE site_gain (
    process INTEGER NOT NULL,
    slot    INTEGER NOT NULL,
    count   INTEGER NOT NULL,
    stacks  NOT NULL -- as in `counts`
);

CREATE TABLE site_count (
    process INTEGER NOT NULL,
    stack   INTEGER NOT NULL,
    slot    INTEGER NOT NULL,
    count   INTEGER NOT NULL,
    PRIMARY KEY (process, stack, slot)
) WITHOUT ROWID;

CREATE VIEW leak_scans AS
SELECT process, time, duration, outcome, reason, at_exit, threads FROM leak_scan;

CREATE VIEW leaks AS
SELECT process, id, thread, stack, kind, owner, blocks, bytes, suppression, nullif(labels, 0) AS label_set
FROM leak_group;

CREATE VIEW leak_blocks AS
SELECT b.process, b.address, b.size, g.id AS leak, g.kind, g.stack, g.suppression
FROM leak_block b JOIN leak_group g ON g.process = b.process AND g.id = b.leak_group;

CREATE VIEW ledger AS
SELECT process, time, rss, live_heap, allocator_overhead, allocator_free, heap_unsplit, mappings, stacks, static_data,
       files, shared, sonde, unexplained, live, live_is_counted, mapped, swap, highest_rss, allocator_time,
       cgroup_usage, cgroup_working_set, cgroup_limit, cgroup_oom_kills
FROM ledger_reading;

CREATE VIEW ledger_fields AS
SELECT s.process, s.moment, s.source, s.name AS source_name, s.reason, f.name AS field, f.value
FROM ledger_source s LEFT JOIN ledger_field f USING (process, moment, source);

CREATE VIEW site_sizes AS
SELECT process, stack, iif(slot < 27, 8 << slot, NULL) AS at_most, sum(count) AS blocks
FROM (SELECT process, stack, slot, count FROM site_count WHERE slot < 28
      UNION ALL
      SELECT process, CAST(s.value AS INTEGER), slot, count FROM site_gain, json_each(stacks) s WHERE slot < 28)
GROUP BY process, stack, slot;

CREATE VIEW site_lifetimes AS
SELECT process, stack, iif(slot < 39, CAST(substr('1000000000000', 1, slot - 25) AS INTEGER), NULL) AS under,
       sum(count) AS blocks
FROM (SELECT process, stack, slot, count FROM site_count WHERE slot BETWEEN 28 AND 39
      UNION ALL
      SELECT process, CAST(s.value AS INTEGER), slot, count FROM site_gain, json_each(stacks) s WHERE slot BETWEEN 28 AND 39)
GROUP BY process, stack, slot;

CREATE VIEW site_reallocs AS
SELECT process, stack, sum(iif(slot = 40, count, 0)) AS regrowths, sum(iif(slot = 41, count, 0)) AS regrown_bytes,
       sum(iif(slot = 42, count, 0)) AS chains, max(iif(slot = 43, count, 0)) AS longest_chain
FROM (SELECT process, stack, slot, count FROM site_count WHERE slot >= 40
      UNION ALL
      SELECT process, CAST(s.value AS INTEGER), slot, count FROM site_gain, json_each(stacks) s WHERE slot >= 40)
GROUP BY process, stack;
