#include "runtime/api/descriptor_path.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "runtime/os/sys.h"
#include "runtime/os/text.h"

enum {
    MOST_LINKS = 40, /* as in the kernel */
    MOST_DIGITS = 9,
};

/* Returns -1 unless the name consists of digits. */
static int parse_number(const char *name)
{
    int number = 0, count = 0;
    for (; count < MOST_DIGITS && name[count] >= '0' && name[count] <= '9'; count++)
        number = 10 * number + (name[count] - '0');
    return count && !name[count] ? number : -1;
}

static bool is_same_file(const char *path, const char *other_path)
{
    struct stat file = {0}, other = {0};
    return sys(newfstatat, AT_FDCWD, path, &file, 0) == 0 && sys(newfstatat, AT_FDCWD, other_path, &other, 0) == 0 &&
           file.st_dev == other.st_dev && file.st_ino == other.st_ino;
}

static bool lists_descriptors(const char *folder, int pid)
{
    char by_pid[sizeof "/proc/4294967295/fd"];
    struct text text = text_in(by_pid, sizeof by_pid);
    text_add(&text, "/proc/");
    text_add_number(&text, (unsigned)pid);
    text_add(&text, "/fd");
    return is_same_file(folder, "/proc/self/fd") || is_same_file(folder, "/proc/thread-self/fd") ||
           is_same_file(folder, by_pid);
}

int descriptor_of_path(const char *path, int pid, struct descriptor_search *search)
{
    struct text current = text_in(search->path, sizeof search->path);
    text_add(&current, path);
    for (int links = 0; links < MOST_LINKS && text_is_whole(&current); links++) {
        const char *slash = strrchr(search->path, '/');
        size_t folder_length = slash ? (size_t)(slash + 1 - search->path) : 0;
        int number = parse_number(search->path + folder_length);
        struct text folder = text_in(search->target, sizeof search->target);
        text_add_part(&folder, search->path, folder_length);
        if (number >= 0 && lists_descriptors(search->target, pid))
            return number;

        long length = sys(readlinkat, AT_FDCWD, search->path, search->target, sizeof search->target);
        if (length <= 0)
            break;
        current.length = search->target[0] == '/' ? 0 : folder_length;
        text_add_part(&current, search->target, (size_t)length);
    }
    return -1;
}
