#include "record/attach/attach_lease.h"

#include "base/alloc.h"
#include "record/local_socket.h"
#include "region/lease_end.h"

bool control_socket_is_open(uint64_t control_socket, pid_t *pid)
{
    if (!control_socket)
        return false;
    CLEANUP(free) char *name = control_socket_name(control_socket);
    CLEANUP(close) int fd = local_socket_connect(name, 1);
    *pid = local_socket_peer(fd).pid;
    return fd >= 0;
}

/* A borrower in another network namespace has no control socket in this one, but its heart beats. */
static bool is_abandoned(const struct region_lease *lease, uint64_t holder)
{
    enum {
        SEVERAL_HEARTBEATS_US = 100000
    };
    uint32_t heartbeat = lease->heartbeat;
    if (control_socket_is_open(holder, &(pid_t){0}))
        return false;
    usleep(SEVERAL_HEARTBEATS_US);
    return heartbeat == lease->heartbeat;
}

bool lease_end_if_abandoned(struct region_header *header)
{
    uint64_t holder = header->lease.holder;
    if (!holder || !is_abandoned(&header->lease, holder))
        return false;
    region_lease_end(header, holder);
    return true;
}

bool region_has_counts(const struct region_header *header)
{
    return header->most_cpu_hz || header->most_heap_interval || header->applied.trace.mode;
}

/* Counts in a region that a recorder has taken, or that is about to be dropped, are not the program's to keep. */
bool lease_claim(struct region_header *header, uint64_t control_socket)
{
    uint64_t holder = 0;
    if (!atomic_compare_exchange_strong(&header->lease.holder, &holder, control_socket))
        return holder == control_socket;
    bool is_spent = header->control_socket || header->reset_wanted;
    header->lease.lent = (struct region_settings){0};
    header->lease.profiles_itself = region_settings_any(&header->wanted) || (region_has_counts(header) && !is_spent);
    /* A process that slept through the previous attach has nothing to drop, and can stay one image. */
    if (is_spent && !region_has_counts(header) && header->applied_serial != header->wanted_serial) {
        header->reset_wanted = 0;
        header->control_socket = 0;
    }
    return true;
}

void lease_switch_on(struct region_header *header, const struct region_settings *asked)
{
    struct region_settings wanted = region_lease_repay(&header->lease, header->wanted), lent = {0};
    if (!region_settings_any(&wanted) && !wanted.frame_pointers)
        wanted.frame_pointers = lent.frame_pointers = asked->frame_pointers;
    if (!wanted.cpu_hz)
        wanted.cpu_hz = lent.cpu_hz = asked->cpu_hz;
    if (!wanted.heap_interval)
        wanted.heap_interval = lent.heap_interval = asked->heap_interval;
    if (!wanted.leaks && wanted.heap_interval == REGION_HEAP_EXACT)
        wanted.leaks = lent.leaks = asked->leaks;
    if (!wanted.retainers && wanted.heap_interval == REGION_HEAP_EXACT)
        wanted.retainers = lent.retainers = asked->retainers;
    if (!wanted.trace.mode)
        wanted.trace = lent.trace = asked->trace;
    header->lease.lent = lent;
    control_socket_post(header, &(struct control_question){.action = CONTROL_SWITCH, .settings = wanted});
}
