/*
 * Libraries that are loaded only when a command needs them, which keeps `sonde run` quick to start.
 *
 *     #define CURL_FUNCTIONS(X) X(curl_easy_init) X(curl_easy_perform)
 *     static struct { CURL_FUNCTIONS(DYNAMIC_POINTER) } curl;
 *
 *     TRY(DYNAMIC_LOAD(&curl, CURL_FUNCTIONS, "libcurl.so.4", "libcurl4"));
 *     CURL *handle = curl.curl_easy_init();
 */
#pragma once

#include "base/error.h"

/* A member with the name and type of a function or variable that the library's header declares. */
#define DYNAMIC_POINTER(name) __typeof__(name) *name;
#define DYNAMIC_NAME(name) #name,

/* Fills `table`, a struct of nothing but `list(DYNAMIC_POINTER)`. The error names the Debian `package` to install. */
#define DYNAMIC_LOAD(table, list, soname, package) \
    dynamic_load(soname, package, (const char *const[]){list(DYNAMIC_NAME) NULL}, table)

/* The library stays loaded for the life of the process. */
struct error *dynamic_load(const char *soname, const char *package, const char *const *names, void *table);
