/* Where this copy of Sonde is. Everything is found from the executable, so the tree can be moved. */
#pragma once

#include "base/error.h"

#define RUNTIME_SONAME "libsonde.so.1"

struct runtime_location {
    char *library; /* the absolute path of libsonde */
    /*
     * NULL if `library` can stand in LD_PRELOAD, which splits at spaces. Otherwise a folder that holds nothing but a
     * link to it: add that to LD_LIBRARY_PATH, and preload RUNTIME_SONAME.
     */
    char *search_directory;
};

/* The absolute path of the running executable, for the caller to free. */
struct error *installation_executable(char **out);

/* Fails if the runtime is missing, or cannot work on this system. */
struct error *runtime_location_init(struct runtime_location *location);
void runtime_location_deinit(struct runtime_location *location);
DEFINE_DEINIT(runtime_location_deinit, struct runtime_location)
