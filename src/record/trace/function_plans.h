/* What --trace-function chooses in each file, worked out once. The plan server's thread asks for plans, and the main
 * thread saves what became of each function. */
#pragma once

#include "record/collector.h"

struct region_unpatched;
struct trace_request;
struct trace_selection;

/* The globs are borrowed. */
struct error *function_plans_create(const char *const *globs, size_t count, const struct record_settings *settings,
                                    struct function_plans **out);
void function_plans_destroy(struct function_plans *plans); /* accepts NULL */

/* One thread at a time may call these three. */
const struct trace_request *function_plans_request(const struct function_plans *plans);
/* Gives the selection for the module that is open as `fd`. It lasts as long as the plans. */
struct error *function_plans_get(struct function_plans *plans, int fd, const struct trace_selection **out);
/* Passes that selection's patches on to a runtime, in the messages of region/trace_plans.h, until one is not taken. */
typedef bool plan_sender(const void *message, size_t size, void *context);
void function_plans_deliver(struct function_plans *plans, int fd, plan_sender *send_message, void *context);

/* Writes the functions of the modules that were sent since the last call. With `last`, it also says which globs never
 * matched. */
void function_plans_save(struct function_plans *plans, struct recorder *recorder, bool last);

/* An injected runtime patches only the modules that were there at the injection. This warns of any later one in which a
 * glob matches. */
void function_plans_check_late_modules(struct function_plans *plans, struct image *image);

/* Records a plan that the runtime could not carry out: as the refusal of a function, or else as a notice. */
void function_plans_report_failure(struct image *image, const struct region_unpatched *failure);
