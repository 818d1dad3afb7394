-- Samples with their time. They say when the figures of `counts` came about, and no total depends on them.
-- sample_block.h describes the data. A run has these rows only if its setting `sample_times` is a size.
CREATE TABLE sample_block (
    id      INTEGER PRIMARY KEY, -- in the order of writing; thinning leaves gaps
    kind    INTEGER NOT NULL,    -- enum sample_kind
    started INTEGER NOT NULL,    -- no sample of the block reaches outside these two times
    ended   INTEGER NOT NULL,
    grain   INTEGER NOT NULL,    -- 0, or the nanoseconds within which thinning has merged a thread's samples
    count   INTEGER NOT NULL,
    data    BLOB                 -- NULL says that samples of any kind between the two times are missing
);

-- Without this, finding the blocks of one moment would read all the others.
CREATE INDEX sample_block_by_time ON sample_block (ended, started);
