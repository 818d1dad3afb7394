#include "runtime/os/proc.h"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include "runtime/os/descriptors.h"
#include "runtime/os/text.h"
#include "unwind/maps.h"

enum {
    END = -1
};

bool proc_maps_open(struct proc_maps *maps)
{
    /* Unlike /proc/self, this still works after the main thread has ended. */
    *maps =
        (struct proc_maps){.fd = (int)sys_descriptor(openat, AT_FDCWD, "/proc/thread-self/maps", O_RDONLY | O_CLOEXEC)};
    return maps->fd >= 0;
}

void proc_maps_close(struct proc_maps *maps)
{
    sys(close, maps->fd);
}

static int next_char(struct proc_maps *maps)
{
    if (maps->position == maps->length) {
        long length = sys(read, maps->fd, maps->buffer, sizeof maps->buffer);
        if (length <= 0)
            return END;
        maps->position = 0;
        maps->length = (unsigned)length;
    }
    return (unsigned char)maps->buffer[maps->position++];
}

/* Copies as much of the next line as fits. Returns the character that it stopped at, which is consumed: the newline,
 * END, or the first that did not fit. */
static int copy_line(struct proc_maps *maps, char *text, size_t size)
{
    size_t length = 0;
    int c;
    while ((c = next_char(maps)) != '\n' && c != END && length + 1 < size)
        text[length++] = (char)c;
    text[length] = '\0';
    return c;
}

/* A whole line could be too much for the stack, so only its start is parsed, and the rest goes straight to `path`. */
bool proc_maps_next(struct proc_maps *maps, struct proc_mapping *mapping, char *path, size_t path_size)
{
    char start[MAPS_LONGEST_PREFIX + 2];
    struct maps_entry entry;
    int c = copy_line(maps, start, sizeof start);
    if (!maps_parse_line(start, &entry))
        return false;
    *mapping = (struct proc_mapping){entry.start, entry.end, entry.readable, entry.writable, entry.shared};
    if (path) {
        struct text text = text_in(path, path_size);
        text_add(&text, entry.path);
        for (; c != '\n' && c != END; c = next_char(maps))
            text_add_part(&text, &(char){(char)c}, 1);
    }
    while (c != '\n' && c != END)
        c = next_char(maps);
    return c != END;
}

struct mapping_search {
    uintptr_t address;
    struct proc_mapping *mapping;
    char *path;
    size_t path_size;
    bool is_reached;
};

static void search_maps(void *argument)
{
    struct mapping_search *search = argument;
    struct proc_maps maps;
    if (!proc_maps_open(&maps))
        return;
    while (!search->is_reached && proc_maps_next(&maps, search->mapping, search->path, search->path_size))
        search->is_reached = search->address < search->mapping->end;
    proc_maps_close(&maps);
}

bool proc_find_mapping(uintptr_t address, struct proc_mapping *mapping, char *path, size_t path_size)
{
    struct mapping_search search = {address, mapping, path, path_size, false};
    descriptors_run(search_maps, &search);
    return search.is_reached && address >= mapping->start;
}

bool proc_visit_threads(void (*visit)(void *context, int tid), void *context)
{
    _Alignas(struct dirent64) char buffer[4096] = {0};
    struct text own = text_in(buffer, sizeof buffer);
    text_add(&own, "/proc/self/task/");
    text_add_number(&own, (uint64_t)sys(gettid));
    if (sys(faccessat, AT_FDCWD, buffer, F_OK) < 0)
        return false;
    long fd = sys_descriptor(openat, AT_FDCWD, "/proc/self/task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return false;
    for (long length; (length = sys(getdents64, fd, buffer, sizeof buffer)) > 0;) {
        for (long at = 0; at < length; at += ((const struct dirent64 *)(buffer + at))->d_reclen) {
            int tid = 0;
            for (const char *digit = ((const struct dirent64 *)(buffer + at))->d_name; *digit >= '0'; digit++)
                tid = tid * 10 + *digit - '0';
            if (tid)
                visit(context, tid);
        }
    }
    sys(close, fd);
    return true;
}
