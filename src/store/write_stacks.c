#include "store/write_stacks.h"

#include "base/utf8.h"
#include "store/writer_private.h"

enum {
    /* Past this many, known stacks are forgotten. One may then be stored twice, but the search stays bounded. */
    MAX_KNOWN_STACKS = 1 << 22,
    FIRST_TABLE_CAPACITY = 4,
    MAX_WAITING_STACKS = 1 << 14,
    /* The views copy the rest of a run for each frame that they take from it. */
    MAX_CALLERS = 64,
};

void stack_writer_deinit(struct stack_writer *stacks)
{
    vec_deinit(&stacks->has_row);
    vec_deinit(&stacks->waiting);
    vec_deinit(&stacks->children);
    vec_deinit(&stacks->child_tables);
    map_deinit(&stacks->other_children);
    buffer_deinit(&stacks->rows);
}

/* The item for a stack in one of the writer's arrays, or NULL if the array does not reach back to it. */
#define ITEM_OF(stacks, array, stack)                                                     \
    ((uint32_t)((stacks)->last - (stack)) < (stacks)->array.count                         \
         ? &(stacks)->array.items[(stacks)->array.count - 1 - ((stacks)->last - (stack))] \
         : NULL)

static uint32_t add_stack(struct store_writer *writer, uint32_t parent, uint32_t location)
{
    struct stack_writer *stacks = &writer->stacks;
    if (stacks->waiting.count >= MAX_WAITING_STACKS && VEC_LAST(&stacks->has_row))
        stacks_flush(writer);
    VEC_PUSH(&stacks->waiting, {.parent = parent, .location = location});
    VEC_PUSH(&stacks->has_row, false);
    VEC_PUSH(&stacks->children, {0});
    return ++stacks->last;
}

/* The entry for this location in a table, or the free one where it belongs. */
static struct child *probe_table(union children *table, uint32_t location)
{
    uint32_t mask = table->size.capacity - 1, index = (uint32_t)hash_u64(location) & mask;
    while (table[1 + index].only.location && table[1 + index].only.location != location)
        index = (index + 1) & mask;
    return &table[1 + index].only;
}

/* Moves a stack's children into a new and larger table. The old one is left unused. */
static void grow_table(struct stack_writer *stacks, union children *children)
{
    bool has_table = !children->only.location;
    uint32_t old_capacity = has_table ? stacks->child_tables.items[children->table.place].size.capacity : 1;
    uint32_t capacity = MAX(2 * old_capacity, FIRST_TABLE_CAPACITY),
             place = (uint32_t)MAX(stacks->child_tables.count, 1);
    VEC_RESIZE(&stacks->child_tables, place + 1 + capacity);
    union children *table = &stacks->child_tables.items[place];
    const union children *old = has_table ? &stacks->child_tables.items[children->table.place + 1] : children;
    table->size.capacity = capacity;
    for (uint32_t i = 0; i < old_capacity; i++) {
        if (!old[i].only.location)
            continue;
        *probe_table(table, old[i].only.location) = old[i].only;
        table->size.count++;
    }
    *children = (union children){.table.place = place};
}

/* The entry for this location among a stack's children. Its id is 0 if it is new. */
static struct child *find_child(struct stack_writer *stacks, union children *children, uint32_t location)
{
    if (!children->only.id || children->only.location == location)
        return &children->only;
    if (children->only.location)
        grow_table(stacks, children);
    for (;;) {
        union children *table = &stacks->child_tables.items[children->table.place];
        struct child *child = probe_table(table, location);
        if (child->id || table->size.count < table->size.capacity / 4 * 3) {
            table->size.count += !child->id;
            return child;
        }
        grow_table(stacks, children);
    }
}

/* A stack's children are kept near those of the stacks that were added with it, where one table for all of them would
 * miss the cache. */
uint32_t store_stack(struct store_writer *writer, uint32_t parent, uint32_t location)
{
    struct stack_writer *stacks = &writer->stacks;
    if (stacks->children.count >= MAX_KNOWN_STACKS) {
        stacks->children.count = stacks->child_tables.count = 0;
        map_clear(&stacks->other_children);
    }
    union children *children = ITEM_OF(stacks, children, parent);
    if (!children) {
        uint64_t *id = map_slot(&stacks->other_children, map_pair(parent, location), NULL);
        if (!*id)
            *id = add_stack(writer, parent, location);
        return (uint32_t)*id;
    }
    struct child *child = find_child(stacks, children, location);
    if (child->id)
        return child->id;
    *child = (struct child){location, stacks->last + 1};
    return add_stack(writer, parent, location);
}

/* Cuts the written run that passes through this stack in two, so that the outer part ends at it. */
static void split_run(struct store_writer *writer, uint32_t stack)
{
    STORE_EXEC(writer,
               "INSERT OR FAIL INTO stack_run (id, parent, location, callers) "
               "SELECT ?1, parent, unicode(substr(callers, id - ?1)), substr(callers, id - ?1 + 1) "
               "FROM stack_run WHERE id > ?1 ORDER BY id LIMIT 1",
               SQL_INT(stack));
    STORE_EXEC(writer,
               "UPDATE OR FAIL stack_run SET parent = ?1, callers = substr(callers, 1, id - ?1 - 1) "
               "WHERE id = (SELECT min(id) FROM stack_run WHERE id > ?1)",
               SQL_INT(stack));
}

void stacks_keep(struct store_writer *writer, uint32_t stack)
{
    bool *has_row = ITEM_OF(&writer->stacks, has_row, stack);
    if (!has_row || *has_row)
        return;
    *has_row = true;
    if (writer->stacks.last - stack >= writer->stacks.waiting.count)
        split_run(writer, stack);
}

/* Whether a character with this number passes unchanged through SQLite's functions on text. */
static bool is_character(uint32_t number)
{
    return number && number <= 0x10ffff && (number < 0xd800 || number > 0xdfff) && number != 0xfffe && number != 0xffff;
}

static void pack_run(struct buffer *rows, uint32_t id, const struct waiting_stack *first,
                     const struct waiting_stack *last)
{
    char callers[MAX_CALLERS * UTF8_MAX_SIZE], *end = callers;
    for (const struct waiting_stack *caller = last; caller > first;)
        end = utf8_put(end, (--caller)->location);
    PACK_ROW(rows, PACKED_INT(id), PACKED_INT(first->parent), PACKED_INT(last->location), PACKED_TEXT(end - callers));
    if (end > callers)
        buffer_append(rows, callers, (size_t)(end - callers));
}

void stacks_flush(struct store_writer *writer)
{
    struct stack_writer *stacks = &writer->stacks;
    size_t count = stacks->waiting.count;
    if (!count)
        return;
    const struct waiting_stack *waiting = stacks->waiting.items;
    bool *has_row = stacks->has_row.items + stacks->has_row.count - count;
    uint32_t id = stacks->last - (uint32_t)count + 1;
    buffer_clear(&stacks->rows);
    for (size_t first = 0, last = 0; last < count; last++, id++) {
        bool goes_on = !has_row[last] && last + 1 < count && waiting[last + 1].parent == id &&
                       is_character(waiting[last].location) && last - first < MAX_CALLERS;
        if (goes_on)
            continue;
        has_row[last] = true;
        pack_run(&stacks->rows, id, &waiting[first], &waiting[last]);
        first = last + 1;
    }
    stacks->waiting.count = 0;
    STORE_EXEC(writer, "INSERT OR FAIL INTO stack_run SELECT c0, c1, c2, c3 FROM unpack(?)",
               SQL_BLOB(stacks->rows.data, stacks->rows.length));
}
