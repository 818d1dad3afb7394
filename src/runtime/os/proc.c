#include "runtime/os/proc.h"

#include <fcntl.h>

#include "runtime/os/descriptors.h"

enum {
    END = -1
};

bool proc_maps_open(struct proc_maps *maps)
{
    /* Unlike /proc/self, this still works after the main thread has ended. */
    *maps = (struct proc_maps){.fd = (int)sys(openat, AT_FDCWD, "/proc/thread-self/maps", O_RDONLY | O_CLOEXEC)};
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

/* Also consumes the character after the number. */
static uintptr_t next_hex(struct proc_maps *maps)
{
    uintptr_t value = 0;
    for (;;) {
        int c = next_char(maps);
        if (c >= '0' && c <= '9')
            value = value << 4 | (unsigned)(c - '0');
        else if (c >= 'a' && c <= 'f')
            value = value << 4 | (unsigned)(c - 'a' + 10);
        else
            return value;
    }
}

/* A line is "START-END rwxp OFFSET MAJOR:MINOR INODE    PATH". */
bool proc_maps_next(struct proc_maps *maps, struct proc_mapping *mapping, char *path, size_t path_size)
{
    mapping->start = next_hex(maps);
    mapping->end = next_hex(maps);
    mapping->readable = next_char(maps) == 'r';
    mapping->writable = next_char(maps) == 'w';
    next_char(maps);
    mapping->shared = next_char(maps) == 's';

    unsigned spaces = 0;
    size_t length = 0;
    int c;
    while ((c = next_char(maps)) != '\n' && c != END) {
        if (length == 0 && c == ' ')
            spaces++;
        else if (spaces >= 4 && path && length + 1 < path_size)
            path[length++] = (char)c;
    }
    if (path)
        path[length] = '\0';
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
