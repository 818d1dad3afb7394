/* Writes modules and the locations in them, and reads back those of earlier runs. The caller numbers both from 1,
 * without gaps. store/frames.h writes what the locations mean. */
#pragma once

#include "store/writer.h"

struct store_module {
    uint32_t id;
    const char *path;
    const char *build_id; /* in lower-case hex; NULL if it has none */
    const char *symbols;  /* the word for how well it is named; NULL until a stack has touched it */
    bool is_executable;
    uint64_t bias, size;
};

struct store_location {
    uint32_t id;
    uint32_t module; /* 0 for a marker, which has no address */
    uint64_t address;
    uint32_t into_function; /* if it has no name, how far it lies past its function's start */
};

void store_add_module(struct store_writer *writer, const struct store_module *module);
/* `hint` says how to get better names, and may be NULL. */
void store_module_status(struct store_writer *writer, uint32_t id, const char *symbols, const char *hint);
/* Saves the list that symbols_function_names() gives. A list that is NULL changes nothing. */
void store_module_functions(struct store_writer *writer, uint32_t id, const void *list, size_t size);

/* The locations must follow the last stored one in the order of their ids. */
void store_add_locations(struct store_writer *writer, const struct store_location *locations, size_t count);

/* These call back for each stored module and each stored location, in the order of their ids. */
void store_each_module(struct store_writer *writer, void (*take)(void *context, const struct store_module *module),
                       void *context);
void store_each_location(struct store_writer *writer,
                         void (*take)(void *context, const struct store_location *location), void *context);

/* ---- For naming the locations of a finished recording again ---- */

/* Fails unless `path` is a readable recording that no recorder has open. */
struct error *store_check_finished(const char *path);
bool store_location_has_source(struct store_writer *writer, uint32_t location);
void store_drop_frames(struct store_writer *writer, uint32_t location);
