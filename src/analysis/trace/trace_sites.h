/* The places from which traced functions were called. */
#pragma once

#include "analysis/recording.h"
#include "base/vec.h"

struct call_site {
    uint32_t function;   /* that was called */
    uint32_t file, line; /* of the call; 0 if not known */
};

/* This is indexed by the stored ids of the sites, and element 0 is blank. */
typedef VEC(struct call_site) call_sites;

struct error *call_sites_read(const struct recording *recording, call_sites *out);

/* Gives the function whose entry is at this stored location, or 0 if there is no such location. */
uint32_t function_at_location(const struct recording *recording, int64_t location);
