#include "store/write_sites.h"

#include "store/sites.h"
#include "store/writer_private.h"

#define ADD_ON_CONFLICT                                  \
    " ON CONFLICT (process, stack, slot) DO UPDATE SET " \
    "count = iif(slot = 43, max(count, excluded.count), count + excluded.count)"
_Static_assert(SITE_SIZES == 0 && SITE_LONGEST_CHAIN == 43, "the SQL names these slots by their numbers");

/* A count that grows leaves its stack's row for `site_count`, so that each total stands in one place. */
static void move_out_of_stacks(struct store_writer *writer, const struct buffer *stacks)
{
    STORE_EXEC(writer,
               "INSERT OR FAIL INTO site_count SELECT process, id, size_class, blocks "
               "FROM unpack(?) CROSS JOIN stack_run WHERE id = c0" ADD_ON_CONFLICT,
               SQL_BLOB(stacks->data, stacks->length));
    STORE_EXEC(writer,
               "UPDATE OR FAIL stack_run SET process = NULL, size_class = NULL, blocks = NULL "
               "WHERE id IN (SELECT c0 FROM unpack(?))",
               SQL_BLOB(stacks->data, stacks->length));
}

void store_add_site_counts(struct store_writer *writer, uint32_t process, const struct map_entry *counts, size_t count)
{
    CLEANUP(buffer_deinit) struct buffer rows = {0};
    CLEANUP(buffer_deinit) struct buffer moved = {0};
    stacks_flush(writer);
    for (const struct map_entry *entry = counts; entry < counts + count; entry++) {
        uint32_t stack = (uint32_t)(entry->key >> 32), slot = (uint32_t)entry->key;
        stacks_keep(writer, stack);
        if (stacks_give_up_site_count(writer, stack, slot))
            PACK_ROW(&moved, PACKED_INT(stack));
        PACK_ROW(&rows, PACKED_INT(stack), PACKED_INT(slot), PACKED_INT(entry->value));
    }
    STORE_EXEC(writer, "INSERT OR FAIL INTO site_count SELECT ?, c0, c1, c2 FROM unpack(?) WHERE true" ADD_ON_CONFLICT,
               SQL_INT(process), SQL_BLOB(rows.data, rows.length));
    if (moved.length)
        move_out_of_stacks(writer, &moved);
}
