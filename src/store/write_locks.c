#include "store/write_locks.h"

#include "store/statement.h"
#include "store/write_stacks.h"
#include "store/writer_private.h"

uint32_t store_add_lock(struct store_writer *writer, const struct stored_lock *lock)
{
    if (lock->stack)
        stacks_keep(writer, lock->stack);
    STORE_EXEC(writer, "INSERT INTO lock VALUES (NULL, ?, ?, ?, ?, ?)", SQL_INT(lock->process), SQL_TEXT(lock->kind),
               SQL_TEXT(lock->name), SQL_NONZERO(lock->stack), SQL_NONZERO(lock->address));
    return (uint32_t)store_run(writer, "SELECT max(id) FROM lock");
}

void store_add_lock_time(struct store_writer *writer, const struct stored_lock_time *gain)
{
    stacks_keep(writer, gain->stack);
    STORE_EXEC(writer,
               "INSERT OR REPLACE INTO lock_time VALUES (?1, ?2, ?3, ?4, ?5, ?6 + coalesce((SELECT time FROM lock_time "
               "WHERE (lock, is_holder, thread, stack) = (?1, ?2, ?3, ?4) ORDER BY checkpoint DESC LIMIT 1), 0))",
               SQL_INT(gain->lock), SQL_INT(gain->is_holder), SQL_INT(gain->thread), SQL_INT(gain->stack),
               SQL_INT(store_checkpoint_id(writer)), SQL_INT(gain->time));
}

void store_set_stuck_thread(struct store_writer *writer, const struct stored_stuck_thread *stuck)
{
    stacks_keep(writer, stuck->stack);
    STORE_EXEC(writer, "INSERT OR REPLACE INTO stuck_thread VALUES (?, ?, ?, ?, ?, ?, ?, ?)", SQL_INT(stuck->thread),
               SQL_INT(stuck->lock), SQL_NONZERO(stuck->address), SQL_INT(stuck->stack), SQL_NONZERO(stuck->holder),
               SQL_NONZERO(stuck->deadlock), SQL_INT(stuck->started), SQL_INT(stuck->seen));
}

void store_remove_stuck_thread(struct store_writer *writer, uint32_t thread)
{
    STORE_EXEC(writer, "DELETE FROM stuck_thread WHERE thread = ?", SQL_INT(thread));
}
