#include "store/read_counts.h"

#include <math.h>

#include "base/buffer.h"
#include "base/vec.h"
#include "store/query.h"
#include "store/reader_private.h"
#include "store/stack_lists.h"

enum {
    /* A row of format 1 holds every counter of its time, and so has more slots than today's. */
    MAX_SLOTS = 19,
    KEY_COLUMNS = 3,
};

struct counter {
    char *name;
    unsigned kind, slot;
};

typedef VEC(struct counter) counter_vec;

/* A term as slots of a row: first + sign * second. The sign is 0 for a single counter. */
struct compiled_term {
    size_t index;
    unsigned first, second;
    int sign;
};

struct kind_plan {
    VEC(struct compiled_term) terms;
    uint32_t slots; /* a bit for each that the terms read */
};

struct count_query {
    struct reader *reader;
    struct kind_plan kinds[COUNTER_KINDS];
    int columns[MAX_SLOTS]; /* where the statement gives each slot */
    char *sql;              /* NULL if no term can have a value */
    struct term_value *values;
    int64_t file_size;
};

static void counters_deinit(counter_vec *counters)
{
    VEC_FOREACH (counter, counters)
        free(counter->name);
    vec_deinit(counters);
}
DEFINE_DEINIT(counters_deinit, counter_vec)

static struct error *read_counters(struct reader *reader, counter_vec *counters)
{
    CLEANUP(query_end) struct query query = query_begin(reader, "SELECT name, kind, slot FROM counter", 0, 0);
    while (query_next(&query)) {
        struct counter counter;
        TRY(query_reference(&query, 1, 0, COUNTER_KINDS, &counter.kind));
        TRY(query_reference(&query, 2, 0, MAX_SLOTS, &counter.slot));
        counter.name = xstrdup(query_text(&query, 0) ? query_text(&query, 0) : "");
        VEC_PUSH(counters, counter);
    }
    return query_error(&query);
}

/* The counter that the first word of `text` names. */
static const struct counter *find_counter(const counter_vec *counters, const char *text)
{
    size_t length = strcspn(text, " ");
    VEC_FOREACH (counter, counters)
        if (strncmp(counter->name, text, length) == 0 && !counter->name[length])
            return counter;
    return NULL;
}

static void compile_term(struct count_query *query, const counter_vec *counters, const char *text, size_t index)
{
    const char *rest = text + strcspn(text, " ");
    int sign = strncmp(rest, " + ", 3) == 0 ? 1 : strncmp(rest, " - ", 3) == 0 ? -1 : 0;
    const struct counter *first = find_counter(counters, text);
    const struct counter *second = sign ? find_counter(counters, rest + 3) : first;
    if (!first || !second || first->kind != second->kind)
        return;
    struct kind_plan *plan = &query->kinds[first->kind];
    VEC_PUSH(&plan->terms, {index, first->slot, second->slot, sign});
    plan->slots |= 1U << first->slot | 1U << second->slot;
}

/* Appends the condition for a row of this kind in which some term is not zero. */
static void append_condition(struct buffer *sql, const struct kind_plan *plan, unsigned kind)
{
    buffer_printf(sql, " OR kind = %u AND (false", kind);
    VEC_FOREACH (term, &plan->terms) {
        buffer_printf(sql, " OR v%u", term->first);
        if (term->sign)
            buffer_printf(sql, " %c v%u", term->sign > 0 ? '+' : '-', term->second);
    }
    buffer_putc(sql, ')');
}

static void build_sql(struct count_query *query)
{
    CLEANUP(buffer_deinit) struct buffer kinds = {0};
    CLEANUP(buffer_deinit) struct buffer conditions = {0};
    uint32_t slots = 0;
    for (unsigned kind = 0; kind < COUNTER_KINDS; kind++) {
        if (!query->kinds[kind].slots)
            continue;
        slots |= query->kinds[kind].slots;
        buffer_printf(&kinds, " OR kind = %u", kind);
        append_condition(&conditions, &query->kinds[kind], kind);
    }
    if (!slots)
        return;
    struct buffer sql = {0};
    /* The kind shares a column with the thread, and the labels with the phase, since each column that is fetched costs
     * as much as its summing. */
    buffer_printf(&sql, "SELECT thread * %d + kind, %s, stacks", COUNTER_KINDS,
                  query->reader->format == 1 ? "phase" : "phase + (labels << 32)");
    for (int slot = 0, column = KEY_COLUMNS; slot < MAX_SLOTS; slot++) {
        query->columns[slot] = column;
        if (slots >> slot & 1) {
            buffer_printf(&sql, ", v%d", slot);
            column++;
        }
    }
    buffer_printf(&sql, " FROM %s WHERE b.id >= ?1 AND b.id < ?2 AND (false%s) AND (false%s)",
                  query->reader->format == 1 ? "batch_with_counts b"
                                             : "batch b CROSS JOIN counts c ON c.id BETWEEN b.first AND b.last",
                  kinds.data, conditions.data);
    query->sql = buffer_take(&sql);
}

