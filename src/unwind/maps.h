/* Parses the lines of /proc/PID/maps, which are also the headings of /proc/PID/smaps.
 *
 * Both the runtime and the tool read these files, so the parser is here, where both can use it. It is safe in a signal
 * handler. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    MAPS_LONGEST_PREFIX = 96 /* the kernel never writes more characters than this before the path */
};

struct maps_entry {
    uint64_t start, end;
    uint64_t offset; /* in the file */
    uint64_t inode;  /* of the file; for a SysV segment, its id */
    bool readable, writable, executable, shared;
    const char *path; /* the rest of the line: a path, a name such as "[heap]", or nothing */
};

/* `line` is "START-END rwxp OFFSET MAJOR:MINOR INODE PATH", ended by NUL and without its newline. Returns false, and
 * leaves `entry` alone, if it has another form. */
bool maps_parse_line(const char *line, struct maps_entry *entry);

/* Parses the next such line of a whole file, and skips any other. It moves `*text` past the line and replaces each
 * newline on the way with NUL. Returns false at the end, or if `*text` is NULL. */
bool maps_next(char **text, struct maps_entry *entry);
