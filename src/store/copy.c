#include "store/copy.h"

#include <sqlite3.h>

#include "base/cleanup.h"

enum {
    BUSY_TIMEOUT_MS = 5000
};

DEFINE_CLEANUP(sqlite3_close, sqlite3 *)

struct error *store_copy(const char *from, const char *to)
{
    static const char mark_finished[] = "PRAGMA journal_mode = MEMORY; PRAGMA trusted_schema = OFF; UPDATE run SET "
                                        "ended = (SELECT max(time) FROM checkpoint) WHERE ended IS NULL";
    CLEANUP(sqlite3_close) sqlite3 *source = NULL;
    CLEANUP(sqlite3_close) sqlite3 *copy = NULL;
    if (sqlite3_open_v2(from, &source, SQLITE_OPEN_READONLY, NULL) != SQLITE_OK)
        return error_new(STATUS_FAILED, "cannot read %s: %s", from, sqlite3_errmsg(source));
    sqlite3_busy_timeout(source, BUSY_TIMEOUT_MS);
    sqlite3_backup *backup =
        sqlite3_open(to, &copy) == SQLITE_OK ? sqlite3_backup_init(copy, "main", source, "main") : NULL;
    int result = backup ? sqlite3_backup_step(backup, -1) : sqlite3_errcode(copy);
    sqlite3_backup_finish(backup);
    if (result == SQLITE_DONE && sqlite3_db_config(copy, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, NULL) == SQLITE_OK)
        result = sqlite3_exec(copy, mark_finished, NULL, NULL, NULL);
    return result == SQLITE_OK ? NULL : error_new(STATUS_FAILED, "cannot copy %s: %s", from, sqlite3_errstr(result));
}