struct error *count_query_create(struct reader *reader, const char *const *terms, size_t term_count,
                                 struct count_query **out)
{
    CLEANUP(counters_deinit) counter_vec counters = {0};
    TRY(read_counters(reader, &counters));
    int64_t pages = 0, page_size = 0;
    TRY(reader_integer(reader, "PRAGMA page_count", &pages));
    TRY(reader_integer(reader, "PRAGMA page_size", &page_size));
    struct count_query *query = *out = xcalloc(1, sizeof *query);
    query->reader = reader;
    query->file_size = pages * page_size;
    query->values = xcalloc(term_count + 1, sizeof *query->values);
    for (size_t i = 0; i < term_count; i++)
        if (terms[i])
            compile_term(query, &counters, terms[i], i);
    build_sql(query);
    return NULL;
}

void count_query_destroy(struct count_query *query)
{
    if (!query)
        return;
    for (size_t kind = 0; kind < COUNTER_KINDS; kind++)
        vec_deinit(&query->kinds[kind].terms);
    free(query->sql);
    free(query->values);
    free(query);
}

static struct term_value read_number(const struct query *rows, int column)
{
    sqlite3_value *value = sqlite3_column_value(rows->statement, column);
    if (sqlite3_value_type(value) == SQLITE_FLOAT) {
        double real = sqlite3_value_double(value);
        return (struct term_value){.whole = sqlite3_value_int64(value), .real = fabs(real) < 1e100 ? real : 0};
    }
    int64_t whole = sqlite3_value_int64(value);
    return (struct term_value){.whole = whole, .real = (double)whole};
}

static void evaluate(struct count_query *query, const struct kind_plan *plan, const struct query *rows)
{
    struct term_value slots[MAX_SLOTS], *out = query->values;
    for (uint32_t left = plan->slots; left; left &= left - 1)
        slots[__builtin_ctz(left)] = read_number(rows, query->columns[__builtin_ctz(left)]);
    VEC_FOREACH (term, &plan->terms) {
        const struct term_value *first = &slots[term->first], *second = &slots[term->second];
        uint64_t whole = (uint64_t)first->whole + (uint64_t)term->sign * (uint64_t)second->whole;
        *out++ = (struct term_value){term->index, (int64_t)whole, first->real + term->sign * second->real};
    }
}

static struct error *read_batches(struct count_query *query, int64_t first, int64_t end, counts_fn *visit,
                                  void *context)
{
    if (!query->sql)
        return NULL;
    CLEANUP(query_end) struct query rows = query_begin(query->reader, query->sql, first, end);
    /* In a damaged file, batches can claim the same rows again and again. */
    query_limit_work(&rows, query->file_size);
    while (query_next(&rows)) {
        uint64_t thread_and_kind = (uint64_t)query_integer(&rows, 0);
        const struct kind_plan *plan = &query->kinds[thread_and_kind % COUNTER_KINDS];
        evaluate(query, plan, &rows);
        uint64_t labels_and_phase = (uint64_t)query_integer(&rows, 1);
        struct stored_counts counts = {.thread = thread_and_kind / COUNTER_KINDS,
                                       .phase = (uint32_t)labels_and_phase,
                                       .labels = labels_and_phase >> 32,
                                       .values = query->values,
                                       .value_count = plan->terms.count};
        struct list_cursor list = list_open(sqlite3_column_value(rows.statement, 2));
        TRY(query_count_work(&rows, list.size));
        while (list_next(&list)) {
            counts.stack = list.stack;
            TRY(visit(&counts, context));
        }
    }
    return query_error(&rows);
}

struct error *read_counts(struct count_query *query, int64_t from, int64_t to, counts_fn *visit, void *context)
{
    return read_batches(query, first_batch_of(from + 1), first_batch_of(to + 1), visit, context);
}

struct error *read_keyframe(struct count_query *query, counts_fn *visit, void *context)
{
    return read_batches(query, first_batch_of(0), first_batch_of(1), visit, context);
}

struct error *read_keyframe_checkpoint(struct reader *reader, int64_t *out)
{
    *out = 0;
    TRY(reader_integer(reader, "SELECT checkpoint FROM keyframe_state", out));
    return *out < 0 || *out >= INT32_MAX ? reader_damaged(reader, "a checkpoint is out of range") : NULL;
}

struct error *read_readings(struct reader *reader, int64_t last,
                            void (*visit)(const struct stored_reading *reading, void *context), void *context)
{
    static const char sql[] = "SELECT checkpoint, process, cpu_time, allocs, allocated, live, live_blocks, rss "
                              "FROM reading WHERE checkpoint <= ?1 ORDER BY checkpoint";
    CLEANUP(query_end) struct query query = query_begin(reader, sql, last, 0);
    while (query_next(&query)) {
        struct stored_reading reading = {query_integer(&query, 0), (uint64_t)query_integer(&query, 1)};
        for (int figure = 0; figure < READING_FIGURES; figure++)
            reading.figures[figure] = query_nullable(&query, 2 + figure);
        visit(&reading, context);
    }
    return query_error(&query);
}
