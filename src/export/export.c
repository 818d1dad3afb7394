#include "export/export.h"

#include <strings.h>

#include "base/buffer.h"
#include "base/files.h"
#include "base/text.h"

/* Name, extensions, media type, whether it is binary, and writer. */
#define FORMATS(X)                                                                                      \
    X("folded", ".folded .collapsed .txt", "text/plain; charset=utf-8", false, export_folded)           \
    X("pprof", ".pb.gz .pprof .pprof.gz .prof .pb", "application/octet-stream", true, export_pprof)     \
    X("speedscope", ".speedscope.json .speedscope .json", "application/json", false, export_speedscope) \
    X("callgrind", ".callgrind .callgrind.out", "text/plain; charset=utf-8", false, export_callgrind)   \
    X("chrome", ".trace.json .chrome.json .trace", "application/json", false, export_chrome)            \
    X("firefox", ".firefox.json .firefox", "application/json", false, export_firefox)                   \
    X("heapsnapshot", ".heapsnapshot", "application/json", false, export_heapsnapshot)                  \
    X("svg", ".svg", "image/svg+xml", false, export_svg)                                                \
    X("html", ".html .htm", "text/html; charset=utf-8", false, export_html)

#define AS_ENTRY(...) {__VA_ARGS__},
#define AS_NAME(name, ...) name,

const struct export_format export_formats[] = {FORMATS(AS_ENTRY){0}};
const char *const export_format_choices[] = {FORMATS(AS_NAME) NULL};

char *export_format_names(void)
{
    struct buffer names = {0};
    for (const struct export_format *format = export_formats; format->name; format++)
        buffer_printf(&names, "%s%s", names.length ? ", " : "", format->name);
    return buffer_take(&names);
}

struct error *export_format_parse(const char *name, const struct export_format **out)
{
    for (const struct export_format *format = export_formats; format->name; format++) {
        if (strcasecmp(name, format->name) == 0) {
            *out = format;
            return NULL;
        }
    }
    CLEANUP(free) char *names = export_format_names();
    return error_hint(error_new(STATUS_USAGE, "there is no format '%s'", name), "Choose one of: %s.", names);
}

/* The length of the longest of `extensions` that `name` ends with, or 0. */
static size_t longest_extension(const char *name, const char *extensions)
{
    size_t name_length = strlen(name), longest = 0;
    for (const char *extension = extensions; *extension; extension += strspn(extension, " ")) {
        size_t length = strcspn(extension, " ");
        if (length <= name_length && strncasecmp(name + name_length - length, extension, length) == 0)
            longest = MAX(longest, length);
        extension += length;
    }
    return longest;
}

const struct export_format *export_format_of_path(const char *path)
{
    /* Callgrind's tools look for callgrind.out.PID. */
    const char *name = text_starts_with(path_basename(path), "callgrind.out") ? ".callgrind" : path;
    const struct export_format *best = NULL;
    size_t best_length = 0;
    for (const struct export_format *format = export_formats; format->name; format++) {
        size_t length = longest_extension(name, format->extensions);
        if (length > best_length) {
            best = format;
            best_length = length;
        }
    }
    return best;
}

struct error *export_read_profile(const struct export_request *request, struct profile **out)
{
    TRY(profile_read(request->recording, request->selection, request->metric, out));
    for (size_t i = 0; request->note && i < (*out)->note_count; i++)
        request->note((*out)->notes[i]);
    if (request->note && !(*out)->entry_count && !(*out)->note_count && !standing_is_flawed(&(*out)->standing)) {
        CLEANUP(free)
        char *note = xformat("no stack has any %s; -m chooses another metric", metric_info(request->metric)->name);
        request->note(note);
    }
    return NULL;
}

static void name_heap_counter(uint32_t process, const struct standing *standing, void *names)
{
    if (standing->kind != STANDING_UNKNOWN)
        ((const char **)names)[process] = standing->kind == STANDING_PARTIAL ? "live heap (partial)" : "live heap";
}

const char **export_name_heap_counters(const struct filter *filter)
{
    const char **names = xcalloc(filter->recording->process_count, sizeof *names);
    standing_of_each_process(filter, METRIC_LIVE, name_heap_counter, (void *)names);
    return names;
}
