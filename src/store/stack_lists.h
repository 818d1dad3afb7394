/* Gathers stacks into lists by what they gained, so that one row of a table can stand for all the stacks of a list.
 *
 * A program with many stacks uses most of them once or twice, for small blocks, and so thousands gain the very same
 * figures. In the file a list is a JSON array of ids, or a plain integer if it has one stack; json_each() reads both.
 */
#pragma once

#include "base/vec.h"
#include "store/counters.h"
#include "store/packed_rows.h"

/* What the stacks of a list have in common. */
struct stack_gain {
    uint32_t owner; /* a thread or a process */
    uint32_t phase, labels;
    uint16_t kind;
    uint16_t reals; /* a bit for each value that is `real` */
    union gain_value {
        int64_t whole;
        double real;
    } values[COUNTER_SLOTS];
};

struct stack_list {
    struct stack_gain gain;
    uint16_t last; /* the index of its newest link */
    uint16_t count;
    uint16_t same_bucket; /* 1 + the index of the next list in its bucket, or 0 */
};

struct stack_link {
    uint32_t stack;
    uint16_t previous;
};

/* Zeroed, it is empty. */
struct stack_lists {
    VEC(struct stack_list) lists;
    VEC(struct stack_link) links;
    VEC(uint16_t) buckets; /* by a hash of the gain: 1 + the index of a list, or 0 */
    struct buffer text;
};

void stack_lists_deinit(struct stack_lists *lists);
void stack_lists_clear(struct stack_lists *lists);

/* Adds the stack to the list for this gain. If that returns true, the lists are full: write them and clear them. */
bool stack_lists_add(struct stack_lists *lists, const struct stack_gain *gain, uint32_t stack);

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
