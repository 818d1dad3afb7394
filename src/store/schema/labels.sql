-- The sets of labels that the program gave to its work. Sets are numbered from 1 without gaps, and never change.
CREATE TABLE label (
    label_set INTEGER NOT NULL,
    key       TEXT NOT NULL,
    value     TEXT NOT NULL,
    PRIMARY KEY (label_set, key)
) WITHOUT ROWID;

CREATE VIEW labels AS
SELECT label_set, key, value FROM label;
