/* Names the addresses of a finished recording again, from debug information that was not at hand when it was made. */
#pragma once

#include "base/error.h"
#include "base/vec.h"
#include "symbols/symbols.h"

/* A module that lacked full symbols. */
struct resymbolized_module {
    uint32_t id;
    char *path;
    char *build_id;    /* hex; NULL if it has none, and then it is left alone */
    char *before;      /* the status word that was stored, or NULL */
    const char *after; /* NULL unless it got better */
    int64_t addresses;
    int64_t renamed;
};

typedef VEC(struct resymbolized_module) resymbolized_vec;

void resymbolized_deinit(resymbolized_vec *modules);
DEFINE_DEINIT(resymbolized_deinit, resymbolized_vec)

/* One transaction. No name is ever replaced by a poorer one. */
struct error *resymbolize(const char *path, const struct symbols_options *options, resymbolized_vec *out);
