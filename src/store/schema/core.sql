-- The core tables of a recording. They are private to Sonde: the stable surface is the views.
--
-- PRAGMA application_id is 0x536f6e64 ("Sond") and PRAGMA user_version is the format. Times are nanoseconds since the
-- first run began. NULL always means "not known", never zero. Ids count from 1 without gaps, so that readers can use
-- them as array indexes.

-- One row for `run` or `attach`, and one more for each --append.
CREATE TABLE run (
    id         INTEGER PRIMARY KEY,
    started    INTEGER NOT NULL,
    unix_time  INTEGER NOT NULL, -- of `started`, in nanoseconds
    ended      INTEGER,          -- NULL while recording, and if the recorder died
    own_cpu    INTEGER,          -- the recorder's CPU time
    own_memory INTEGER           -- the recorder's peak resident bytes
);

-- Keys: sonde_version, mode (run, attach, library), command (a JSON array), directory, host, cpu_model, cpu_count,
-- kernel, utc_offset (seconds east), git_commit, git_dirty, and setting.NAME for each record option.
CREATE TABLE provenance (
    run   INTEGER NOT NULL,
    key   TEXT NOT NULL,
    value,
    PRIMARY KEY (run, key)
) WITHOUT ROWID;

-- A process image: a pid from its start, fork or exec to its end or next exec.
CREATE TABLE process (
    id            INTEGER PRIMARY KEY,
    run           INTEGER NOT NULL,
    pid           INTEGER NOT NULL,
    parent_pid    INTEGER,
    parent        INTEGER,          -- the image that forked, spawned or exec'd this one
    origin        TEXT NOT NULL,    -- launch, fork, exec, attach, reset
    name          TEXT NOT NULL,    -- argv[0]'s base name if that leads to the executable, else the executable's
    executable    TEXT,
    argv          TEXT,             -- a JSON array
    started       INTEGER NOT NULL,
    ended         INTEGER,
    ending        TEXT,             -- exit, signal, exec, reset, detached (it went on running), unknown
    status        INTEGER,          -- the exit code or the signal's number
    cpu_time      INTEGER,          -- by the kernel's clock, while recorded
    own_cpu       INTEGER,          -- sampled inside Sonde's runtime; not part of any stack's cpu
    own_memory    INTEGER,          -- the runtime's tables and region, at their largest
    cpu_hz        INTEGER,          -- as asked for; NULL if CPU was never sampled
    cpu_source    TEXT,             -- timer, perf
    heap_interval INTEGER,          -- 1 for the exact heap, else the mean bytes between samples; NULL if never on
    heap_late     INTEGER,          -- 1 if the heap was switched on after the image began: older blocks are unseen
    allocator     TEXT,             -- glibc, jemalloc, tcmalloc, mimalloc, other, built-in
    allocs        INTEGER,          -- these three are exact in the sampled mode too
    allocated     INTEGER,
    frees         INTEGER,
    peak          INTEGER,          -- the sum of its `peak` counters
    peak_time     INTEGER,
    peak_error    INTEGER,          -- the true peak is at most this many bytes higher
    title         TEXT              -- what it last wrote over its first argument; NULL if it never did
);

CREATE TABLE thread (
    id       INTEGER PRIMARY KEY,
    process  INTEGER NOT NULL,
    tid      INTEGER NOT NULL,
    name     TEXT,
    started  INTEGER,
    ended    INTEGER,
    cpu_time INTEGER, -- by the kernel's clock, while sampled
    own_cpu  INTEGER
);

-- One repetition of a named phase. Its verdict and trace figures are in trace.sql.
CREATE TABLE phase (
    id         INTEGER PRIMARY KEY,
    thread     INTEGER NOT NULL,
    name       TEXT NOT NULL,
    repetition INTEGER NOT NULL,
    iterations INTEGER,
    started    INTEGER,
    ended      INTEGER,
    failure    TEXT -- why the repetition failed; NULL if it passed or is still open
);

-- Whatever limits how far the recording can be trusted: counted losses, fallbacks, blind spots.
CREATE TABLE notice (
    id       INTEGER PRIMARY KEY,
    process  INTEGER,       -- NULL for the whole recording
    kind     TEXT NOT NULL, -- a stable word, such as lost-heap-events or unrecorded-process
    affects  TEXT,          -- cpu, heap, wall, calls, leaks, mapped; NULL for everything
    severity TEXT NOT NULL, -- note: the figures hold; warning: those of `affects` are incomplete
    count    INTEGER,
    message  TEXT NOT NULL,
    remedy   TEXT
);

-- One build of an executable or library, however many processes loaded it.
CREATE TABLE module (
    id             INTEGER PRIMARY KEY,
    path           TEXT NOT NULL,
    build_id       TEXT,             -- lower-case hex
    is_executable  INTEGER NOT NULL,
    bias           INTEGER NOT NULL, -- of the first load seen: run-time address = bias + location.address
    size           INTEGER NOT NULL, -- the end of its highest segment, as an ELF virtual address
    symbols        TEXT,             -- full, symbols, stripped, missing, mismatch, jit; NULL if no stack touched it
    hint           TEXT,             -- how to get better names
    function_names BLOB              -- every function that it defines: names ended by NUL, as one zstd frame
);

CREATE TABLE file (
    id   INTEGER PRIMARY KEY,
    path TEXT NOT NULL
);

CREATE TABLE function (
    id      INTEGER PRIMARY KEY,
    name    TEXT NOT NULL, -- bare and demangled
    linkage TEXT,          -- if it differs from the name
    module  INTEGER,       -- NULL for a marker such as [incomplete], [truncated] or [wait: lock]
    file    INTEGER,
    line    INTEGER
);

-- A code address, or a marker (no module, one frame).
CREATE TABLE location (
    id            INTEGER PRIMARY KEY,
    module        INTEGER,
    address       INTEGER,                   -- an ELF virtual address: inside the call, or the interrupted instruction
    into_function INTEGER NOT NULL DEFAULT 0 -- if it is unnamed, how far it lies past its function's start, where known
);

-- What a location means, innermost (depth 0) to the physical function. A location without frames is unnamed and is
-- shown as module+0xOFFSET, with address - into_function as the offset.
CREATE TABLE frame (
    location INTEGER NOT NULL,
    depth    INTEGER NOT NULL,
    function INTEGER NOT NULL,
    file     INTEGER,
    line     INTEGER,
    PRIMARY KEY (location, depth)
) WITHOUT ROWID;

-- Each checkpoint is one transaction. Thinning merges a checkpoint into the next, so these ids can have gaps.
CREATE TABLE checkpoint (
    id   INTEGER PRIMARY KEY,
    time INTEGER NOT NULL
);

-- A process's running totals at a checkpoint: the timeline, without a scan of `counts`. A row is left out when it
-- would repeat the previous one.
CREATE TABLE reading (
    checkpoint  INTEGER NOT NULL,
    process     INTEGER NOT NULL,
    cpu_time    INTEGER,
    allocs      INTEGER,
    allocated   INTEGER,
    live        INTEGER,
    live_blocks INTEGER,
    rss         INTEGER,
    PRIMARY KEY (checkpoint, process)
) WITHOUT ROWID;
