#include "store/claim.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/files.h"

enum {
    RECORDING_MODE = 0600,
    CLAIM_ATTEMPTS = 100,
    LOCK_ATTEMPTS = 2000,
    LOCK_PAUSE_US = 1000
};

/* The claims of this process. Its own readers cannot test the lock, as they would have to open and close the file. A
 * forked child inherits the list, and knows by `owner` that the claims are not its own. */
static struct {
    _Atomic pid_t owner;
    pthread_mutex_t lock;
    LIST_HEAD(, store_claim) list;
} claims = {.lock = PTHREAD_MUTEX_INITIALIZER};

void store_remove_logs(const char *path)
{
    static const char *const suffixes[] = {"-wal", "-shm", "-journal"};
    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        CLEANUP(free) char *log = xformat("%s%s", path, suffixes[i]);
        unlink(log);
    }
}

static struct error *taken(const char *path)
{
    return error_hint(error_new(STATUS_FAILED, "another recorder is writing %s", path),
                      "Wait for it to finish, or choose another file with -o.");
}

/* Whether a writer holds the lock. Testing takes it in shared mode for an instant. */
static bool is_locked(int fd)
{
    if (flock(fd, LOCK_SH | LOCK_NB) != 0)
        return errno == EWOULDBLOCK;
    flock(fd, LOCK_UN);
    return false;
}

