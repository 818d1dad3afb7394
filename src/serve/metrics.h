/* The state of the running processes, and Sonde's own, in Prometheus's text format. */
#pragma once

#include "analysis/recording.h"
#include "serve/push.h"

/* A figure that is not known is left out, never given as 0. `pusher` may be NULL. */
struct error *metrics_write(const struct recording *recording, const struct pusher *pusher, FILE *out);
