-- Stacks, and the counters that are charged to them. These tables hold most of a recording.

-- Stacks form a tree with one node for each frame, numbered from 1 without gaps. A new stack usually adds several frames
-- at once, which get successive ids. Such a run is one row, under the id of its innermost frame.
--
-- For example, the row (id 12, parent 4, location 7, callers char(6, 5)) defines three stacks: 10 is stack 4 calling
-- location 5, 11 is stack 10 calling location 6, and 12 is stack 11 calling location 7. A parent may lie inside a run,
-- but a stack that another table refers to always has its own row. Readers merge stacks that have the same content.
-- No column is ever NULL; having SQLite check that would slow the recorder down.
CREATE TABLE stack_run (
    id       INTEGER PRIMARY KEY,
    parent   INTEGER, -- the stack that calls the run's outermost frame, or 0 at a root
    location INTEGER,
    callers  TEXT     -- the other locations, innermost first, each as the character with that number
);

-- Each counter that the file may hold, and where: in the column v0 to v5 that `slot` names, in batches of that kind.
CREATE TABLE counter (
    name   TEXT PRIMARY KEY,
    source TEXT NOT NULL,
    kind   INTEGER NOT NULL,
    slot   INTEGER NOT NULL
) WITHOUT ROWID;

-- Each metric that follows from the counters. The columns are the members of struct metric_info and struct source_info.
CREATE TABLE metric (
    id         INTEGER PRIMARY KEY,
    name       TEXT NOT NULL,
    title      TEXT NOT NULL,
    meaning    TEXT NOT NULL,
    value      TEXT NOT NULL,
    spread     TEXT,
    basis      TEXT,
    unit       INTEGER NOT NULL,
    is_level   INTEGER NOT NULL DEFAULT 0,
    is_signed  INTEGER NOT NULL DEFAULT 0,
    is_sampled INTEGER NOT NULL DEFAULT 0,
    headline   INTEGER NOT NULL DEFAULT 0,
    source     TEXT NOT NULL,
    remedy     TEXT NOT NULL,
    topic      INTEGER NOT NULL
);

-- The kinds of counter that each process has added to. The view `process_sources` decides for the sources that it names;
-- any other source counts as recorded in a process that has a row here for one of its kinds.
CREATE TABLE process_kind (
    process INTEGER NOT NULL,
    kind    INTEGER NOT NULL,
    PRIMARY KEY (process, kind)
) WITHOUT ROWID;

-- What a range of rows of `counts` have in common. They say what was gained since the previous checkpoint, so a total is
-- the sum over all checkpoints. The same key may stand more than once in a checkpoint.
--
-- The batches of checkpoint 0 are the keyframe: the sums of all others up to the checkpoint in `keyframe_state`. A total
-- is the keyframe plus what came later, so a long recording opens without reading its history. A short one has none.
CREATE TABLE batch (
    id     INTEGER PRIMARY KEY,        -- checkpoint << 32 | sequence
    kind   INTEGER NOT NULL,
    thread INTEGER NOT NULL,
    phase  INTEGER NOT NULL,           -- 0 outside phases
    labels INTEGER NOT NULL DEFAULT 0, -- the set of labels that the work carried; 0 is the empty set
    first  INTEGER NOT NULL,
    last   INTEGER NOT NULL
);

-- Each of the stacks gained these values. Rare stacks mostly gain the same as many others, and so share a row.
CREATE TABLE counts (
    id     INTEGER PRIMARY KEY,
    v0     NUMERIC NOT NULL,
    v1     NUMERIC NOT NULL,
    v2     NUMERIC NOT NULL,
    v3     NUMERIC NOT NULL,
    v4     NUMERIC NOT NULL,
    v5     NUMERIC NOT NULL,
    stacks NOT NULL -- one id, or a JSON array of them
);

CREATE TABLE keyframe_state (
    checkpoint INTEGER NOT NULL
);
INSERT INTO keyframe_state VALUES (0);
