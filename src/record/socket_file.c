#include "record/socket_file.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/files.h"
#include "record/local_socket.h"
#include "region/settings.h"

#define LOCK_SUFFIX ".lock"
#define LOCK_PATTERN ".sonde-????????????????" LOCK_SUFFIX

enum {
    MOST_ENTRIES = 1000 /* A crowded folder is not read to its end, since that would slow every run. */
};

DEFINE_CLEANUP(closedir, DIR *)

static void remove_files(const char *path)
{
    CLEANUP(free) char *lock_path = xformat("%s" LOCK_SUFFIX, path);
    unlink(path);
    unlink(lock_path);
}

void socket_file_open(struct socket_file *file, const char *name)
{
    CLEANUP(free) char *path = xformat(REGION_SOCKET_PATH_PREFIX "%s", name);
    CLEANUP(free) char *lock_path = xformat("%s" LOCK_SUFFIX, path);
    CLEANUP(close) int lock = open(lock_path, O_RDONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR);
    *file = (struct socket_file){0};
    if (lock < 0)
        return;
    flock(lock, LOCK_EX);
    int fd = local_socket_listen(path);
    if (fd < 0) {
        unlink(lock_path);
        return;
    }
    chmod(path, DEFFILEMODE);
    *file = (struct socket_file){TAKE(path), fd, TAKE_FD(lock)};
}

static void remove_if_abandoned(const char *folder, const char *lock_name)
{
    CLEANUP(free) char *path = xformat("%s/%s", folder, lock_name);
    struct stat status;
    if (lstat(path, &status) != 0 || !S_ISREG(status.st_mode) || status.st_uid != geteuid())
        return;
    CLEANUP(close) int lock = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    path[strlen(path) - strlen(LOCK_SUFFIX)] = '\0';
    if (lock >= 0 && flock(lock, LOCK_EX | LOCK_NB) == 0)
        remove_files(path);
}

void socket_file_close(struct socket_file *file)
{
    if (!file->path)
        return;
    remove_files(file->path);
    close(file->fd);
    close(file->lock);
    CLEANUP(free) char *folder = path_dirname(file->path);
    free(TAKE(file->path));
    CLEANUP(closedir) DIR *entries = opendir(folder);
    const struct dirent *entry;
    for (int count = 0; entries && count < MOST_ENTRIES && (entry = readdir(entries)); count++)
        if (fnmatch(LOCK_PATTERN, entry->d_name, 0) == 0)
            remove_if_abandoned(folder, entry->d_name);
}
