/* The actions of `sonde ctl`: those on switches in ctl_switches.c, and requests to the runtime in ctl_requests.c. */
#pragma once

#include "cli/options.h"
#include "record/attach/runtime_link.h"

/* One action on one process, whose link exists. */
struct ctl {
    const struct invocation *invocation;
    char **words; /* what follows the action; ends with NULL */
    char *name;
    struct runtime_link link;
    struct region_header header; /* a copy, as last seen */
};

struct error *ctl_status(struct ctl *ctl);
struct error *ctl_start(struct ctl *ctl);
struct error *ctl_stop(struct ctl *ctl);
struct error *ctl_reset(struct ctl *ctl);
struct error *ctl_leaks(struct ctl *ctl);
struct error *ctl_retained(struct ctl *ctl);
struct error *ctl_trim(struct ctl *ctl);

/* "CPU at 250 Hz, every allocation", for the caller to free. */
char *ctl_describe(const struct region_settings *settings);
