#include "store/copy.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "store/reader_private.h"

DEFINE_CLEANUP(sqlite3_close, sqlite3 *)

/* The pages pass through the reader, which checks them, so damage is never given new checksums. */
static struct error *copy_and_finish(struct reader *source, const char *to)
{
    static const char mark_finished[] = "PRAGMA journal_mode = MEMORY; PRAGMA trusted_schema = OFF; UPDATE run SET "
                                        "ended = (SELECT max(time) FROM checkpoint) WHERE ended IS NULL";
    CLEANUP(sqlite3_close) sqlite3 *copy = NULL;
    int result = sqlite3_open(to, &copy);
    if (result == SQLITE_OK)
        result = sqlite3_exec(copy, "PRAGMA synchronous = OFF", NULL, NULL, NULL);
    sqlite3_backup *backup = result == SQLITE_OK ? sqlite3_backup_init(copy, "main", source->db, "main") : NULL;
    result = backup ? sqlite3_backup_step(backup, -1) : sqlite3_errcode(copy);
    sqlite3_backup_finish(backup);
    if (result == SQLITE_IOERR_DATA)
        return reader_damaged(source, "it does not match its checksums");
    if (result == SQLITE_DONE && sqlite3_db_config(copy, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, NULL) == SQLITE_OK)
        result = sqlite3_exec(copy, mark_finished, NULL, NULL, NULL);
    return result == SQLITE_OK ? NULL
                               : error_new(STATUS_FAILED, "cannot copy %s: %s", source->path, sqlite3_errstr(result));
}

static struct error *renew_checksums(const char *path)
{
    CLEANUP(close) int fd = open(path, O_RDWR | O_CLOEXEC);
    struct stat file;
    if (fd < 0 || fstat(fd, &file) != 0)
        return error_errno(STATUS_FAILED, "cannot write %s", path);
    void *bytes = mmap(NULL, (size_t)file.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (bytes == MAP_FAILED)
        return error_errno(STATUS_FAILED, "cannot write %s", path);
    checksums_stamp_all(bytes, (size_t)file.st_size);
    munmap(bytes, (size_t)file.st_size);
    return NULL;
}

struct error *store_copy(const char *from, const char *to)
{
    CLEANUP(reader_close) struct reader *source = NULL;
    TRY(reader_open(from, &source));
    TRY(reader_begin(source));
    struct error *error = copy_and_finish(source, to);
    reader_end(source);
    return error ? error : renew_checksums(to);
}
