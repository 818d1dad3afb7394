/* Finds a task that blocks the thread of Tokio's executor, and so holds up every other task of that thread. */
#include <fnmatch.h>

#include "analysis/locks/lock_findings.h"
#include "analysis/memory/memory_scope.h"
#include "analysis/profile.h"
#include "analysis/wall/waits.h"
#include "base/clock.h"
#include "base/map.h"

#define LEAST_BLOCKED (50 * NS_PER_MS)
enum {
    LEAST_SHARE_DIVISOR = 100 /* of the time range */
};

enum context {
    CONTEXT_UNKNOWN,
    CONTEXT_MAY_BLOCK, /* the executor's own waits, and the places that it offers for blocking work */
    CONTEXT_TASK,
};

/* The innermost frame of a stack that matches decides, and for that frame the first row. Tokio's workers are themselves
 * threads of its pool for blocking work, so the frames of that pool are further out than those of a task. */
static const struct {
    const char *pattern;
    enum context context;
} telling_names[] = {
    {"*tokio::*block_in_place*", CONTEXT_MAY_BLOCK},
    {"*tokio::runtime::context::runtime_mt::exit_runtime*", CONTEXT_MAY_BLOCK},
    {"*tokio::runtime::blocking::*", CONTEXT_MAY_BLOCK},
    {"*tokio::runtime::*Context*::park*", CONTEXT_MAY_BLOCK},
    {"*tokio::runtime::*driver::*", CONTEXT_MAY_BLOCK},
    {"*tokio::runtime::*Context*::run_task*", CONTEXT_TASK},
    {"*tokio::runtime::*CoreGuard*::block_on*", CONTEXT_TASK},
    {"*tokio::task::local::LocalSet*::tick*", CONTEXT_TASK},
};

static enum context context_of_name(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(telling_names); i++)
        if (fnmatch(telling_names[i].pattern, name, 0) == 0)
            return telling_names[i].context;
    return CONTEXT_UNKNOWN;
}

/* `known` keeps the context of each function that has been asked about. */
static bool is_in_task(const struct recording *recording, struct map *known, uint32_t stack)
{
    for (; stack; stack = recording->stacks[stack].parent) {
        bool is_new;
        uint64_t *context = map_slot(known, stack_frame(recording, stack)->function, &is_new);
        if (is_new)
            *context = context_of_name(stack_function(recording, stack)->name);
        if (*context != CONTEXT_UNKNOWN)
            return *context == CONTEXT_TASK;
    }
    return false;
}

static bool has_executor(const struct recording *recording)
{
    for (uint32_t id = 1; id < recording->function_count; id++)
        if (strstr(recording->functions[id].name, "tokio::"))
            return true;
    return false;
}

struct error *async_finding_add(const struct recording *recording, const struct selection *selection,
                                struct findings *findings)
{
    if (!recording_has(recording, METRIC_WAIT) || !has_executor(recording))
        return NULL;
    struct selection chosen = selection ? *selection : (struct selection){0};
    chosen.charge = CHARGE_SITE;
    CLEANUP(filter_destroy) struct filter *sites = NULL;
    TRY(filter_create(recording, &chosen, &sites));
    if (!filter_has(sites, METRIC_WAIT) || !filter_applies_to(sites, METRIC_WAIT))
        return NULL;
    chosen.charge = CHARGE_LEAF;
    chosen.form = FORM_RECORDED;
    CLEANUP(profile_destroy) struct profile *waits = NULL;
    TRY(profile_read(recording, &chosen, METRIC_WAIT, &waits));

    CLEANUP(map_deinit) struct map contexts = {0}, by_line = {0};
    const struct profile_entry *worst = NULL;
    int64_t longest = MAX(LEAST_BLOCKED, (waits->until - waits->since) / LEAST_SHARE_DIVISOR);
    for (const struct profile_entry *entry = waits->entries; entry < waits->entries + waits->entry_count; entry++) {
        enum thread_state state = state_of_stack(recording, entry->stack);
        if (!thread_state_is_blocked(state) || state == THREAD_OTHER || !is_in_task(recording, &contexts, entry->stack))
            continue;
        uint32_t line = stack_frame(recording, filter_stack(sites, entry->stack) ?: entry->stack)->source_line;
        uint64_t *sum = map_slot(&by_line, map_pair(line, state), NULL);
        *sum += (uint64_t)entry->weight.value;
        if ((int64_t)*sum > longest) {
            longest = (int64_t)*sum;
            worst = entry;
        }
    }
    if (!worst)
        return NULL;
    uint32_t site = filter_stack(sites, worst->stack) ?: worst->stack;
    CLEANUP(free) char *place = describe_site(recording, site);
    char *message =
        xformat("%s blocks a thread of the async executor for %s in all, %s; its other tasks wait meanwhile.", place,
                format_duration(longest).text, thread_state_title(state_of_stack(recording, worst->stack)));
    VEC_PUSH(&findings->items, (struct finding){"async-blocking", message,
                                                xstrdup("Use the async form of the call, or `spawn_blocking`."),
                                                .command = "top -m wait", .stack = site});
    return NULL;
}
