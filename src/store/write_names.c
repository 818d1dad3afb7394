#include "store/write_names.h"

#include "store/packed_rows.h"
#include "store/reader.h"
#include "store/statement.h"

void store_add_module(struct store_writer *writer, const struct store_module *module)
{
    STORE_EXEC(writer,
               "INSERT INTO module (id, path, build_id, symbols, is_executable, bias, size) "
               "VALUES (?, ?, ?, ?, ?, ?, ?)",
               SQL_INT(module->id), SQL_TEXT(module->path), SQL_TEXT(module->build_id), SQL_TEXT(module->symbols),
               SQL_INT(module->is_executable), SQL_INT(module->bias), SQL_INT(module->size));
}

void store_module_status(struct store_writer *writer, uint32_t id, const char *symbols, const char *hint)
{
    STORE_EXEC(writer, "UPDATE module SET symbols = ?, hint = ? WHERE id = ?", SQL_TEXT(symbols), SQL_TEXT(hint),
               SQL_INT(id));
}

void store_module_functions(struct store_writer *writer, uint32_t id, const void *list, size_t size)
{
    if (list)
        STORE_EXEC(writer, "UPDATE module SET function_names = ? WHERE id = ?", SQL_BLOB(list, size), SQL_INT(id));
}

void store_add_locations(struct store_writer *writer, const struct store_location *locations, size_t count)
{
    CLEANUP(buffer_deinit) struct buffer rows = {0};
    for (const struct store_location *row = locations; row < locations + count; row++)
        PACK_ROW(&rows, row->module ? PACKED_INT(row->module) : PACKED_NULL,
                 row->module ? PACKED_INT(row->address) : PACKED_NULL, PACKED_INT(row->into_function));
    if (count)
        STORE_EXEC(writer, "INSERT OR FAIL INTO location SELECT NULL, c0, c1, c2 FROM unpack(?)",
                   SQL_BLOB(rows.data, rows.length));
}

struct visit {
    void (*take_module)(void *context, const struct store_module *module);
    void (*take_location)(void *context, const struct store_location *location);
    void *context;
    uint32_t count; /* rows are numbered by counting, so a damaged id cannot lead out of the caller's arrays */
};

static void visit_module(sqlite3_stmt *row, void *context)
{
    struct visit *visit = context;
    const char *build_id = store_column_text(row, 1);
    struct store_module module = {.id = ++visit->count,
                                  .path = store_column_text(row, 0),
                                  .build_id = *build_id ? build_id : NULL,
                                  .symbols = (const char *)sqlite3_column_text(row, 2),
                                  .is_executable = sqlite3_column_int(row, 3),
                                  .bias = (uint64_t)sqlite3_column_int64(row, 4),
                                  .size = (uint64_t)sqlite3_column_int64(row, 5)};
    visit->take_module(visit->context, &module);
}

void store_each_module(struct store_writer *writer, void (*take)(void *context, const struct store_module *module),
                       void *context)
{
    store_each(writer, "SELECT path, build_id, symbols, is_executable, bias, size FROM module ORDER BY id",
               visit_module, &(struct visit){.take_module = take, .context = context});
}

static void visit_location(sqlite3_stmt *row, void *context)
{
    struct visit *visit = context;
    struct store_location location = {.id = ++visit->count,
                                      .module = (uint32_t)sqlite3_column_int64(row, 0),
                                      .address = (uint64_t)sqlite3_column_int64(row, 1),
                                      .into_function = (uint32_t)sqlite3_column_int64(row, 2)};
    visit->take_location(visit->context, &location);
}

void store_each_location(struct store_writer *writer,
                         void (*take)(void *context, const struct store_location *location), void *context)
{
    store_each(writer, "SELECT module, address, into_function FROM location ORDER BY id", visit_location,
               &(struct visit){.take_location = take, .context = context});
}

struct error *store_check_finished(const char *path)
{
    CLEANUP(reader_close) struct reader *reader = NULL;
    TRY(reader_open(path, &reader));
    if (reader_has_writer(reader))
        return error_hint(error_new(STATUS_FAILED, "%s is still being recorded", path), "Wait for the run to end.");
    return NULL;
}

bool store_location_has_source(struct store_writer *writer, uint32_t location)
{
    store_flush(writer);
    return STORE_EXEC(writer, "SELECT count(file) FROM frame WHERE location = ?", SQL_INT(location)) != 0;
}

void store_drop_frames(struct store_writer *writer, uint32_t location)
{
    store_flush(writer);
    STORE_EXEC(writer, "DELETE FROM frame WHERE location = ?", SQL_INT(location));
}
