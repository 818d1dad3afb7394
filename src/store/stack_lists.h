/* Gathers stacks into lists by what they gained, so that one row of a table can stand for all the stacks of a list.
 *
 * A program with many stacks uses most of them once or twice, for small blocks, and so thousands gain the very same
 * figures. In the file a list is a JSON array of ids, or a plain integer if it has one stack; json_each() reads both.
 */
#pragma once

#include "base/intern.h"
#include "store/packed_rows.h"

struct stack_link {
    uint32_t stack, next;
};

struct stack_list {
    uint32_t first, last; /* indexes of links */
};

/* Zeroed, it is empty. */
struct stack_lists {
    struct interner keys; /* a key's id is the index of its list */
    VEC(struct stack_list) lists;
    VEC(struct stack_link) links;
    uint32_t latest; /* the list that was last added to */
    struct buffer text;
};

void stack_lists_deinit(struct stack_lists *lists);
void stack_lists_clear(struct stack_lists *lists);

/* Adds the stack to the list of this key, which must have no padding. Returns true when it is time to write the lists.
 */
bool stack_lists_add(struct stack_lists *lists, const void *key, size_t key_size, uint32_t stack);

void stack_lists_key(const struct stack_lists *lists, size_t index, void *out);

/* Appends a row with these values, of which the first is set to the list. */
void stack_lists_pack(struct stack_lists *lists, size_t index, struct packed_value *values, size_t count,
                      struct buffer *rows);

/* Reads the stacks of a list in a recording:
 *
 *     for (struct list_cursor list = list_open(value); list_next(&list);)
 *         use(list.stack);
 *
 * A list that is not well formed gives UINT64_MAX, which no stack has, and then ends. */
struct list_cursor {
    uint64_t stack;
    const unsigned char *rest; /* from the character before the next id; NULL for a plain integer */
    size_t size;               /* of the text */
    bool has_next;
};

struct list_cursor list_open(sqlite3_value *value);
bool list_next(struct list_cursor *list);
