#include "record/patch/module_file.h"

#include "base/alloc.h"
#include "base/hash.h"

bool module_file_identify(int fd, uint64_t *identity)
{
    struct stat status;
    if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode))
        return false;
    uint64_t parts[] = {status.st_dev, status.st_ino, (uint64_t)status.st_size, (uint64_t)status.st_ctim.tv_sec,
                        (uint64_t)status.st_ctim.tv_nsec};
    *identity = hash_bytes(parts, sizeof parts);
    return true;
}

struct elf_file *module_file_open(int fd)
{
    CLEANUP(free) char *link = xformat("/proc/self/fd/%d", fd);
    struct elf_file *file = elf_file_open(link);
    char *path = file ? realpath(link, NULL) : NULL;
    if (path) {
        free(file->path);
        file->path = path;
    }
    return file;
}
