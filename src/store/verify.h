/* Decides whether a file that nobody is writing is whole, and whether the log beside it belongs to it. */
#pragma once

#include <sqlite3.h>

#include "store/checksum.h"

enum verdict {
    FILE_DAMAGED,
    FILE_WHOLE,           /* and there is no log that holds a transaction */
    FILE_WHOLE_WITH_LOG,  /* the file and its log together hold the latest transaction */
    FILE_WHOLE_WRONG_LOG, /* the log is older than the file, is another file's, or is damaged: it must not be used */
};

/* Finds out from its first pages whether the file has checksums, and sets `page_size` and `recording` if so. */
void verify_identify(sqlite3_file *file, struct checksums *out);

/* Reads all of the file and its log, and fills in the rest of `checksums`, which verify_identify() has begun. Call it
 * before checksum_vfs_start(). A file without checksums is taken to be whole, and any log to be its own. */
enum verdict verify_file(sqlite3_file *file, const char *log_path, struct checksums *checksums);
