/* A build tool: make_blank OUTPUT.c SCHEMA.sql... writes an empty recording as a C array (see store/blank.h). */
#include <err.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>

#include "store/counters.h"

/* The header's bytes that give the journal's kind, for writers and readers. */
enum {
    WRITE_VERSION = 18,
    READ_VERSION = 19,
    WAL_MODE = 2
};

static void run(sqlite3 *database, const char *name, const char *sql)
{
    if (sqlite3_exec(database, sql, NULL, NULL, NULL) != SQLITE_OK)
        errx(EXIT_FAILURE, "%s: %s", name, sqlite3_errmsg(database));
}

static void run_file(sqlite3 *database, const char *path)
{
    char *sql = NULL;
    size_t capacity = 0;
    FILE *file = fopen(path, "r");
    if (!file || getdelim(&sql, &capacity, '\0', file) < 0)
        err(EXIT_FAILURE, "%s", path);
    run(database, path, sql);
    free(sql);
    fclose(file);
}

static void write_array(const char *path, const unsigned char *bytes, sqlite3_int64 size)
{
    FILE *out = fopen(path, "w");
    if (!out)
        err(EXIT_FAILURE, "%s", path);
    fprintf(out, "#include \"store/blank.h\"\n\nconst size_t blank_recording_size = %lld;\n", size);
    fputs("const unsigned char blank_recording[] = {", out);
    for (sqlite3_int64 i = 0; i < size; i++)
        fprintf(out, "%s%d,", i % 32 ? "" : "\n", bytes[i]);
    if (fputs("\n};\n", out) < 0 || fclose(out) != 0)
        err(EXIT_FAILURE, "%s", path);
}

int main(int argc, char **argv)
{
    sqlite3 *database;
    if (argc < 3 || sqlite3_open(":memory:", &database) != SQLITE_OK)
        errx(EXIT_FAILURE, "usage: make_blank OUTPUT.c SCHEMA.sql...");
    char *header =
        sqlite3_mprintf("PRAGMA application_id = %d; PRAGMA user_version = %d", STORE_APPLICATION_ID, STORE_FORMAT);
    run(database, "header", header);
    for (int i = 2; i < argc; i++)
        run_file(database, argv[i]);

    sqlite3_int64 size;
    unsigned char *bytes = sqlite3_serialize(database, "main", &size, 0);
    if (!bytes)
        errx(EXIT_FAILURE, "cannot serialize the database");
    bytes[WRITE_VERSION] = bytes[READ_VERSION] = WAL_MODE;
    write_array(argv[1], bytes, size);
    sqlite3_free(bytes);
    sqlite3_free(header);
    return sqlite3_close(database);
}
