#include "runtime/lease.h"

#include "region/lease_end.h"
#include "runtime/linkage.h"
#include "runtime/os/sys.h"

#define LONGEST_SILENCE (10 * NANOSECONDS) /* The holder renews its lease 50 times a second, however busy it is. */

enum {
    EXIT_PAUSE_NANOSECONDS = 2000000,
    EXIT_PAUSES = 250,
};

void lease_watch(struct region_header *header)
{
    static _Atomic uint64_t last_sign, silent_since;
    uint64_t holder = load_relaxed(&header->lease.holder);
    if (likely(!holder))
        return;
    uint64_t sign = holder + load_relaxed(&header->lease.heartbeat), now = clock_now();
    if (sign != last_sign) {
        silent_since = now; /* first, so that no thread sees the new sign with the old time */
        last_sign = sign;
    } else if (now > silent_since + LONGEST_SILENCE) {
        region_lease_end(header, holder);
    }
}

struct region_lease lease_carry(const struct region_header *earlier, enum region_origin origin)
{
    const struct region_lease *lease = earlier ? &earlier->lease : NULL;
    if (!lease || (origin == REGION_ORIGIN_FORK && !lease->follows_forks))
        return (struct region_lease){.binding = linkage_binding()};
    return (struct region_lease){.holder = lease->holder,
                                 .profiles_itself = lease->profiles_itself,
                                 .follows_forks = lease->follows_forks,
                                 .binding = linkage_binding(),
                                 .lent = lease->lent};
}

void lease_await_borrower(const struct region_header *header)
{
    for (int i = 0; i < EXIT_PAUSES && header->lease.holder && header->lease.chunks_seen < header->chunk_count; i++)
        sys_sleep(EXIT_PAUSE_NANOSECONDS);
}
