/* A client of Pyroscope's /ingest: one request for one profile. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "base/error.h"

/* Pyroscope's default limits on a profile. The size is that of its burst, which is below the one of a profile. */
enum {
    PYROSCOPE_MAX_SAMPLES = 16000,
    PYROSCOPE_MAX_BYTES = 2000000,
};

/* All but `url` may be NULL. */
struct pyroscope_settings {
    const char *url;
    const char *service; /* by default, the program's name */
    const char *labels;  /* KEY=VALUE, separated by commas; of a repeated key, the last counts */
    const char *tenant;
    const char *user, *password;
    const char *token;
};

enum push_result {
    PUSH_ACCEPTED,
    PUSH_REFUSED, /* and would be again */
    PUSH_FAILED,  /* but may work later */
    PUSH_RESULTS,
    /* Pyroscope gives one answer both to a profile that it cannot use and while its storage is down. This is not
     * counted by itself: the pusher decides which of the two it was. */
    PUSH_UNCLEAR,
};

/* "accepted", "refused" or "failed". */
const char *push_result_name(enum push_result result);

struct pyroscope;

/* Checks and copies the settings, and loads libcurl. It starts no thread, and sends nothing. */
struct error *pyroscope_create(const struct pyroscope_settings *settings, struct pyroscope **out);
void pyroscope_destroy(struct pyroscope *client);
DEFINE_CLEANUP(pyroscope_destroy, struct pyroscope *)

const char *pyroscope_url(const struct pyroscope *client);

struct pyroscope_upload {
    const char *program; /* names the service, unless the settings do */
    int64_t from, until; /* nanoseconds since the Unix epoch */
    const char *data;
    size_t size;
    const atomic_int_least64_t *deadline; /* by CLOCK_MONOTONIC; another thread may bring it forward */
};

/* The error, which says why, is NULL exactly when the result is PUSH_ACCEPTED. */
struct error *pyroscope_send(struct pyroscope *client, const struct pyroscope_upload *upload, enum push_result *result);
