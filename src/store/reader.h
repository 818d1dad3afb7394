/* Opens a recording for the functions in the read_*.h headers. The file is untrusted, may still be growing, and is
 * never changed. Every error of the file itself carries the exit status for "not a readable recording". */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "store/unknown.h"

struct reader;

struct error *reader_open(const char *path, struct reader **out);
void reader_close(struct reader *reader);
DEFINE_CLEANUP(reader_close, struct reader *)

/* Queries between the two see one state of the file. They nest. Keep them short: a snapshot holds back a recorder's
 * log. */
struct error *reader_begin(struct reader *reader);
void reader_end(struct reader *reader);

/* Whether the file may have been written to since the last call. True on the first. */
bool reader_changed(struct reader *reader);

/* Whether a recorder, in this process or another, is writing the file now. Outside the recorder's process, call it
 * between snapshots: it closes a descriptor of the file, which drops SQLite's locks on it. */
bool reader_has_writer(const struct reader *reader);

/* The format of the file itself, which may be older than the tables that the reader presents. */
int reader_format(const struct reader *reader);

/* The error for contents that no recorder writes. `what` completes "FILE is damaged: ". */
struct error *reader_damaged(const struct reader *reader, const char *what);
