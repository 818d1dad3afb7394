#include "symbols/perf_map.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/intern.h"
#include "base/text.h"
#include "symbols/range_map.h"

enum {
    LONGEST_LINE = 4096,
    LARGEST_MAP = 1 << 30,
    RECENT_SHARE = 8,
    CLOCK_SLACK_MS = 20
};

struct perf_map {
    pid_t pid;
    pid_t inner_pid; /* in its own namespace */
    uid_t owner;
    int64_t started;
    int fd; /* kept once found, since the process's /tmp may go with it */
    off_t offset;
    struct buffer line;
    struct interner names;
    /* New entries gather in `recent`, so that a map that keeps growing is not sorted whole for each search. */
    struct range_map settled, recent;
};

/* The last number on the line of /proc/PID/status that begins with `label`. */
static long status_field(const char *status, const char *label, long otherwise)
{
    const char *line = strstr(status, label);
    const char *tab = line ? memrchr(line, '\t', 1 + strcspn(line + 1, "\n")) : NULL;
    return tab ? strtol(tab, NULL, 10) : otherwise;
}

/* The owner is read again each time while the process lives, because the process may change its user. */
static void read_identity(struct perf_map *map)
{
    CLEANUP(free) char *path = xformat("/proc/%d/status", map->pid);
    CLEANUP(buffer_deinit) struct buffer status = {0};
    error_free(file_read(path, 1 << 20, &status));
    map->inner_pid = (pid_t)status_field(buffer_text(&status), "\nNSpid:", map->inner_pid);
    map->owner = (uid_t)status_field(buffer_text(&status), "\nUid:", map->owner);
}

struct perf_map *perf_map_create(pid_t pid, int64_t started)
{
    struct perf_map *map = xmalloc(sizeof *map);
    *map = (struct perf_map){.pid = pid, .inner_pid = pid, .owner = geteuid(), .started = started, .fd = -1};
    read_identity(map);
    return map;
}

void perf_map_destroy(struct perf_map *map)
{
    if (!map)
        return;
    if (map->fd >= 0)
        close(map->fd);
    buffer_deinit(&map->line);
    interner_deinit(&map->names);
    range_map_deinit(&map->settled);
    range_map_deinit(&map->recent);
    free(map);
}

/* Anyone can write to /tmp, so a file there is not trusted for its name alone. File times come from a clock that lags
 * by up to a tick. */
static int open_if_trusted(const struct perf_map *map, const char *path)
{
    CLEANUP(close) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0 || !S_ISREG(status.st_mode))
        return -1;
    int64_t written = status.st_mtim.tv_sec * NS_PER_SECOND + status.st_mtim.tv_nsec;
    bool is_stale = written + CLOCK_SLACK_MS * NS_PER_MS < map->started;
    return is_stale || (status.st_uid != map->owner && status.st_uid != 0) ? -1 : TAKE_FD(fd);
}

static void open_map(struct perf_map *map)
{
    read_identity(map);
    CLEANUP(free) char *inner = xformat("/proc/%d/root/tmp/perf-%d.map", map->pid, map->inner_pid);
    CLEANUP(free) char *outer = xformat("/tmp/perf-%d.map", map->pid);
    map->fd = open_if_trusted(map, inner);
    if (map->fd < 0 && map->inner_pid == map->pid)
        map->fd = open_if_trusted(map, outer);
}

void perf_map_refresh(struct perf_map *map)
{
    if (map->fd < 0)
        open_map(map);
    struct stat status;
    if (map->fd < 0 || fstat(map->fd, &status) != 0)
        return;
    if (status.st_size < map->offset) { /* written afresh */
        map->offset = 0;
        buffer_clear(&map->line);
    }
    char chunk[16 << 10];
    for (ssize_t size; map->offset < LARGEST_MAP && (size = pread(map->fd, chunk, sizeof chunk, map->offset)) > 0;) {
        perf_map_feed(map, chunk, (size_t)size);
        map->offset += size;
    }
}

/* Reads a hexadecimal number, with or without 0x, and skips the blanks after it. */
static bool parse_hex(char **text, uint64_t *out)
{
    if (!isxdigit((unsigned char)**text))
        return false;
    errno = 0;
    *out = strtoull(*text, text, 16);
    size_t blanks = strspn(*text, " \t");
    *text += blanks;
    return !errno && blanks;
}

static void add_line(struct perf_map *map, char *line)
{
    uint64_t start, size;
    line = text_trim(line);
    if (parse_hex(&line, &start) && parse_hex(&line, &size) && *line)
        range_map_add(&map->recent, start, start + size, intern(&map->names, line));
}

void perf_map_feed(struct perf_map *map, const char *text, size_t size)
{
    while (size) {
        const char *newline = memchr(text, '\n', size);
        size_t length = newline ? (size_t)(newline - text) : size;
        buffer_append(&map->line, text, MIN(length, LONGEST_LINE - map->line.length));
        if (!newline)
            return;
        add_line(map, map->line.data);
        buffer_clear(&map->line);
        text += length + 1;
        size -= length + 1;
    }
}

const char *perf_map_find(struct perf_map *map, uint64_t address)
{
    if (map->recent.ranges.count > map->settled.ranges.count / RECENT_SHARE) {
        VEC_FOREACH (range, &map->recent.ranges)
            range_map_add(&map->settled, range->start, range->end, range->value);
        range_map_deinit(&map->recent);
    }
    const struct range *range = range_map_find(&map->recent, address);
    if (!range)
        range = range_map_find(&map->settled, address);
    return range ? interner_text(&map->names, range->value) : NULL;
}
