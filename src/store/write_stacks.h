/* Numbers stacks and writes the table `stack_run`. Only the files of the store use this; collectors call store_stack().
 *
 * Every frame that is added gets the next id, and waits in memory until the next flush. A flush joins the waiting
 * frames into runs: schema/counts.sql describes them. */
#pragma once

#include "base/buffer.h"
#include "base/map.h"
#include "base/vec.h"
#include "store/writer.h"

enum {
    STACK_FIRST_CHILDREN = 2
};

struct first_children {
    uint32_t locations[STACK_FIRST_CHILDREN], ids[STACK_FIRST_CHILDREN];
};

struct waiting_stack {
    uint32_t parent, location;
    uint32_t process, blocks; /* of the size class that its row will hold, if any */
};

struct stack_state {
    uint8_t has_row : 1;    /* a run ends at this stack, or will when it is written */
    uint8_t size_class : 7; /* 1 + the size class that its row holds, or 0 */
};

/* Each array covers the latest stacks, so its last item belongs to `last`. */
struct stack_writer {
    uint32_t last;
    VEC(struct stack_state) states; /* of all that this writer has added */
    VEC(struct waiting_stack) waiting;
    VEC(struct first_children) first_children;
    struct map other_children; /* ids by (parent, location) */
    struct buffer rows;
};

void stack_writer_deinit(struct stack_writer *stacks);

/* Makes sure that the stack gets a row of its own. Call it for every stack that another table refers to. */
void stacks_keep(struct store_writer *writer, uint32_t stack);

/* Whether the stack's row holds a count of this slot of store/sites.h. The caller must then move that count to the
 * table `site_count`, and from now on the answer is false. */
bool stacks_give_up_site_count(struct store_writer *writer, uint32_t stack, unsigned slot);

void stacks_flush(struct store_writer *writer);
