/* What `sonde attach --inject` and the runtime agree on.
 *
 * Sonde makes one thread of the process open the library, and then call the function that the library's ELF header
 * names as its entry point. That function takes a struct region_injection and returns an enum region_injection_result.
 */
#pragma once

#include <stdint.h>

/* The library is opened under a path that begins like this, which is how its constructor knows that it was injected. */
#define REGION_INJECTED_PREFIX "/./"

enum region_injection_action {
    REGION_INJECTION_BIND,    /* Send the program's calls to the hooks, and give the lease to `holder`. */
    REGION_INJECTION_RESERVE, /* Set `plans_size` bytes aside for the next BIND, and return their address. */
    REGION_INJECTION_RELEASE, /* End that lease. If nothing is left on, put the original bindings back. */
    REGION_INJECTION_GO_BACK, /* Only drop the thread's pending samples, which the other actions also do at their end.
                               */
};

struct region_injection {
    uint32_t version; /* REGION_VERSION */
    uint32_t action;
    uint64_t holder;
    uint64_t loader_lock; /* the address of the recursive mutex that dlopen() and dlclose() hold */
    uint64_t plans_size;  /* how much Sonde has written to the reserved memory */
    uint32_t limits;      /* enum region_injection_limit */
};

enum region_injection_limit {
    REGION_LIMIT_NO_PATCH = 1,
    /* A seccomp filter would kill the process for these calls, which the runtime can do without. */
    REGION_LIMIT_NO_PERF = 2,
    REGION_LIMIT_NO_MINCORE = 4,
};

/* This is followed by `size` bytes that hold a plan of region/plans.h. */
struct region_injected_plan {
    uint64_t module; /* an address in the module */
    uint64_t size;
};

enum region_injection_result {
    REGION_INJECTION_DONE = 1,
    REGION_INJECTION_BUSY, /* Nothing was done, and another try may succeed. */
    REGION_INJECTION_OTHER_VERSION,
    REGION_INJECTION_NO_REGION,
    REGION_INJECTION_LEASED,        /* Another sonde has the lease. */
    REGION_INJECTION_NEEDS_PATCHES, /* An earlier injection has prepared patches, and the hooks now rely on them. */
    REGION_INJECTION_RESULTS,       /* Anything from here on is an address. */
};
