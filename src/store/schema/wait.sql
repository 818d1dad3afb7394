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
