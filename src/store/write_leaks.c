#include "store/write_leaks.h"

#include "store/statement.h"
#include "store/write_stacks.h"

void store_add_leak_suppression(struct store_writer *writer, const char *pattern)
{
    STORE_EXEC(writer, "INSERT OR IGNORE INTO leak_suppression VALUES (?)", SQL_TEXT(pattern));
}

void store_replace_leak_scan(struct store_writer *writer, uint32_t process, const struct store_leak_scan *scan)
{
    STORE_EXEC(writer, "DELETE FROM leak_group WHERE process = ?", SQL_INT(process));
    STORE_EXEC(writer, "DELETE FROM leak_edge WHERE process = ?", SQL_INT(process));
    STORE_EXEC(writer, "DELETE FROM leak_block WHERE process = ?", SQL_INT(process));
    STORE_EXEC(writer, "INSERT OR REPLACE INTO leak_scan VALUES (?, ?, ?, ?, ?, ?, ?)", SQL_INT(process),
               SQL_INT(scan->time), SQL_INT(scan->duration), SQL_TEXT(scan->outcome), SQL_TEXT(scan->reason),
               SQL_INT(scan->at_exit), SQL_INT(scan->threads));
}

void store_add_leak_group(struct store_writer *writer, uint32_t process, const struct store_leak_group *group)
{
    stacks_keep(writer, group->stack);
    STORE_EXEC(writer, "INSERT INTO leak_group VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", SQL_INT(process),
               SQL_INT(group->id), SQL_INT(group->thread), SQL_INT(group->stack), SQL_TEXT(group->kind),
               SQL_NONZERO(group->owner), SQL_INT(group->blocks), SQL_INT(group->bytes), SQL_TEXT(group->suppression),
               SQL_TEXT(group->entry), SQL_INT(group->has_unknown_module), SQL_INT(group->labels));
}

void store_add_leak_edge(struct store_writer *writer, uint32_t process, uint32_t holder, uint32_t held)
{
    STORE_EXEC(writer, "INSERT OR IGNORE INTO leak_edge VALUES (?, ?, ?)", SQL_INT(process), SQL_INT(holder),
               SQL_INT(held));
}

void store_add_leak_block(struct store_writer *writer, uint32_t process, uint32_t group, uint64_t address,
                          uint64_t size)
{
    STORE_EXEC(writer, "INSERT OR IGNORE INTO leak_block VALUES (?, ?, ?, ?)", SQL_INT(process), SQL_INT(address),
               SQL_INT(size), SQL_INT(group));
}
