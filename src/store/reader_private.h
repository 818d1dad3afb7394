/* What the files of the store's reader share. */
#pragma once

#include <sqlite3.h>
#include <sys/types.h>

#include "store/reader.h"
#include "store/verify.h"

/* What stat() shows of a write, to the file or to its log. */
struct stamp {
    int64_t size[2], modified[2];
};

struct reader {
    char *path, *log_path, *index_path;
    ino_t inode;
    sqlite3 *db; /* NULL between snapshots of a file with a log: a recorder needs it to itself in order to finish */
    bool has_log;
    bool is_frozen; /* SQLite takes no locks and ignores any log, since nobody was writing when the file was opened */
    struct checksums checksums;
    enum verdict verdict;
    struct stamp verified; /* of the files that `verdict` is about */
    int64_t format;
    bool shows_todays_tables; /* on this connection */
    unsigned depth;
    struct stamp seen;
    bool refused; /* the authorizer stopped a user's query */
};

struct error *reader_not_a_recording(const struct reader *reader);

/* The error for the SQLite call that has just failed. */
struct error *reader_database_error(const struct reader *reader);

/* Makes a file of an earlier format look like one of today's, unless this connection has done so already. It must be
 * called outside any transaction, because the end of a snapshot would undo it. */
struct error *reader_show_todays_tables(struct reader *reader);

/* Refuses a database that is not a recording of a known format. It is called once, inside the first snapshot. */
struct error *reader_check_format(struct reader *reader);
