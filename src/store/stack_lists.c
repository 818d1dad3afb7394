#include "store/stack_lists.h"

enum {
    /* Lists are written before they outgrow the processor's cache. */
    MAX_LINKS = 1 << 15,
    MAX_LISTS = 1 << 13,
    MAX_DIGITS = 10,
};

void stack_lists_clear(struct stack_lists *lists)
{
    interner_deinit(&lists->keys);
    lists->lists.count = lists->links.count = 0;
}

void stack_lists_deinit(struct stack_lists *lists)
{
    interner_deinit(&lists->keys);
    vec_deinit(&lists->lists);
    vec_deinit(&lists->links);
    buffer_deinit(&lists->text);
}

bool stack_lists_add(struct stack_lists *lists, const void *key, size_t key_size, uint32_t stack)
{
    uint32_t link = (uint32_t)lists->links.count;
    if (!link || memcmp(lists->keys.strings.items[lists->latest].text, key, key_size) != 0)
        lists->latest = intern_bytes(&lists->keys, key, key_size);
    VEC_PUSH(&lists->links, {.stack = stack});
    if (lists->latest == lists->lists.count)
        VEC_PUSH(&lists->lists, {link, link});
    struct stack_list *list = &lists->lists.items[lists->latest];
    lists->links.items[list->last].next = link;
    list->last = link;
    return lists->links.count >= MAX_LINKS || lists->lists.count >= MAX_LISTS;
}

void stack_lists_key(const struct stack_lists *lists, size_t index, void *out)
{
    const struct interned *key = &lists->keys.strings.items[index];
    memcpy(out, key->text, key->length);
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
    struct stack_list list = lists->lists.items[index];
    if (list.first == list.last) {
        values[0] = PACKED_INT(lists->links.items[list.first].stack);
        pack_row(rows, values, count);
        return;
    }
    /* The text is made from its end to its start, so the array has the newest stack first. */
    size_t room = 1 + (list.last - list.first + 1) * (size_t)(MAX_DIGITS + 1);
    buffer_clear(&lists->text);
    char *end = buffer_extend(&lists->text, room) + room, *start = end;
    *--start = ']';
    for (uint32_t link = list.first;; link = lists->links.items[link].next) {
        start = put_decimal(start, lists->links.items[link].stack);
        *--start = ',';
        if (link == list.last)
            break;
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
