#include "base/files.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"

struct error *file_read(const char *path, size_t limit, struct buffer *out)
{
    CLEANUP(close) int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_errno(STATUS_FAILED, "cannot read %s", path);
    buffer_clear(out);
    for (;;) {
        char block[16 * 1024];
        ssize_t size = TEMP_FAILURE_RETRY(read(fd, block, sizeof block));
        if (size < 0)
            return error_errno(STATUS_FAILED, "cannot read %s", path);
        buffer_append(out, block, (size_t)size);
        if (out->length > limit)
            return error_new(STATUS_FAILED, "%s is larger than the limit of %s", path,
                             format_size((int64_t)limit).text);
        if (size == 0)
            return NULL;
    }
}

bool file_write_all(int fd, const void *data, size_t size)
{
    for (const char *at = data; size;) {
        ssize_t written = TEMP_FAILURE_RETRY(write(fd, at, size));
        if (written < 0)
            return false;
        at += written;
        size -= (size_t)written;
    }
    return true;
}

/* Explains errno. */
static struct error *cannot_write(const char *path)
{
    if (errno != EEXIST)
        return error_errno(STATUS_FAILED, "cannot write %s", path);
    struct error *error = error_new(STATUS_FAILED, "%s already exists", path);
    error->errno_value = EEXIST;
    return error_hint(error, "Choose another name, or add --force to replace it.");
}

struct error *file_create(const char *path, mode_t mode, int *fd)
{
    *fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    return *fd < 0 ? cannot_write(path) : NULL;
}

/* Whether the file is one that our caller opened for us, as with `-o /dev/stdout > file`. */
static bool names_descriptor(const char *path)
{
    return text_equal(path, "/dev/stdout") || text_equal(path, "/dev/stderr") || text_starts_with(path, "/dev/fd/") ||
           text_starts_with(path, "/proc/self/fd/");
}

static int open_temporary(struct output_file *file, mode_t mode)
{
    CLEANUP(free) char *directory = path_dirname(file->path);
    CLEANUP(free) char *name = xformat("%s/.sonde-%d-%" PRIx64 ".tmp", directory, gettid(), clock_monotonic_ns());
    int fd = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (fd >= 0)
        file->temporary = TAKE(name);
    return fd;
}

struct error *output_file_open(struct output_file *file, const char *path, mode_t mode, bool overwrite)
{
    *file = (struct output_file){.overwrite = overwrite};
    if (!path || text_equal(path, "-")) {
        file->stream = stdout;
        return NULL;
    }
    file->path = xstrdup(path);

    struct stat status;
    bool exists = stat(path, &status) == 0;
    bool direct = exists && (!S_ISREG(status.st_mode) || names_descriptor(path));
    if (exists && !direct && !overwrite) {
        errno = EEXIST;
        return cannot_write(path);
    }
    CLEANUP(close) int fd = direct ? open(path, O_WRONLY | O_APPEND | O_CLOEXEC) : open_temporary(file, mode);
    if (fd >= 0)
        file->stream = fdopen(fd, "w");
    if (!file->stream)
        return cannot_write(path);
    (void)TAKE_FD(fd);
    return NULL;
}

static bool put_in_place(const struct output_file *file)
{
    if (file->overwrite)
        return rename(file->temporary, file->path) == 0;
    if (renameat2(AT_FDCWD, file->temporary, AT_FDCWD, file->path, RENAME_NOREPLACE) == 0)
        return true;
    /* NFS and some others lack the flag, and link() never replaces either. */
    return errno == EINVAL && link(file->temporary, file->path) == 0 && unlink(file->temporary) == 0;
}

struct error *output_file_commit(struct output_file *file)
{
    if (fflush(file->stream) != 0 || ferror(file->stream))
        return error_errno(STATUS_FAILED, "cannot write %s", file->path ? file->path : "to stdout");
    if (!file->path)
        return NULL;
    if (fclose(TAKE(file->stream)) != 0 || (file->temporary && !put_in_place(file)))
        return cannot_write(file->path);
    free(TAKE(file->temporary));
    return NULL;
}

void output_file_deinit(struct output_file *file)
{
    if (file->stream && file->path)
        fclose(file->stream);
    if (file->temporary)
        unlink(file->temporary);
    free(file->temporary);
    free(file->path);
    *file = (struct output_file){0};
}

struct error *directory_create(const char *path, mode_t mode)
{
    CLEANUP(free) char *partial = xformat("%s/", path);
    for (char *slash = strchr(partial + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(partial, mode) != 0 && errno != EEXIST)
            return error_errno(STATUS_FAILED, "cannot create the folder %s", partial);
        *slash = '/';
    }
    return NULL;
}

const char *path_basename(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

char *path_dirname(const char *path)
{
    const char *slash = strrchr(path, '/');
    if (!slash)
        return xstrdup(".");
    return xstrndup(path, slash == path ? 1 : (size_t)(slash - path));
}
