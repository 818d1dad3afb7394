#include "record/memory/ledger_cgroup.h"

#include <ctype.h>

#include "base/files.h"
#include "base/text.h"
#include "record/memory/ledger_smaps.h"

/* Version 1 writes "no limit" as the largest number of whole pages. */
#define LEAST_UNLIMITED (INT64_C(1) << 62)

enum {
    MAX_FILE_SIZE = 16 << 20
};

static bool lists_memory(const char *list)
{
    CLEANUP(free) char *padded = xformat(",%s,", list);
    return strstr(padded, ",memory,");
}

/* Lines are "ID:CONTROLLERS:PATH". On a host with both versions, memory belongs to version 1 if that lists it. */
static const char *find_path(char *membership, bool *is_v2)
{
    const char *unified = NULL;
    for (char *line; (line = strsep(&membership, "\n"));) {
        strsep(&line, ":");
        const char *controllers = strsep(&line, ":");
        if (line && lists_memory(controllers)) {
            *is_v2 = false;
            return line;
        }
        if (line && !*controllers)
            unified = line;
    }
    *is_v2 = true;
    return unified;
}

/* mountinfo writes blanks and backslashes as three octal digits. */
static char *unescape(char *text)
{
    char *out = text;
    for (const char *in = text; *in; in++) {
        if (*in == '\\' && strspn(in + 1, "01234567") >= 3) {
            *out++ = (char)((in[1] - '0') << 6 | (in[2] - '0') << 3 | (in[3] - '0'));
            in += 3;
        } else {
            *out++ = *in;
        }
    }
    *out = '\0';
    return text;
}

/* A line is "ID PARENT DEVICE ROOT MOUNT_POINT ... - TYPE SOURCE OPTIONS". */
static bool locate_in_mount(char *line, const char *path, struct cgroup *cgroup)
{
    char *tail = strstr(line, " - ");
    if (!tail || !text_starts_with(tail, cgroup->is_v2 ? " - cgroup2 " : " - cgroup ") ||
        (!cgroup->is_v2 && !lists_memory(strrchr(tail, ' ') + 1)))
        return false;
    for (int i = 0; i < 3; i++)
        strsep(&line, " ");
    char *root = strsep(&line, " "), *mount_point = strsep(&line, " ");
    if (!mount_point)
        return false;
    size_t length = text_equal(unescape(root), "/") ? 0 : strlen(root);
    if (strncmp(path, root, length) != 0 || (path[length] && path[length] != '/') || text_starts_with(path, "/.."))
        return false;
    cgroup->mount_length = strlen(unescape(mount_point));
    cgroup->directory = xformat("%s%s", mount_point, text_equal(path + length, "/") ? "" : path + length);
    return true;
}

struct error *cgroup_locate(const char *membership, const char *mountinfo, struct cgroup *out)
{
    *out = (struct cgroup){0};
    CLEANUP(free) char *groups = xstrdup(membership);
    CLEANUP(free) char *mounts = xstrdup(mountinfo);
    const char *path = find_path(groups, &out->is_v2);
    if (!path)
        return error_new(STATUS_FAILED, "the process is in no memory cgroup");
    for (char *rest = mounts, *line; (line = strsep(&rest, "\n"));)
        if (locate_in_mount(line, path, out))
            return NULL;
    return error_new(STATUS_FAILED, "the cgroup %s is not mounted here", path);
}

struct error *cgroup_of_process(pid_t pid, struct cgroup *out)
{
    CLEANUP(buffer_deinit) struct buffer membership = {0};
    CLEANUP(buffer_deinit) struct buffer mountinfo = {0};
    CLEANUP(free) char *path = xformat("/proc/%d/cgroup", pid);
    *out = (struct cgroup){0};
    TRY(file_read(path, MAX_FILE_SIZE, &membership));
    TRY(file_read("/proc/self/mountinfo", MAX_FILE_SIZE, &mountinfo));
    return cgroup_locate(buffer_text(&membership), buffer_text(&mountinfo), out);
}

void cgroup_deinit(struct cgroup *cgroup)
{
    free(TAKE(cgroup->directory));
}

/* ---- Reading ---- */

static struct error *read_file(const char *directory, const char *name, struct buffer *out)
{
    CLEANUP(free) char *path = xformat("%s/memory.%s", directory, name);
    return file_read(path, MAX_FILE_SIZE, out);
}

