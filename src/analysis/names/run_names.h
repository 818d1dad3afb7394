/* A program that is started through a link is shown to people by the name that they ran: Debian's redis-server is the
 * file redis-check-rdb. JSON, CSV and exports keep the file's name, and filters take both. */
#pragma once

#include "analysis/recording.h"

/* Gives the name that people know a module by. */
const char *module_run_name(const struct recording *recording, uint32_t module);

/* For a function that is called after such a module, as in redis-check-rdb+0x1234, this gives its other name, which the
 * caller frees. Otherwise it gives NULL. */
char *function_run_name(const struct recording *recording, const struct function *function);

/* From now on, the `name` of each such function is the other one. */
void recording_use_run_names(struct recording *recording);

/* Works the names out for the modules and processes that are loaded. */
void run_names_find(struct recording *recording);
