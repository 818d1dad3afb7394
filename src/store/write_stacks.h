/* Numbers stacks and writes the table `stack_run`. Only the files of the store use this; collectors call store_stack().
 *
 * Every frame that is added gets the next id, and waits in memory until the next flush. A flush joins the waiting
 * frames into runs: schema/counts.sql describes them. */
#pragma once

#include "base/buffer.h"
#include "base/map.h"
#include "base/vec.h"
#include "store/writer.h"

struct child {
    uint32_t location, id;
};

/* Most stacks have at most one child, which is kept here. The others have a small hash table in `child_tables`. */
union children {
    struct child only; /* if its location is not 0 */
    struct {
        uint32_t zero, place; /* of the table's first item, which holds its count and capacity; 0 without children */
    } table;
    struct {
        uint32_t count, capacity;
    } size;
};

struct waiting_stack {
    uint32_t parent, location;
};

/* Each array covers the latest stacks, so its last item belongs to `last`. */
struct stack_writer {
    uint32_t last, last_committed;
    VEC(bool) has_row; /* whether a run ends at the stack, or will; of all that this writer has added */
    VEC(struct waiting_stack) waiting;
    VEC(union children) children;
    VEC(union children) child_tables;
    struct map other_children; /* ids by (parent, location), for parents that `children` does not reach back to */
    struct buffer rows;
};

void stack_writer_deinit(struct stack_writer *stacks);

/* Makes sure that the stack gets a row of its own. Call it for every stack that another table refers to. */
void stacks_keep(struct store_writer *writer, uint32_t stack);

void stacks_flush(struct store_writer *writer);