/* Returns UNKNOWN if the file is missing, or says that there is no limit. */
static int64_t read_number(const char *directory, const char *name)
{
    CLEANUP(buffer_deinit) struct buffer text = {0};
    CLEANUP(error_free) struct error *error = read_file(directory, name, &text);
    if (error || !isdigit((unsigned char)*buffer_text(&text)))
        return UNKNOWN;
    int64_t value = strtoll(text.data, NULL, 10);
    return value < LEAST_UNLIMITED ? value : UNKNOWN;
}

static void add_numbers(const struct cgroup *cgroup, const char *const *names, struct ledger_source *source)
{
    for (; *names; names++) {
        int64_t value = read_number(cgroup->directory, *names);
        if (value != UNKNOWN)
            ledger_source_add(source, *names, value);
    }
}

static void add_table(const struct cgroup *cgroup, const char *name, struct ledger_source *source)
{
    CLEANUP(buffer_deinit) struct buffer text = {0};
    CLEANUP(error_free) struct error *error = read_file(cgroup->directory, name, &text);
    CLEANUP(free) char *prefix = xformat("%s.", name);
    if (!error)
        ledger_source_parse(source, prefix, buffer_text(&text));
}

/* The limits of ancestors apply too. */
static int64_t lowest_v2_limit(const struct cgroup *cgroup)
{
    CLEANUP(free) char *directory = xstrdup(cgroup->directory);
    int64_t lowest = UNKNOWN;
    for (;;) {
        int64_t limit = read_number(directory, "max");
        if (limit != UNKNOWN && (lowest == UNKNOWN || limit < lowest))
            lowest = limit;
        char *slash = strrchr(directory + cgroup->mount_length, '/');
        if (!slash)
            return lowest;
        *slash = '\0';
    }
}

/* These two return the inactive file pages. */
static int64_t read_v2(const struct cgroup *cgroup, struct ledger_source *source, struct ledger_point *point)
{
    static const char *const numbers[] = {"max", "high", "peak", "swap.current", "swap.max", NULL};
    add_numbers(cgroup, numbers, source);
    add_table(cgroup, "events", source);
    add_table(cgroup, "stat", source);
    point->cgroup_limit = lowest_v2_limit(cgroup);
    point->cgroup_oom_kills = ledger_source_get(source, "events.oom_kill");
    return ledger_source_get(source, "stat.inactive_file");
}

static int64_t read_v1(const struct cgroup *cgroup, struct ledger_source *source, struct ledger_point *point)
{
    static const char *const numbers[] = {"limit_in_bytes",       "max_usage_in_bytes",   "failcnt",
                                          "memsw.usage_in_bytes", "memsw.limit_in_bytes", NULL};
    add_numbers(cgroup, numbers, source);
    add_table(cgroup, "oom_control", source);
    add_table(cgroup, "stat", source);
    int64_t limit = ledger_source_get(source, "stat.hierarchical_memory_limit");
    if (limit == UNKNOWN)
        limit = ledger_source_get(source, "limit_in_bytes");
    point->cgroup_limit = limit < LEAST_UNLIMITED ? limit : UNKNOWN;
    point->cgroup_oom_kills = ledger_source_get(source, "oom_control.oom_kill");
    return ledger_source_get(source, "stat.total_inactive_file");
}

static const char *usage_file(const struct cgroup *cgroup)
{
    return cgroup->is_v2 ? "current" : "usage_in_bytes";
}

int64_t cgroup_usage(const struct cgroup *cgroup)
{
    return read_number(cgroup->directory, usage_file(cgroup));
}

void cgroup_read(const struct cgroup *cgroup, struct ledger_reading *reading)
{
    struct ledger_source *source = &reading->sources[LEDGER_CGROUP];
    struct ledger_point *point = &reading->point;
    source->name = xstrdup(cgroup->directory);
    point->cgroup_usage = cgroup_usage(cgroup);
    if (point->cgroup_usage == UNKNOWN) {
        source->reason = xformat("%s has no readable memory.%s", cgroup->directory, usage_file(cgroup));
        return;
    }
    ledger_source_add(source, usage_file(cgroup), point->cgroup_usage);
    int64_t inactive = cgroup->is_v2 ? read_v2(cgroup, source, point) : read_v1(cgroup, source, point);
    if (inactive != UNKNOWN)
        point->cgroup_working_set = MAX(point->cgroup_usage - inactive, 0);
}
