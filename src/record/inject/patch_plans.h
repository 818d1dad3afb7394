/* The plans for patching the allocators and the traced functions of a process that is about to be injected into. */
#pragma once

#include "base/buffer.h"
#include "record/inject/target.h"
#include "record/trace/function_check.h"

/* Appends each plan after a struct region_injected_plan. Planning for a large executable may take a second. */
void patch_plans_make(const struct target *target, const struct record_settings *settings, struct buffer *plans);

/* The helper that injects is a process of its own, and what it learns is lost. So the recorder calls this first, which
 * plans the traced functions and notes them for the recording. */
void patch_plans_prepare(pid_t pid, const struct record_settings *settings);

/* Checks the globs of --trace-function against the modules that the process has loaded. It changes nothing. */
struct error *patch_plans_check(pid_t pid, const struct record_settings *settings, warning_printer *warn);
