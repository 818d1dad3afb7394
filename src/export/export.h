/* The formats that a recording can be written in. Exporters write to a stream, and leave write errors on it. */
#pragma once

#include "analysis/profile.h"

struct export_request {
    const struct recording *recording;
    const struct selection *selection; /* may be NULL */
    enum metric metric;
    bool without_source;                /* html: embed no source text */
    void (*note)(const char *sentence); /* is told what the user should know about the output; may be NULL */
    bool is_metric_chosen;              /* html: open on `metric` even if it has no data */
};

struct export_format {
    const char *name;       /* as given to --format */
    const char *extensions; /* separated by spaces, the usual one first */
    const char *media_type;
    bool is_binary;
    struct error *(*write)(const struct export_request *request, FILE *out);
};

/* Ends with an element whose name is NULL. */
extern const struct export_format export_formats[];

/* Their names, ending with NULL. */
extern const char *const export_format_choices[];

/* Any letter case. An unknown name is a usage error that lists the known ones. */
struct error *export_format_parse(const char *name, const struct export_format **out);

/* The format that a file's name implies, or NULL. */
const struct export_format *export_format_of_path(const char *path);

/* "folded, pprof, ...", for the caller to free. */
char *export_format_names(void);

/* For exporters: reads the requested profile, and passes its notes on. */
struct error *export_read_profile(const struct export_request *request, struct profile **out);

/* For exporters: gives by process the name of its counter of live bytes, which says if the figures are partial, or NULL
 * if they are unknown. The caller frees the array. */
const char **export_name_heap_counters(const struct filter *filter);

struct error *export_folded(const struct export_request *request, FILE *out);
struct error *export_pprof(const struct export_request *request, FILE *out);
struct error *export_speedscope(const struct export_request *request, FILE *out);
struct error *export_callgrind(const struct export_request *request, FILE *out);
struct error *export_chrome(const struct export_request *request, FILE *out);
struct error *export_firefox(const struct export_request *request, FILE *out);
struct error *export_heapsnapshot(const struct export_request *request, FILE *out); /* always of `retained` */
struct error *export_svg(const struct export_request *request, FILE *out);
struct error *export_html(const struct export_request *request, FILE *out);
