/* Findings: the few things about a program that are well enough supported to be said in plain words. */
#pragma once

#include "analysis/locks/locks.h"
#include "analysis/standing.h"
#include "base/vec.h"

struct finding {
    /* This is a stable word: deadlock, killed, leak, growth, fragmentation, realloc-chain, churn, burst, stall, stuck,
     * contention or async-blocking. */
    const char *kind;
    char *message;       /* one sentence, with the function, file and line; names in it need escaping */
    char *advice;        /* one sentence */
    const char *command; /* the sonde command that shows more: "leaks", "memory", "sites", "top -m live" */
    uint32_t stack;      /* cut at the site; 0 if the finding has no place */
    struct finding_moment {
        int64_t since, until; /* of the longest occasion */
        uint32_t thread;      /* 0 unless the finding is a burst or a stall */
        uint32_t count;       /* of occasions */
        uint32_t stack;       /* whole */
    } moment;
};

struct findings {
    struct standing heap;      /* if it is flawed, having no findings is no clean result */
    struct locks *locks;       /* what the findings on locks are made from, for views that also list them */
    VEC(struct finding) items; /* the most pressing first */
};

/* Works on any recording: what was not recorded gives no finding. `selection` may be NULL. */
struct error *findings_read(const struct recording *recording, const struct selection *selection,
                            struct findings **out);
void findings_destroy(struct findings *findings);
DEFINE_CLEANUP(findings_destroy, struct findings *)
