#include "store/stack_lists.h"

#include "base/hash.h"

enum {
    /* Lists are written before they outgrow the processor's cache. */
    MAX_LINKS = 1 << 15,
    MAX_LISTS = 1 << 12,
    BUCKETS = 2 * MAX_LISTS,
    MAX_DIGITS = 10,
};

void stack_lists_clear(struct stack_lists *lists)
{
    lists->lists.count = lists->links.count = lists->buckets.count = 0;
}

void stack_lists_deinit(struct stack_lists *lists)
{
    vec_deinit(&lists->lists);
    vec_deinit(&lists->links);
    vec_deinit(&lists->buckets);
    buffer_deinit(&lists->text);
}

static size_t bucket_of(const struct stack_gain *gain)
{
    uint64_t sum = map_pair(gain->owner + gain->labels, gain->phase) + ((uint64_t)gain->kind << 20);
    for (size_t i = 0; i < COUNTER_SLOTS; i++)
        sum = sum * 0x9e3779b1 + (uint64_t)gain->values[i].whole;
    return hash_u64(sum) % BUCKETS;
}

/* The gain has just been written field by field, and memcmp() would have to wait until that has reached the cache. */
static bool is_same_gain(const struct stack_gain *a, const struct stack_gain *b)
{
    bool is_same = a->owner == b->owner && a->phase == b->phase && a->labels == b->labels && a->kind == b->kind &&
                   a->reals == b->reals;
    for (size_t i = 0; is_same && i < COUNTER_SLOTS; i++)
        is_same = a->values[i].whole == b->values[i].whole;
    return is_same;
}

static struct stack_list *find_list(struct stack_lists *lists, const struct stack_gain *gain)
{
    if (!lists->buckets.count)
        VEC_RESIZE(&lists->buckets, BUCKETS);
    uint16_t *bucket = &lists->buckets.items[bucket_of(gain)];
    for (size_t number = *bucket; number; number = lists->lists.items[number - 1].same_bucket) {
        if (is_same_gain(&lists->lists.items[number - 1].gain, gain))
            return &lists->lists.items[number - 1];
    }
    VEC_PUSH(&lists->lists, {.gain = *gain, .same_bucket = *bucket});
    *bucket = (uint16_t)lists->lists.count;
    return &VEC_LAST(&lists->lists);
}

bool stack_lists_add(struct stack_lists *lists, const struct stack_gain *gain, uint32_t stack)
{
    struct stack_list *list = find_list(lists, gain);
    VEC_PUSH(&lists->links, {stack, list->last});
    list->last = (uint16_t)(lists->links.count - 1);
    list->count++;
    return lists->links.count >= MAX_LINKS || lists->lists.count >= MAX_LISTS;
}

/* Writes a number so that it ends at `end`, and returns its start. This is several times as fast as printf(). */
static char *put_decimal(char *end, uint32_t number)
{
    do
        *--end = (char)('0' + number % 10);
    while (number /= 10);
    return end;
}

void stack_lists_pack(struct stack_lists *lists, size_t index, struct packed_value *values, size_t count,
                      struct buffer *rows)
{
    const struct stack_list *list = &lists->lists.items[index];
    const struct stack_link *link = &lists->links.items[list->last];
    if (list->count == 1) {
        values[0] = PACKED_INT(link->stack);
        pack_row(rows, values, count);
        return;
    }
    /* The text is made from its end to its start. */
    size_t room = 1 + list->count * (size_t)(MAX_DIGITS + 1);
    buffer_clear(&lists->text);
    char *end = buffer_extend(&lists->text, room) + room, *start = end;
    *--start = ']';
    for (size_t i = 0; i < list->count; i++, link = &lists->links.items[link->previous]) {
        start = put_decimal(start, link->stack);
        *--start = ',';
    }
    *start = '[';
    values[0] = PACKED_TEXT(end - start);
    pack_row(rows, values, count);
    buffer_append(rows, start, (size_t)(end - start));
}

struct list_cursor list_open(sqlite3_value *value)
{
    if (sqlite3_value_type(value) != SQLITE_TEXT)
        return (struct list_cursor){.stack = (uint64_t)sqlite3_value_int64(value), .has_next = true};
    const unsigned char *text = sqlite3_value_text(value);
    return (struct list_cursor){UINT64_MAX, text && *text == '[' ? text : NULL, (size_t)sqlite3_value_bytes(value),
                                true};
}

bool list_next(struct list_cursor *list)
{
    bool had_next = list->has_next;
    list->has_next = false;
    if (!had_next || !list->rest)
        return had_next;
    const unsigned char *start = list->rest + 1, *end = start;
    uint64_t stack = 0;
    for (; *end >= '0' && *end <= '9' && end - start < MAX_DIGITS; end++)
        stack = stack * 10 + (*end - '0');
    bool is_sound = end > start && (*end == ',' || (*end == ']' && !end[1]));
    list->stack = is_sound ? stack : UINT64_MAX;
    list->has_next = is_sound && *end == ',';
    list->rest = end;
    return true;
}
