/* A layer between SQLite and the file system (a VFS) that stamps each page on its way into the log, and checks each
 * page as it is read. A read of a damaged page fails with SQLITE_IOERR_DATA. */
#pragma once

#include <sqlite3.h>

#include "store/checksum.h"

/* The names to open a database with. They stand over SQLite's "unix" and "unix-none", which takes no locks. */
const char *checksum_vfs(void);
const char *checksum_vfs_without_locks(void);

/* The main file of a database. Read it through this: closing another descriptor of it would drop SQLite's locks. */
sqlite3_file *database_file(sqlite3 *database);

/* Starts the checking and stamping for a database that was opened with one of those names. `checksums` must outlive
 * it. If `is_frozen`, pages of a later transaction than `checksums->commit` count as damaged too. */
void checksum_vfs_start(sqlite3 *database, struct checksums *checksums, bool is_frozen);
