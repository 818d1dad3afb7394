/* The plans for patching the allocators of a process that is about to be injected into. */
#pragma once

#include "base/buffer.h"
#include "record/inject/target.h"
#include "record/settings.h"

/* Appends each plan after a struct region_injected_plan. Planning for a large executable may take a second. */
void patch_plans_make(const struct target *target, const struct record_settings *settings, struct buffer *plans);
