/* Writing what a running process has counted so far to a file: for sonde_dump(), and for `sonde ctl`. */
#pragma once

#include "record/attach/snapshot.h"

struct dump_request {
    const char *path; /* NULL or "-" is stdout */
    /* One of export's, or "sonde" for a recording. If NULL: by the path's extension, and folded without one. */
    const char *format;
    const char *metric; /* NULL for the default */
    bool overwrite;
    bool to_stdout; /* stdout is the file that `path` names, which then serves only to choose the format */
    bool quiet;     /* print no notes or warnings */
};

/* The file appears whole or not at all. A metric that was not recorded is an error whose errno is ENODATA. */
struct error *dump_profile(const struct runtime_link *link, const struct dump_request *request);

struct leaks_request {
    const char *path; /* NULL or "-" is stdout */
    bool as_json;
    bool overwrite;
    bool only_if_lost; /* write nothing after a scan that found nothing */
};

/* Writes the process's latest scan or listing, which must be over. Gives the number of blocks that are lost, or that
 * were listed. It takes over stdout for good. A scan that failed is an error. */
struct error *dump_leaks(const struct runtime_link *link, const struct leaks_request *request, int64_t *count);

/* An error if writing `path` would replace the recording that the snapshot lies in. */
struct error *dump_check_path(const struct snapshot *snapshot, const char *path);
