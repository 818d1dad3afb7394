/* Lists the collectors, in the order in which each of their callbacks is called. */
#include "record/state.h"

extern const struct collector collector_attach, collector_busy_children, collector_control_socket, collector_events,
    collector_leaks, collector_ledger, collector_patches, collector_perf, collector_phases, collector_retained,
    collector_sites, collector_trace, collector_wall;

const struct collector *const all_collectors[] = {
    /* This one is first, because it finds out whether the program was already profiling itself. The control socket's
     * collector needs to know that, and no other may read counts before those from before the attach are set aside. */
    &collector_attach,
    &collector_control_socket,
    &collector_patches,
    &collector_busy_children,
    &collector_leaks,
    &collector_retained,
    &collector_ledger,
    &collector_sites,
    &collector_phases,
    &collector_trace,
    &collector_perf,
    &collector_events,
    /* This one is last, because it shares out running time by the CPU samples that the others have delivered. */
    &collector_wall,
    NULL,
};
