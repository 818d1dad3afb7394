/* The two tables that take millions of rows, `stack` and `change`, are written many rows to a statement. */
#include "store/writer_private.h"

/* Past this many, known stacks are forgotten: a stack may stand twice, and the recorder's memory stays bounded. */
enum {
    MAX_KNOWN_STACKS = 3 << 20
};

#define TWICE(row) row "," row
#define BATCH(row) TWICE(TWICE(TWICE(TWICE(TWICE(row)))))
_Static_assert(STORE_BATCH_ROWS == 32, "BATCH() repeats its row 32 times");

/* OR FAIL needs no statement journal, and after any failure the transaction is dropped anyway. */
#define PARAMETER(name) ",?"
#define CHANGE_ROW "(?,?,?,?" STORE_COUNTERS(PARAMETER, PARAMETER) ")"
#define INSERT_CHANGES "INSERT OR FAIL INTO change VALUES "
#define STACK_ROW "(?,?,?)"
#define INSERT_STACKS "INSERT OR FAIL INTO stack VALUES "

/* Binds the waiting row with this index, from the parameter after `*last`. */
typedef void bind_row(struct store_writer *writer, size_t row, sqlite3_stmt *statement, int *last);

static void insert_rows(struct store_writer *writer, size_t count, const char *one, const char *batch, bind_row *bind)
{
    size_t at_once = count == STORE_BATCH_ROWS ? count : 1;
    for (size_t first = 0; first < count; first += at_once) {
        sqlite3_stmt *statement = store_statement(writer, at_once == 1 ? one : batch);
        if (!statement)
            return;
        int last = 0;
        for (size_t i = 0; i < at_once; i++)
            bind(writer, first + i, statement, &last);
        store_check(writer, sqlite3_step(statement));
        sqlite3_reset(statement);
    }
}

static void bind_stack(struct store_writer *writer, size_t row, sqlite3_stmt *statement, int *last)
{
    sqlite3_bind_int64(statement, ++*last, (int64_t)(writer->last_stack - writer->new_stack_count + row + 1));
    sqlite3_bind_int64(statement, ++*last, (uint32_t)(writer->new_stacks[row] >> 32));
    sqlite3_bind_int64(statement, ++*last, (uint32_t)writer->new_stacks[row]);
}

static void bind_change(struct store_writer *writer, size_t row, sqlite3_stmt *statement, int *last)
{
    const struct pending_change *change = &writer->changes[row];
    sqlite3_bind_int64(statement, ++*last, change->id);
    sqlite3_bind_int64(statement, ++*last, change->key.thread);
    sqlite3_bind_int64(statement, ++*last, change->key.phase);
    sqlite3_bind_int64(statement, ++*last, change->key.stack);
#define BIND_WHOLE(name) sqlite3_bind_int64(statement, ++*last, change->counters.name);
#define BIND_REAL(name) sqlite3_bind_double(statement, ++*last, change->counters.name);
    STORE_COUNTERS(BIND_WHOLE, BIND_REAL)
}

static void flush_stacks(struct store_writer *writer)
{
    insert_rows(writer, writer->new_stack_count, INSERT_STACKS STACK_ROW, INSERT_STACKS BATCH(STACK_ROW), bind_stack);
    writer->new_stack_count = 0;
}

static void flush_changes(struct store_writer *writer)
{
    insert_rows(writer, writer->change_count, INSERT_CHANGES CHANGE_ROW, INSERT_CHANGES BATCH(CHANGE_ROW), bind_change);
    writer->change_count = 0;
}

void store_flush(struct store_writer *writer)
{
    flush_stacks(writer);
    flush_changes(writer);
}

uint32_t store_stack(struct store_writer *writer, uint32_t parent, uint32_t location)
{
    if (writer->stacks.count == MAX_KNOWN_STACKS)
        map_clear(&writer->stacks);
    uint64_t key = map_pair(parent, location);
    uint64_t *id = map_slot(&writer->stacks, key, NULL);
    if (!*id) {
        *id = ++writer->last_stack;
        writer->new_stacks[writer->new_stack_count++] = key;
        if (writer->new_stack_count == STORE_BATCH_ROWS)
            flush_stacks(writer);
    }
    return (uint32_t)*id;
}

void store_add(struct store_writer *writer, struct store_key key, const struct store_counters *change)
{
    int64_t id = writer->checkpoint << 32 | ++writer->sequence;
    writer->changes[writer->change_count++] = (struct pending_change){id, key, *change};
    writer->rows_since_keyframe++;
    if (writer->change_count == STORE_BATCH_ROWS)
        flush_changes(writer);
}
