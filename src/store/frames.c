#include "store/frames.h"

#include "base/buffer.h"
#include "base/intern.h"
#include "store/writer_private.h"

struct frame_writer {
    struct store_writer *store;
    struct interner files, functions; /* by id - 1 */
    struct buffer key;
};

static uint32_t intern_function(struct frame_writer *frames, uint32_t module, uint32_t file, uint32_t line,
                                const char *name)
{
    uint32_t numbers[] = {module, file, line};
    buffer_clear(&frames->key);
    buffer_append(&frames->key, numbers, sizeof numbers);
    buffer_puts(&frames->key, name);
    return intern_bytes(&frames->functions, frames->key.data, frames->key.length) + 1;
}

/* A row that repeats an earlier one must still take up its id. */
static void keep_place(struct interner *interner, uint32_t count_before)
{
    char filler[1 + sizeof count_before] = {0};
    memcpy(filler + 1, &count_before, sizeof count_before);
    if (interner_count(interner) == count_before)
        intern_bytes(interner, filler, sizeof filler);
}

static void take_file(sqlite3_stmt *row, void *context)
{
    struct frame_writer *frames = context;
    uint32_t count = interner_count(&frames->files);
    intern(&frames->files, store_column_text(row, 0));
    keep_place(&frames->files, count);
}

static void take_function(sqlite3_stmt *row, void *context)
{
    struct frame_writer *frames = context;
    uint32_t count = interner_count(&frames->functions);
    intern_function(frames, (uint32_t)sqlite3_column_int64(row, 0), (uint32_t)sqlite3_column_int64(row, 1),
                    (uint32_t)sqlite3_column_int64(row, 2), store_column_text(row, 3));
    keep_place(&frames->functions, count);
}

struct frame_writer *frame_writer_create(struct store_writer *store)
{
    struct frame_writer *frames = xcalloc(1, sizeof *frames);
    frames->store = store;
    store_each(store, "SELECT path FROM file ORDER BY id", take_file, frames);
    store_each(store, "SELECT module, file, line, coalesce(linkage, name) FROM function ORDER BY id", take_function,
               frames);
    return frames;
}

void frame_writer_destroy(struct frame_writer *frames)
{
    if (!frames)
        return;
    interner_deinit(&frames->files);
    interner_deinit(&frames->functions);
    buffer_deinit(&frames->key);
    free(frames);
}

static uint32_t file_id(struct frame_writer *frames, const char *path)
{
    if (!path)
        return 0;
    uint32_t count = interner_count(&frames->files), id = intern(&frames->files, path) + 1;
    if (id > count)
        STORE_EXEC(frames->store, "INSERT INTO file VALUES (?, ?)", SQL_INT(id), SQL_TEXT(path));
    return id;
}

static uint32_t function_id(struct frame_writer *frames, uint32_t module, const struct store_frame *frame)
{
    uint32_t file = file_id(frames, frame->defined_in), count = interner_count(&frames->functions);
    uint32_t id =
        intern_function(frames, module, file, frame->defined_at, frame->linkage ? frame->linkage : frame->name);
    if (id > count)
        STORE_EXEC(frames->store, "INSERT INTO function VALUES (?, ?, ?, ?, ?, ?)", SQL_INT(id), SQL_TEXT(frame->name),
                   SQL_TEXT(frame->linkage), SQL_INT_IF(module, module), SQL_INT_IF(file, file),
                   SQL_INT_IF(frame->defined_at, frame->defined_at));
    return id;
}

void frame_write(struct frame_writer *frames, uint32_t location, size_t depth, uint32_t module,
                 const struct store_frame *frame)
{
    uint32_t function = function_id(frames, module, frame), file = file_id(frames, frame->file);
    PACK_ROW(&frames->store->frames, PACKED_INT(location), PACKED_INT(depth), PACKED_INT(function),
             file ? PACKED_INT(file) : PACKED_NULL, frame->line ? PACKED_INT(frame->line) : PACKED_NULL);
}

void frames_flush(struct store_writer *writer)
{
    if (writer->frames.length)
        STORE_EXEC(writer, "INSERT OR FAIL INTO frame SELECT c0, c1, c2, c3, c4 FROM unpack(?)",
                   SQL_BLOB(writer->frames.data, writer->frames.length));
    buffer_clear(&writer->frames);
}
