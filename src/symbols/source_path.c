#include "symbols/source_path.h"

#include "base/alloc.h"
#include "base/text.h"

/* The path is rewritten in place, which is safe because the result is never longer than the part that has been read. */
static void normalize(char *path)
{
    char *first = path + (*path == '/');
    char *floor = first; /* ".." removes nothing before this */
    char *out = first;
    for (const char *in = first; *in; in += *in == '/') {
        size_t length = strcspn(in, "/");
        bool is_parent = length == 2 && text_starts_with(in, "..");
        if (is_parent && out > floor) {
            char *slash = memrchr(first, '/', (size_t)(out - first));
            out = slash ? slash : first;
        } else if (length > (*in == '.') && !(is_parent && first > path)) {
            if (out > first)
                *out++ = '/';
            out = (char *)memmove(out, in, length) + length;
            floor = is_parent ? out : floor;
        }
        in += length;
    }
    *out = '\0';
}

char *path_resolve(const char *directory, const char *path)
{
    char *joined = directory && *directory && *path != '/' ? xformat("%s/%s", directory, path) : xstrdup(path);
    normalize(joined);
    return joined;
}
