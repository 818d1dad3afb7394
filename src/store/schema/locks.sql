-- Contended locks, as --wall finds them. All the locks that one stack allocated are one row.
CREATE TABLE lock (
    id      INTEGER PRIMARY KEY,
    process INTEGER NOT NULL,
    kind    TEXT NOT NULL,
    name    TEXT,    -- of the global variable that holds it
    stack   INTEGER, -- that allocated it
    address INTEGER  -- of the first that was seen; NULL in the row for the waits whose lock is not known
);

-- Running totals of the time that threads waited for a lock. It stands once under the waiters and once under the holders.
CREATE TABLE lock_time (
    lock       INTEGER NOT NULL,
    is_holder  INTEGER NOT NULL,
    thread     INTEGER NOT NULL, -- 0 for a holder that is not known
    stack      INTEGER NOT NULL,
    checkpoint INTEGER NOT NULL,
    time       INTEGER NOT NULL,
    PRIMARY KEY (lock, is_holder, thread, stack, checkpoint)
) WITHOUT ROWID;

-- The threads that were in a deadlock, or had been waiting for a lock for long, when they were last seen.
CREATE TABLE stuck_thread (
    thread   INTEGER PRIMARY KEY,
    lock     INTEGER NOT NULL,
    address  INTEGER,
    stack    INTEGER NOT NULL,
    holder   INTEGER, -- a thread
    deadlock INTEGER, -- the first thread of its cycle; NULL if it is in none
    started  INTEGER NOT NULL,
    seen     INTEGER NOT NULL
);

CREATE VIEW locks AS
SELECT id, process, kind, name, stack AS allocation_stack, address,
       (SELECT sum(time) FROM (SELECT max(time) AS time FROM lock_time WHERE lock = l.id AND NOT is_holder
                               GROUP BY thread, stack)) AS waited
FROM lock l;

CREATE VIEW lock_stacks AS
SELECT lock, iif(is_holder, 'holder', 'waiter') AS role, nullif(thread, 0) AS thread, stack, max(time) AS time
FROM lock_time GROUP BY lock, is_holder, thread, stack;

CREATE VIEW deadlocks AS
SELECT deadlock, thread, lock, l.name, s.address, holder, s.stack, started
FROM stuck_thread s JOIN lock l ON l.id = lock WHERE deadlock IS NOT NULL;
