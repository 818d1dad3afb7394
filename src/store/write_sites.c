#include "store/write_sites.h"

#include "store/sites.h"
#include "store/statement.h"

#define ROW "(?1, ?, ?, ?)"
#define FOUR(text) text ", " text ", " text ", " text
#define INSERT(rows) "INSERT OR FAIL INTO site_count VALUES " rows
#define ADD_ON_CONFLICT                                                                                             \
    " ON CONFLICT (process, stack, slot) DO UPDATE SET count = iif(slot = 43, max(count, excluded.count), count + " \
    "excluded.count)"
#define UPSERT(rows) INSERT(rows) ADD_ON_CONFLICT
_Static_assert(SITE_LONGEST_CHAIN == 43, "the SQL names the slot that is a maximum");

/* Starting a statement costs more than a row, so they go in batches. Returns how many it saved. */
static size_t save_rows(struct store_writer *writer, uint32_t process, const struct map_entry *rows, size_t count,
                        bool are_new)
{
    enum {
        BATCH = 16,
        ROW_VALUES = 3
    };
    struct store_value values[1 + BATCH * ROW_VALUES] = {SQL_INT(process)}, *value = values + 1;
    count = count >= BATCH ? BATCH : 1;
    for (size_t i = 0; i < count; i++) {
        *value++ = SQL_INT(rows[i].key >> 32);
        *value++ = SQL_INT((uint32_t)rows[i].key);
        *value++ = SQL_INT(rows[i].value);
    }
    const char *batch = are_new ? INSERT(FOUR(FOUR(ROW))) : UPSERT(FOUR(FOUR(ROW)));
    store_exec(writer, count == BATCH ? batch : UPSERT(ROW), values, (size_t)(value - values));
    return count;
}

void store_add_site_counts(struct store_writer *writer, uint32_t process, const struct map_entry *counts, size_t count,
                           uint64_t highest_saved)
{
    for (size_t saved = 0; saved < count;)
        saved += save_rows(writer, process, counts + saved, count - saved, counts[saved].key > highest_saved);
}
