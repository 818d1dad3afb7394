#include "store/write_sites.h"

#include "store/sites.h"
#include "store/writer_private.h"

_Static_assert(SITE_SIZES == 0 && SITE_LONGEST_CHAIN == 43, "the SQL names these slots by their numbers");

void sites_flush(struct store_writer *writer)
{
    struct stack_lists *lists = &writer->sites;
    CLEANUP(buffer_deinit) struct buffer rows = {0};
    for (size_t i = 0; i < lists->lists.count; i++) {
        const struct stack_gain *gain = &lists->lists.items[i].gain;
        struct packed_value row[] = {PACKED_NULL, PACKED_INT(gain->owner), PACKED_INT(gain->kind),
                                     PACKED_INT(gain->values[0].whole)};
        stack_lists_pack(lists, i, row, COUNT_OF(row), &rows);
    }
    stack_lists_clear(lists);
    if (rows.length)
        STORE_EXEC(writer, "INSERT OR FAIL INTO site_gain SELECT c1, c2, c3, c0 FROM unpack(?)",
                   SQL_BLOB(rows.data, rows.length));
}

void store_last_site_count(struct store_writer *writer, uint32_t process, uint32_t stack, unsigned slot, uint64_t count)
{
    stacks_keep(writer, stack);
    struct stack_gain gain = {.owner = process, .kind = (uint16_t)slot, .values = {{(int64_t)count}}};
    if (stack_lists_add(&writer->sites, &gain, stack))
        sites_flush(writer);
}

bool store_first_site_count(struct store_writer *writer, uint32_t process, uint32_t stack, unsigned slot,
                            uint64_t count)
{
    bool is_new = stack > writer->stacks.last_committed;
    if (is_new)
        store_last_site_count(writer, process, stack, slot, count);
    return is_new;
}

void store_add_site_counts(struct store_writer *writer, uint32_t process, const struct map_entry *counts, size_t count)
{
    CLEANUP(buffer_deinit) struct buffer rows = {0};
    for (const struct map_entry *entry = counts; entry < counts + count; entry++) {
        uint32_t stack = (uint32_t)(entry->key >> 32), slot = (uint32_t)entry->key;
        stacks_keep(writer, stack);
        PACK_ROW(&rows, PACKED_INT(stack), PACKED_INT(slot), PACKED_INT(entry->value));
    }
    STORE_EXEC(writer,
               "INSERT OR FAIL INTO site_count SELECT ?, c0, c1, c2 FROM unpack(?) WHERE true "
               "ON CONFLICT (process, stack, slot) DO UPDATE SET "
               "count = iif(slot = 43, max(count, excluded.count), count + excluded.count)",
               SQL_INT(process), SQL_BLOB(rows.data, rows.length));
}
