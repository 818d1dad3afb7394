/* A build tool: make_blank OUTPUT.c SCHEMA.sql... writes the empty recordings as C arrays (see store/blank.h). */
#include <ctype.h>
#include <err.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "store/checksum.h"
#include "store/counters.h"
#include "store/write_sources.h"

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

/* SQLite keeps a statement's text in the file, and parses it at every opening. Drops its comments and indentation. */
static void condense(char *sql)
{
    char *out = sql, quote = 0;
    for (const char *in = sql; *in;) {
        if (!quote && strncmp(in, "--", 2) == 0) {
            in += strcspn(in, "\n");
        } else if (!quote && isspace((unsigned char)*in)) {
            if (out > sql && out[-1] != ' ')
                *out++ = ' ';
            in++;
        } else {
            if (quote ? *in == quote : *in == '\'' || *in == '"')
                quote ^= *in;
            *out++ = *in++;
        }
    }
    *out = '\0';
}

static void run_file(sqlite3 *database, const char *path)
{
    char *sql = NULL;
    size_t capacity = 0;
    FILE *file = fopen(path, "r");
    if (!file || getdelim(&sql, &capacity, '\0', file) < 0)
        err(EXIT_FAILURE, "%s", path);
    condense(sql);
    run(database, path, sql);
    free(sql);
    fclose(file);
}

/* Reads a whole file, and removes it. */
static unsigned char *take_file(const char *path, sqlite3_int64 *size)
{
    struct stat status;
    FILE *file = fopen(path, "r");
    if (!file || fstat(fileno(file), &status) != 0)
        err(EXIT_FAILURE, "%s", path);
    *size = status.st_size;
    unsigned char *bytes = sqlite3_malloc64((sqlite3_uint64)*size);
    if (!bytes || fread(bytes, (size_t)*size, 1, file) != 1 || fclose(file) != 0 || remove(path) != 0)
        err(EXIT_FAILURE, "%s", path);
    return bytes;
}

/* The database is made in the file `scratch`, since SQLite before 3.36 may be unable to serialize one in memory. */
static void write_blank(FILE *out, const char *scratch, const char *name, int page_size, char *const *schema)
{
    sqlite3 *database;
    remove(scratch);
    if (sqlite3_open(scratch, &database) != SQLITE_OK)
        errx(EXIT_FAILURE, "cannot open %s", scratch);
    char *sizes = sqlite3_mprintf("PRAGMA page_size = %d; PRAGMA synchronous = OFF", page_size);
    run(database, "header", sizes);
    if (sqlite3_file_control(database, "main", SQLITE_FCNTL_RESERVE_BYTES, &(int){sizeof(struct page_trailer)}))
        errx(EXIT_FAILURE, "cannot reserve room for checksums");
    char *header =
        sqlite3_mprintf("PRAGMA application_id = %d; PRAGMA user_version = %d", STORE_APPLICATION_ID, STORE_FORMAT);
    run(database, "header", header);
    for (; *schema; schema++)
        run_file(database, *schema);
    if (write_sources(database) != SQLITE_OK)
        errx(EXIT_FAILURE, "cannot describe the sources: %s", sqlite3_errmsg(database));

    sqlite3_int64 size;
    unsigned char *bytes = take_file(scratch, &size);
    bytes[WRITE_VERSION] = bytes[READ_VERSION] = WAL_MODE;
    fprintf(out, "\nconst struct blank_recording %s = {(const unsigned char[]){", name);
    for (sqlite3_int64 i = 0; i < size; i++)
        fprintf(out, "%s%d,", i % 32 ? "" : "\n", bytes[i]);
    fprintf(out, "\n}, %lld};\n", size);
    sqlite3_free(bytes);
    sqlite3_free(sizes);
    sqlite3_free(header);
    sqlite3_close(database);
}

static int write_column(void *out, int count, char **values, char **names)
{
    (void)count, (void)names;
    fprintf(out, "    {\"%s\", \"%s\", \"%s\"},\n", values[0], values[1], values[2]);
    return 0;
}

static void write_columns(FILE *out, char *const *schema)
{
    static const char sql[] = "SELECT t.name, c.name, coalesce(c.dflt_value, 'NULL') "
                              "FROM sqlite_schema t, pragma_table_info(t.name) c WHERE t.type = 'table' "
                              "ORDER BY t.name, c.cid";
    sqlite3 *database;
    if (sqlite3_open(":memory:", &database) != SQLITE_OK)
        errx(EXIT_FAILURE, "cannot open a database");
    for (; *schema; schema++)
        run_file(database, *schema);
    fputs("\nconst struct blank_column blank_columns[] = {\n", out);
    if (sqlite3_exec(database, sql, write_column, out, NULL) != SQLITE_OK)
        errx(EXIT_FAILURE, "cannot list the columns: %s", sqlite3_errmsg(database));
    fputs("    {0},\n};\n", out);
    sqlite3_close(database);
}

int main(int argc, char **argv)
{
    if (argc < 3)
        errx(EXIT_FAILURE, "usage: make_blank OUTPUT.c SCHEMA.sql...");
    FILE *out = fopen(argv[1], "w");
    if (!out)
        err(EXIT_FAILURE, "%s", argv[1]);
    fputs("#include \"store/blank.h\"\n", out);
    char *scratch = sqlite3_mprintf("%s.db", argv[1]);
    write_blank(out, scratch, "blank_with_small_pages", 1024, argv + 2);
    write_blank(out, scratch, "blank_with_large_pages", 4096, argv + 2);
    sqlite3_free(scratch);
    write_columns(out, argv + 2);
    if (ferror(out) || fclose(out) != 0)
        err(EXIT_FAILURE, "%s", argv[1]);
    return EXIT_SUCCESS;
}
