-- Traced calls and the verdicts of phases. Counts and self times by whole stack are in `counts`.

-- A process that made a traced call.
CREATE TABLE trace_process (
    process      INTEGER PRIMARY KEY,
    clock        TEXT NOT NULL,    -- counter, fenced, monotonic
    tick_ns      REAL NOT NULL,
    origin_ticks INTEGER NOT NULL, -- one reading of the clock...
    origin_time  INTEGER NOT NULL, -- ...and its time in the recording
    hook_ns      REAL NOT NULL,    -- the measured cost of one timed hook; a call has two
    calls        INTEGER NOT NULL,
    dropped      INTEGER NOT NULL  -- calls that are in no total
);

-- A function as called from one place. All three are locations. If the frames at `hook` show that the function was
-- inlined, the second of them is the calling line; otherwise the first at `caller` is.
CREATE TABLE trace_site (
    id       INTEGER PRIMARY KEY,
    function INTEGER NOT NULL,
    hook     INTEGER NOT NULL,
    caller   INTEGER NOT NULL
);

-- What each function added since the previous checkpoint. A key may stand more than once in one.
CREATE TABLE trace_function (
    checkpoint INTEGER NOT NULL,
    thread     INTEGER NOT NULL,
    phase      INTEGER NOT NULL, -- 0 outside phases
    function   INTEGER NOT NULL, -- a location
    calls      INTEGER NOT NULL,
    untimed    INTEGER NOT NULL, -- calls while it was muted: their time is their caller's
    abandoned  INTEGER NOT NULL, -- calls that were not seen to return
    self       INTEGER NOT NULL, -- less the cost of the hooks
    total      INTEGER NOT NULL, -- likewise; recursion counted once
    raw_self   INTEGER NOT NULL,
    raw_total  INTEGER NOT NULL,
    min        INTEGER,          -- of the timed calls that ended
    max        INTEGER,
    durations  BLOB              -- their histogram: pairs of varints, the rise in nanoseconds and a count
);

CREATE TABLE trace_edge (
    checkpoint INTEGER NOT NULL,
    thread     INTEGER NOT NULL,
    phase      INTEGER NOT NULL,
    caller     INTEGER NOT NULL, -- the location of the nearest traced function; 0 if there is none
    site       INTEGER NOT NULL,
    calls      INTEGER NOT NULL,
    total      INTEGER NOT NULL
);

-- The timeline: one thread's calls in the order in which they ended. store/trace_block.h has the encoding.
CREATE TABLE trace_block (
    id     INTEGER PRIMARY KEY,
    thread INTEGER NOT NULL,
    calls  INTEGER NOT NULL,
    data   BLOB NOT NULL
);

-- The slowest single calls. store/slow_call.h explains the times.
CREATE TABLE slow_call (
    id        INTEGER PRIMARY KEY,
    thread    INTEGER NOT NULL,
    phase     INTEGER NOT NULL,
    site      INTEGER NOT NULL,
    abandoned INTEGER NOT NULL,
    started   INTEGER NOT NULL,
    ended     INTEGER NOT NULL,
    duration  INTEGER NOT NULL
);

-- Every call of this function that took longer is in slow_call.
CREATE TABLE slow_floor (
    function INTEGER PRIMARY KEY, -- a location
    duration INTEGER NOT NULL
);

-- A function that --trace-function matched. One that was inlined at every call has no symbol, and the address 0.
CREATE TABLE trace_choice (
    module  TEXT NOT NULL, -- its path
    address INTEGER NOT NULL,
    name    TEXT NOT NULL,
    symbol  TEXT,
    outcome INTEGER NOT NULL, -- enum choice_outcome
    reason  TEXT,             -- a clause
    PRIMARY KEY (module, address, name)
) WITHOUT ROWID;

-- A repetition that was closed.
CREATE TABLE phase_result (
    phase                INTEGER PRIMARY KEY,
    events               INTEGER, -- entries and exits; NULL if it was not traced
    dropped              INTEGER,
    voluntary_switches   INTEGER NOT NULL,
    involuntary_switches INTEGER NOT NULL,
    stalled              INTEGER NOT NULL -- time spent waiting for the recorder, which is no part of `elapsed`
);

-- The stable surface, documented in docs/reference/tracing.md.

CREATE VIEW verdicts AS
SELECT h.id, h.thread, h.name AS phase, h.repetition, h.iterations, h.ended - h.started - r.stalled AS elapsed,
       r.events, r.dropped, r.voluntary_switches, r.involuntary_switches,
       CASE WHEN h.failure IS NOT NULL THEN 'FAIL' WHEN h.ended IS NOT NULL THEN 'PASS' END AS verdict, h.failure
FROM phase h LEFT JOIN phase_result r ON r.phase = h.id;

CREATE VIEW patched_functions AS
SELECT name AS function, symbol, module,
       CASE outcome WHEN 0 THEN 'traced' WHEN 1 THEN 'partial' WHEN 2 THEN 'shared' ELSE 'refused' END AS outcome, reason
FROM trace_choice;

CREATE VIEW calls AS
SELECT c.thread, nullif(c.phase, 0) AS repetition, h.name AS phase, h.failure IS NOT NULL AS failed, l.function,
       l.module, c.calls, c.untimed, c.abandoned, c.self_time, c.total_time, c.raw_self_time, c.raw_total_time,
       c.min_time, c.max_time
FROM (SELECT thread, phase, function, sum(calls) AS calls, sum(untimed) AS untimed, sum(abandoned) AS abandoned,
             sum(self) AS self_time, max(sum(total), sum(self)) AS total_time, sum(raw_self) AS raw_self_time,
             sum(raw_total) AS raw_total_time, min(min) AS min_time, max(max) AS max_time
      FROM trace_function GROUP BY thread, phase, function) c
     LEFT JOIN phase h ON h.id = c.phase JOIN locations l ON l.id = c.function AND l.inline_depth = 0;

CREATE VIEW call_edges AS
SELECT e.thread, nullif(e.phase, 0) AS repetition, h.name AS phase, h.failure IS NOT NULL AS failed,
       (SELECT function FROM locations WHERE id = e.caller AND inline_depth = 0) AS caller,
       (SELECT function FROM locations WHERE id = s.function AND inline_depth = 0) AS callee,
       (SELECT path FROM file WHERE id = coalesce(i.file, c.file)) AS file, coalesce(i.line, c.line) AS line,
       e.calls, e.total_time
FROM (SELECT thread, phase, caller, site, sum(calls) AS calls, sum(total) AS total_time
      FROM trace_edge GROUP BY thread, phase, caller, site) e
     JOIN trace_site s ON s.id = e.site LEFT JOIN phase h ON h.id = e.phase
     LEFT JOIN frame i ON i.location = s.hook AND i.depth = 1
     LEFT JOIN frame c ON c.location = s.caller AND c.depth = 0;
