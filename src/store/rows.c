/* The two tables that take millions of rows, `stack` and `change`, are written many rows to a statement. */
#include "store/writer_private.h"

/* Past this many, known stacks are forgotten: a stack may stand twice, and the recorder's memory stays bounded. */
enum {
    MAX_KNOWN_STACKS = 1 << 22
};

#define TWICE(row) row "," row
#define BATCH(row) TWICE(TWICE(TWICE(TWICE(TWICE(row)))))
_Static_assert(STORE_BATCH_ROWS == 32, "BATCH() repeats its row 32 times");

/* OR FAIL needs no statement journal, and after any failure the transaction is dropped anyway. */
#define INSERT(table, row)                                                                              \
    {                                                                                                   \
        "INSERT OR FAIL INTO " table " VALUES " row, "INSERT OR FAIL INTO " table " VALUES " BATCH(row) \
    }

/* Most rows have only these counters, and binding the others would double their cost. */
#define COMMON_COUNTERS(X) X(cpu) X(cpu_samples) X(allocs) X(allocated) X(frees) X(freed) X(temporary) X(peak)

#define PARAMETER(name) ",?"
#define BIND_WHOLE(name) sqlite3_bind_int64(statement, ++*last, counters->name);
#define BIND_REAL(name) sqlite3_bind_double(statement, ++*last, counters->name);

struct insertion {
    struct {
        const char *one, *batch;
    } sql;
    /* Binds the waiting row with this index, from the parameter after `*last`. */
    void (*bind)(struct store_writer *writer, size_t row, sqlite3_stmt *statement, int *last);
};

/* Writes the rows that wait, and leaves `*count` zero. */
static void insert_rows(struct store_writer *writer, const struct insertion *insertion, size_t *count)
{
    size_t at_once = *count == STORE_BATCH_ROWS ? *count : 1;
    for (size_t first = 0; first < *count; first += at_once) {
        sqlite3_stmt *statement = store_statement(writer, at_once == 1 ? insertion->sql.one : insertion->sql.batch);
        if (!statement)
            break;
        int last = 0;
        for (size_t i = 0; i < at_once; i++)
            insertion->bind(writer, first + i, statement, &last);
        store_check(writer, sqlite3_step(statement));
        sqlite3_reset(statement);
    }
    *count = 0;
}

/* ---- Stacks ---- */

/* SQLite gives each row the id after the highest, as store_stack() does. */
static void bind_stack(struct store_writer *writer, size_t row, sqlite3_stmt *statement, int *last)
{
    sqlite3_bind_int64(statement, ++*last, (uint32_t)(writer->new_stacks[row] >> 32));
    sqlite3_bind_int64(statement, ++*last, (uint32_t)writer->new_stacks[row]);
}

static const struct insertion stack_rows = {INSERT("stack (parent, location)", "(?,?)"), bind_stack};

static uint32_t add_stack(struct store_writer *writer, uint32_t parent, uint32_t location)
{
    writer->new_stacks[writer->new_stack_count++] = map_pair(parent, location);
    if (writer->new_stack_count == STORE_BATCH_ROWS)
        insert_rows(writer, &stack_rows, &writer->new_stack_count);
    VEC_PUSH(&writer->first_children, (struct first_children){0});
    return ++writer->last_stack;
}

/* Few stacks have more than two children, and those two are found beside their neighbours' rather than by a hash that
 * would miss the cache. */
uint32_t store_stack(struct store_writer *writer, uint32_t parent, uint32_t location)
{
    if (writer->first_children.count >= MAX_KNOWN_STACKS) {
        writer->first_children.count = 0;
        map_clear(&writer->other_children);
    }
    size_t age = writer->last_stack - parent, known = writer->first_children.count;
    for (size_t i = 0; age < known && i < STORE_FIRST_CHILDREN; i++) {
        struct first_children *children = &writer->first_children.items[known - 1 - age];
        if (!children->ids[i]) {
            children->ids[i] = writer->last_stack + 1;
            children->locations[i] = location;
            return add_stack(writer, parent, location);
        }
        if (children->locations[i] == location)
            return children->ids[i];
    }
    uint64_t *id = map_slot(&writer->other_children, map_pair(parent, location), NULL);
    if (!*id)
        *id = add_stack(writer, parent, location);
    return (uint32_t)*id;
}

/* ---- Changes ---- */

static const struct store_counters *bind_key(struct store_writer *writer, const struct pending_change *change,
                                             sqlite3_stmt *statement, int *last)
{
    sqlite3_bind_int64(statement, ++*last, writer->checkpoint << 32 | ++writer->sequence);
    sqlite3_bind_int64(statement, ++*last, change->key.thread);
    sqlite3_bind_int64(statement, ++*last, change->key.phase);
    sqlite3_bind_int64(statement, ++*last, change->key.stack);
    return &change->counters;
}

static void bind_common(struct store_writer *writer, size_t row, sqlite3_stmt *statement, int *last)
{
    const struct store_counters *counters = bind_key(writer, &writer->common.rows[row], statement, last);
    COMMON_COUNTERS(BIND_WHOLE)
}

static void bind_full(struct store_writer *writer, size_t row, sqlite3_stmt *statement, int *last)
{
    const struct store_counters *counters = bind_key(writer, &writer->full.rows[row], statement, last);
    STORE_COUNTERS(BIND_WHOLE, BIND_REAL)
}

static const struct insertion common_rows = {
    INSERT("change (id, thread, phase, stack" COMMON_COUNTERS(STORE_COLUMN_NAME) ")",
           "(?,?,?,?" COMMON_COUNTERS(PARAMETER) ")"),
    bind_common};
static const struct insertion full_rows = {INSERT("change", "(?,?,?,?" STORE_COUNTERS(PARAMETER, PARAMETER) ")"),
                                           bind_full};

static bool is_common(struct store_counters counters)
{
#define CLEAR(name) counters.name = 0;
#define AND_IS_ZERO(name) &&counters.name == 0
    COMMON_COUNTERS(CLEAR)
    return true STORE_COUNTERS(AND_IS_ZERO, AND_IS_ZERO);
}

void store_add(struct store_writer *writer, struct store_key key, const struct store_counters *change)
{
    bool common = is_common(*change);
    struct pending_changes *pending = common ? &writer->common : &writer->full;
    pending->rows[pending->count++] = (struct pending_change){key, *change};
    writer->rows_since_keyframe++;
    if (pending->count == STORE_BATCH_ROWS)
        insert_rows(writer, common ? &common_rows : &full_rows, &pending->count);
}

void store_flush(struct store_writer *writer)
{
    insert_rows(writer, &stack_rows, &writer->new_stack_count);
    insert_rows(writer, &common_rows, &writer->common.count);
    insert_rows(writer, &full_rows, &writer->full.count);
}
