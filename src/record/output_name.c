#include "record/output_name.h"

#include <sys/stat.h>
#include <time.h>

#include "base/buffer.h"
#include "base/files.h"

enum {
    MAX_NAME = 200,
    MAX_NUMBER = 1000
};

char *output_expand(const char *pattern, const struct record_subject *subject, time_t now)
{
    struct buffer path = {0};
    for (const char *at = pattern; *at; at++) {
        struct tm local;
        char stamp[sizeof "YYYYMMDD-HHMMSS"] = "";
        switch (*at == '%' ? at[1] : 0) {
        case 'p':
            buffer_printf(&path, "%d", (int)subject->pid);
            break;
        case 'n':
            buffer_printf(&path, "%.*s", MAX_NAME, path_basename(subject->name));
            break;
        case 't':
            strftime(stamp, sizeof stamp, "%Y%m%d-%H%M%S", localtime_r(&now, &local));
            buffer_puts(&path, stamp);
            break;
        case '%':
            buffer_putc(&path, '%');
            break;
        default:
            buffer_putc(&path, *at);
            continue;
        }
        at++;
    }
    return buffer_take(&path);
}

struct error *output_open(const struct record_settings *settings, const struct record_subject *subject, char **path,
                          struct store_writer **store)
{
    time_t now = time(NULL);
    bool counts_events = settings->runtime.heap_interval == REGION_HEAP_EXACT || settings->runtime.trace.mode;
    enum store_scale scale = counts_events ? STORE_MANY_ROWS : STORE_FEW_ROWS;
    if (settings->output) {
        *path = output_expand(settings->output, subject, now);
        return store_writer_create(*path, settings->disposition, scale, store);
    }
    CLEANUP(free) char *stem = output_expand("%n.%t", subject, now);
    for (int number = 1;; number++) {
        *path = number == 1 ? xformat("%s.sonde", stem) : xformat("%s-%d.sonde", stem, number);
        struct error *error = store_writer_create(*path, STORE_CREATE, scale, store);
        struct stat taken;
        if (!error)
            return NULL;
        if (number == MAX_NUMBER || lstat(*path, &taken) != 0)
            return error_hint(error, "Choose another place with -o FILE.");
        error_free(error);
        free(*path);
    }
}
