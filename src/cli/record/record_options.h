/* The record options, shared by the commands that record. */
#pragma once

#include "cli/options.h"
#include "record/settings.h"

extern const struct option_group record_options; /* for every command that records */
extern const struct option_group launch_options; /* for those that start a program */
extern const struct option_group attach_options; /* for those that find running processes */

/* The settings, with the strings that they borrow and the command line does not hold. */
struct record_request {
    struct record_settings settings;
    VEC(const char *) debug_dirs;
    char *only;
};

/* `default_heap` is the heap's interval when neither --heap nor --trace is given. Deinit it even after an error. */
struct error *record_request_init(struct record_request *request, const struct invocation *invocation,
                                  enum record_mode mode, uint64_t default_heap);
void record_request_deinit(struct record_request *request);
DEFINE_DEINIT(record_request_deinit, struct record_request)
