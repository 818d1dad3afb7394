/* Patches the functions that are to be traced, as region/trace_plans.h describes. One thread at a time calls these,
 * under the conditions of patcher_apply(). */
#pragma once

#include "region/trace_plans.h"
#include "runtime/os/loaded_object.h"

/* One module's plan, as its messages come in. All zeros is one that has not begun. */
struct trace_delivery {
    struct region_traced *functions;
    uint32_t count;
    bool is_complete;
    const char *objection; /* NULL, or why it is not to be carried out */
};

void patched_functions_receive(struct trace_delivery *delivery, const struct region_trace_plan *plan);

/* Carries out the plan and frees it. A plan that is not complete is reported as a failure. */
void patched_functions_add(const struct loaded_object *module, struct trace_delivery *delivery);

/* In an injected runtime: patcher_switch() is to leave out every function that is not added again. */
void patched_functions_want_none(void);

/* A module has been loaded here. Frees what was held for an earlier one at this address, and for any that have gone. */
void patched_functions_forget(uintptr_t module_start);

/* Writes a record for each failure since the last call. The thread must be THREAD_BUSY. */
void patched_functions_publish(void);
