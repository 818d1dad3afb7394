/* Gives ids to the recording's modules and locations, and has the symbolizer name them. A location is an address in a
 * module. It gets its id when it is first seen, and its function, file and line at the next checkpoint. */
#pragma once

#include "record/collector.h"

struct names;
struct perf_map;
struct symbols_location;

/* With `resume`, what the recording already holds is known and not written again. */
struct names *names_create(struct store_writer *store, const struct record_settings *settings, bool resume);
void names_destroy(struct names *names); /* accepts NULL */

/* `loaded_by` is a Unix time in nanoseconds. */
struct record_module *names_module(struct names *names, pid_t pid, const struct module_load *load, int64_t loaded_by);
uint32_t names_location(struct names *names, struct record_module *module, uint64_t address);
/* For the address at which a function starts: a location that has no frame but that function. */
uint32_t names_function_location(struct names *names, struct record_module *module, uint64_t address);
uint32_t names_marker(struct names *names, const char *name);
uint32_t names_marker_at(struct names *names, const char *name, const char *file, uint32_t line);

const char *record_module_path(const struct record_module *module);

/* Whether the address lies in a C++ operator new. That is part of the allocator, so heap stacks leave it out. */
bool module_is_operator_new(struct record_module *module, uint64_t address);

/* Makes a module for an image's code that lies in no file. It has run-time addresses, and
 * names_resolve_jit() names them. */
struct record_module *names_jit_module(struct names *names);
/* Names what the map now covers. With `last`, the rest stays unnamed and the module's tables are released. */
void names_resolve_jit(struct names *names, struct record_module *module, struct perf_map *map, bool last);

/* Names the locations that are new since the last call. */
void names_resolve(struct names *names);
void names_show_progress(struct names *names, void (*show)(const char *label, uint64_t done, uint64_t total));

/* Stores the frames of a location that has none. */
void names_write_frames(struct names *names, uint32_t location, uint32_t module, const struct symbols_location *found);
struct symbolizer *names_symbolizer(struct names *names);
