/* A committed transaction must be whole in the log, even if it outgrew SQLite's cache and wrote its pages many times.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>

#include "base/error.h"
#include "base/files.h"
#include "store/claim.h"
#include "store/query.h"
#include "store/statement.h"

static void copy_file(const char *from, const char *to, const char *suffix)
{
    CLEANUP(free) char *source = xformat("%s%s", from, suffix);
    CLEANUP(free) char *target = xformat("%s%s", to, suffix);
    CLEANUP(buffer_deinit) struct buffer bytes = {0};
    assert_null(file_read(source, SIZE_MAX, &bytes));
    CLEANUP(close) int fd = open(target, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    assert_true(file_write_all(fd, bytes.data, bytes.length));
}

/* The copy is what a kill leaves between a commit and the copying of the log: the old file, and the new log. */
static void commit_and_recover(int64_t rows, int rewrites)
{
    char folder[] = "/tmp/sonde-log-XXXXXX";
    assert_non_null(mkdtemp(folder));
    CLEANUP(free) char *path = xformat("%s/a.sonde", folder);
    CLEANUP(free) char *copy = xformat("%s/b.sonde", folder);
    struct store_writer *writer;
    assert_null(store_writer_create(path, STORE_CREATE, STORE_FEW_ROWS, &writer));
    copy_file(path, copy, "");
    store_exec(writer, "PRAGMA cache_size = 10", NULL, 0);
    STORE_EXEC(writer,
               "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?) "
               "INSERT INTO checkpoint SELECT i, 2 FROM n",
               SQL_INT(rows));
    for (int i = 0; i < rewrites; i++)
        store_exec(writer, "UPDATE checkpoint SET time = time + 1", NULL, 0);
    assert_null(store_save(writer));
    copy_file(path, copy, "-wal");
    store_writer_destroy(writer);

    struct reader *reader;
    int64_t sum = 0;
    assert_null(reader_open(copy, &reader));
    assert_null(reader_integer(reader, "SELECT sum(time) FROM checkpoint", &sum));
    assert_int_equal(sum, rows * (2 + rewrites));
    reader_close(reader);
    store_remove_logs(copy);
    assert_int_equal(unlink(copy), 0);
    assert_int_equal(rmdir(folder), 0);
}

static void the_log_holds_each_commit(void **state)
{
    (void)state;
    for (int64_t rows = 1; rows < 50000; rows *= 3) {
        commit_and_recover(rows, 0);
        commit_and_recover(rows, 2);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_log_holds_each_commit)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
