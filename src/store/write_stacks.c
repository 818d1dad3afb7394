#include "store/write_stacks.h"

#include "base/utf8.h"
#include "store/sites.h"
#include "store/write_sites.h"
#include "store/writer_private.h"

enum {
    /* Past this many, known stacks are forgotten. One may then be stored twice, but the search stays bounded. */
    MAX_KNOWN_STACKS = 1 << 22,
    MAX_WAITING_STACKS = 1 << 14,
    /* The views copy the rest of a run for each frame that they take from it. */
    MAX_CALLERS = 64,
};

void stack_writer_deinit(struct stack_writer *stacks)
{
    vec_deinit(&stacks->states);
    vec_deinit(&stacks->waiting);
    vec_deinit(&stacks->first_children);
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
    if (stacks->waiting.count >= MAX_WAITING_STACKS && VEC_LAST(&stacks->states).has_row)
        stacks_flush(writer);
    VEC_PUSH(&stacks->waiting, {.parent = parent, .location = location});
    VEC_PUSH(&stacks->states, {0});
    VEC_PUSH(&stacks->first_children, {0});
    return ++stacks->last;
}

/* Few stacks have more than two children. Those two are kept in an array, next to their neighbours', where a hash table
 * would miss the cache. */
uint32_t store_stack(struct store_writer *writer, uint32_t parent, uint32_t location)
{
    struct stack_writer *stacks = &writer->stacks;
    if (stacks->first_children.count >= MAX_KNOWN_STACKS) {
        stacks->first_children.count = 0;
        map_clear(&stacks->other_children);
    }
    struct first_children *children = ITEM_OF(stacks, first_children, parent);
    for (size_t i = 0; children && i < STACK_FIRST_CHILDREN; i++) {
        if (!children->ids[i]) {
            children->ids[i] = stacks->last + 1;
            children->locations[i] = location;
            return add_stack(writer, parent, location);
        }
        if (children->locations[i] == location)
            return children->ids[i];
    }
    uint64_t *id = map_slot(&stacks->other_children, map_pair(parent, location), NULL);
    if (!*id)
        *id = add_stack(writer, parent, location);
    return (uint32_t)*id;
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
    struct stack_state *state = ITEM_OF(&writer->stacks, states, stack);
    if (!state || state->has_row)
        return;
    state->has_row = true;
    if (writer->stacks.last - stack >= writer->stacks.waiting.count)
        split_run(writer, stack);
}

bool store_first_site_count(struct store_writer *writer, uint32_t process, uint32_t stack, unsigned slot,
                            uint64_t count)
{
    struct waiting_stack *waiting = ITEM_OF(&writer->stacks, waiting, stack);
    struct stack_state *state = ITEM_OF(&writer->stacks, states, stack);
    if (!waiting || !state || state->size_class || slot >= SITE_SIZES + SITE_SIZE_CLASSES || count > UINT32_MAX)
        return false;
    *state = (struct stack_state){.has_row = true, .size_class = 1 + slot - SITE_SIZES};
    waiting->process = process;
    waiting->blocks = (uint32_t)count;
    return true;
}

bool stacks_give_up_site_count(struct store_writer *writer, uint32_t stack, unsigned slot)
{
    struct stack_state *state = ITEM_OF(&writer->stacks, states, stack);
    if (!state || state->size_class != 1 + slot - SITE_SIZES)
        return false;
    state->size_class = 0;
    return true;
}

/* Whether a character with this number passes unchanged through SQLite's functions on text. */
static bool is_character(uint32_t number)
{
    return number && number <= 0x10ffff && (number < 0xd800 || number > 0xdfff) && number != 0xfffe && number != 0xffff;
}

static void pack_run(struct buffer *rows, uint32_t id, const struct waiting_stack *first,
                     const struct waiting_stack *last, struct stack_state state)
{
    size_t size = 0;
    for (const struct waiting_stack *caller = first; caller < last; caller++)
        size += 1U + (caller->location >= 0x80) + (caller->location >= 0x800) + (caller->location >= 0x10000);
    const struct packed_value row[] = {
        PACKED_INT(id),          PACKED_INT(first->parent), PACKED_INT(last->location),
        PACKED_TEXT(size),       PACKED_INT(last->process), PACKED_INT(state.size_class - 1),
        PACKED_INT(last->blocks)};
    pack_row(rows, row, state.size_class ? COUNT_OF(row) : COUNT_OF(row) - 3);
    while (last > first)
        utf8_append(rows, (--last)->location);
}

void stacks_flush(struct store_writer *writer)
{
    struct stack_writer *stacks = &writer->stacks;
    size_t count = stacks->waiting.count;
    if (!count)
        return;
    const struct waiting_stack *waiting = stacks->waiting.items;
    struct stack_state *states = stacks->states.items + stacks->states.count - count;
    uint32_t id = stacks->last - (uint32_t)count + 1;
    buffer_clear(&stacks->rows);
    for (size_t first = 0, last = 0; last < count; last++, id++) {
        bool goes_on = !states[last].has_row && last + 1 < count && waiting[last + 1].parent == id &&
                       is_character(waiting[last].location) && last - first < MAX_CALLERS;
        if (goes_on)
            continue;
        states[last].has_row = true;
        pack_run(&stacks->rows, id, &waiting[first], &waiting[last], states[last]);
        first = last + 1;
    }
    stacks->waiting.count = 0;
    STORE_EXEC(writer, "INSERT OR FAIL INTO stack_run SELECT c0, c1, c2, c3, c4, c5, c6 FROM unpack(?)",
               SQL_BLOB(stacks->rows.data, stacks->rows.length));
}