/* Waits for readers who are testing the lock, but not for a writer. A file system without locks counts as success. */
static bool lock(int fd)
{
    for (int attempt = 0; attempt < LOCK_ATTEMPTS; attempt++) {
        if (flock(fd, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
            return true;
        if (is_locked(fd))
            return false;
        usleep(LOCK_PAUSE_US);
    }
    return false;
}

static struct error *open_or_create(const char *path, enum store_disposition disposition, int *fd, bool *is_created)
{
    struct stat file;
    bool exists = stat(path, &file) == 0;
    if (exists && !S_ISREG(file.st_mode))
        return error_hint(error_new(STATUS_FAILED, "cannot record to %s: it is %s", path,
                                    S_ISDIR(file.st_mode) ? "a directory" : "not a regular file"),
                          "Give -o the name of a file.");
    *is_created = !exists || disposition == STORE_CREATE;
    if (*is_created)
        return file_create(path, RECORDING_MODE, fd);
    *fd = open(path, O_RDWR | O_CLOEXEC);
    return *fd < 0 ? error_errno(STATUS_FAILED, "cannot write %s", path) : NULL;
}

static bool is_at(const struct stat *file, const char *path)
{
    struct stat named;
    return stat(path, &named) == 0 && named.st_dev == file->st_dev && named.st_ino == file->st_ino;
}

/* Sets `claim->path` on success. It stays NULL, with or without an error, if another writer created, removed or
 * replaced the file meanwhile. `*may_retry` says whether an error can have that cause. */
static struct error *try_claim(struct store_claim *claim, const char *path, enum store_disposition disposition,
                               bool *may_retry)
{
    CLEANUP(close) int fd = -1;
    bool is_created = false;
    struct error *error = open_or_create(path, disposition, &fd, &is_created);
    *may_retry = !error || (disposition != STORE_CREATE && error->errno_value == (is_created ? EEXIST : ENOENT));
    TRY(error);
    if (!lock(fd)) {
        *may_retry = false;
        return taken(path);
    }
    struct stat file;
    if (fstat(fd, &file) != 0 || !is_at(&file, path))
        return NULL;
    claim->path = realpath(path, NULL);
    if (!claim->path) {
        *may_retry = false;
        error = error_errno(STATUS_FAILED, "cannot write %s", path);
        if (is_created)
            unlink(path);
        return error;
    }
    claim->fd = TAKE_FD(fd);
    claim->is_new = is_created;
    if (is_created)
        store_remove_logs(claim->path);
    return !is_created && (disposition == STORE_REPLACE || file.st_size == 0) ? store_claim_stage(claim) : NULL;
}

struct error *store_claim_init(struct store_claim *claim, const char *path, enum store_disposition disposition)
{
    *claim = (struct store_claim){.fd = -1, .old_fd = -1};
    for (int attempt = 1; !claim->path; attempt++) {
        bool may_retry;
        struct error *error = try_claim(claim, path, disposition, &may_retry);
        if (error && (claim->path || !may_retry || attempt == CLAIM_ATTEMPTS))
            return error;
        error_free(error);
        if (!claim->path && attempt == CLAIM_ATTEMPTS)
            return taken(path);
    }
    pthread_mutex_lock(&claims.lock);
    claims.owner = getpid();
    LIST_INSERT_HEAD(&claims.list, claim, link);
    pthread_mutex_unlock(&claims.lock);
    return NULL;
}

struct error *store_claim_stage(struct store_claim *claim)
{
    /* Only the holder of the old file uses this name, so anything there was left by a writer that was killed. */
    struct stat old = {0};
    fstat(claim->fd, &old);
    CLEANUP(free) char *folder = path_dirname(claim->path);
    CLEANUP(free) char *staged = xformat("%s/.sonde-new-%ju", folder, (uintmax_t)old.st_ino);
    unlink(staged);
    store_remove_logs(staged);

    /* A file that is mounted by itself, as into a container, cannot be replaced. Say so before the program starts. */
    if (link(claim->path, staged) != 0 && errno == EXDEV)
        return error_hint(error_new(STATUS_FAILED, "cannot replace %s: it is a mount point", claim->path),
                          "Mount the folder that holds it instead.");
    unlink(staged);

    int fd = open(staged, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, RECORDING_MODE);
    if (fd < 0)
        return error_errno(STATUS_FAILED, "cannot replace %s", claim->path);
    claim->old_fd = claim->fd;
    claim->fd = fd;
    claim->staged = TAKE(staged);
    claim->is_new = true;
    return lock(fd) ? NULL : taken(claim->staged);
}

struct error *store_claim_publish(struct store_claim *claim)
{
    if (rename(claim->staged, claim->path) != 0)
        return error_errno(STATUS_FAILED, "cannot replace %s", claim->path);
    /* The old file may have needed its log until now. If we are killed here, readers see that it is another file's. */
    store_remove_logs(claim->path);
    free(TAKE(claim->staged));
    close(TAKE_FD(claim->old_fd));
    claim->is_kept = true;
    return NULL;
}

void store_claim_deinit(struct store_claim *claim)
{
    if (claim->staged || (claim->is_new && !claim->is_kept)) {
        store_remove_logs(store_claim_file(claim));
        unlink(store_claim_file(claim));
    }
    if (claim->link.le_prev) {
        pthread_mutex_lock(&claims.lock);
        LIST_REMOVE(claim, link);
        pthread_mutex_unlock(&claims.lock);
    }
    close_cleanup(&claim->fd);
    close_cleanup(&claim->old_fd);
    free(claim->path);
    free(claim->staged);
}

/* Whether this process has claimed the file, and if so whether it has begun to write it. */
static bool is_claimed_here(const char *path, bool *is_writing)
{
    if (claims.owner != getpid())
        return false;
    bool is_claimed = false;
    pthread_mutex_lock(&claims.lock);
    for (struct store_claim *claim = LIST_FIRST(&claims.list); claim && !is_claimed; claim = LIST_NEXT(claim, link)) {
        struct stat file;
        is_claimed = fstat(claim->fd, &file) == 0 && is_at(&file, path);
        *is_writing = claim->is_writing;
    }
    pthread_mutex_unlock(&claims.lock);
    return is_claimed;
}

bool store_has_writer(const char *path)
{
    bool is_writing;
    if (is_claimed_here(path, &is_writing))
        return is_writing;
    CLEANUP(close) int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd >= 0 && is_locked(fd);
}
