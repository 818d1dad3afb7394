#include "runtime/os/lock.h"

#include "runtime/os/sys.h"

enum {
    SPINS = 200,
    NAP_NANOSECONDS = 100000,
    NAPS = 30000
};

/* Naps rather than yields, since the thread waited for may have a lower priority. */
bool wait_a_little(unsigned *rounds)
{
    if (++*rounds <= SPINS)
        arch_relax();
    else
        sys_sleep(NAP_NANOSECONDS);
    return *rounds < SPINS + NAPS;
}

COLD bool lock_wait(struct lock *lock)
{
    unsigned rounds = 0;
    do {
        uint8_t state = load_relaxed(&lock->state);
        if (state == LOCK_ABANDONED)
            return false;
        if (state == LOCK_FREE && lock_try(lock))
            return true;
    } while (wait_a_little(&rounds));

    uint8_t held = LOCK_HELD;
    atomic_compare_exchange_strong(&lock->state, &held, LOCK_ABANDONED);
    return false;
}
