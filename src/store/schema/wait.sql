-- The state timeline of --wall: how long a thread was seen in each state during a slice of time. A slice spent in one
-- state lasts as long as the state does; mixed slices lengthen as the recording does.
CREATE TABLE thread_state (
    thread  INTEGER NOT NULL,
    started INTEGER NOT NULL,
    state   INTEGER NOT NULL, -- enum thread_state
    ended   INTEGER NOT NULL,
    time    INTEGER NOT NULL,
    PRIMARY KEY (thread, started, state)
) WITHOUT ROWID;

CREATE VIEW thread_states AS
SELECT thread, started, ended,
       CASE state WHEN 0 THEN 'running' WHEN 1 THEN 'lock' WHEN 2 THEN 'condition' WHEN 3 THEN 'sleep'
                  WHEN 4 THEN 'file' WHEN 5 THEN 'network' WHEN 6 THEN 'child' WHEN 7 THEN 'runnable'
                  WHEN 8 THEN 'throttled' WHEN 10 THEN 'poll' ELSE 'other' END AS state,
       time
FROM thread_state;
