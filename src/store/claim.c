#include "store/claim.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/files.h"

enum {
    RECORDING_MODE = 0600,
    LOCK_ATTEMPTS = 20,
    LOCK_PAUSE_US = 1000
};

/* SQLite would replay the log of an earlier file of this name into the new one. */
static void remove_logs(const char *path)
{
    static const char *const suffixes[] = {"-wal", "-shm", "-journal"};
    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        CLEANUP(free) char *log = xformat("%s%s", path, suffixes[i]);
        unlink(log);
    }
}

/* Readers take the lock for an instant, to see whether it is held. */
static struct error *lock(int fd, const char *path)
{
    for (int attempt = 0; attempt < LOCK_ATTEMPTS; attempt++) {
        if (flock(fd, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
            return NULL;
        usleep(LOCK_PAUSE_US);
    }
    return error_hint(error_new(STATUS_FAILED, "another recorder is writing %s", path),
                      "Wait for it to finish, or choose another file with -o.");
}

static struct error *create(struct store_claim *claim, const char *path)
{
    TRY(file_create(path, RECORDING_MODE, &claim->fd));
    if (!claim->path)
        claim->path = realpath(path, NULL);
    if (!claim->path) {
        struct error *error = error_errno(STATUS_FAILED, "cannot create %s", path);
        unlink(path);
        return error;
    }
    claim->is_new = true;
    remove_logs(claim->path);
    return lock(claim->fd, path);
}

static struct error *replace(struct store_claim *claim, const char *path)
{
    CLEANUP(free) char *folder = path_dirname(claim->path);
    CLEANUP(free) char *backup = xformat("%s/.sonde-replaced-%d", folder, (int)getpid());
    if (rename(claim->path, backup) != 0)
        return error_errno(STATUS_FAILED, "cannot replace %s", path);
    claim->backup = TAKE(backup);
    close(TAKE_FD(claim->fd));
    return create(claim, claim->path);
}

struct error *store_claim_init(struct store_claim *claim, const char *path, enum store_disposition disposition)
{
    *claim = (struct store_claim){.fd = -1};
    struct stat file;
    if (stat(path, &file) != 0)
        return create(claim, path);
    if (!S_ISREG(file.st_mode))
        return error_hint(error_new(STATUS_FAILED, "cannot record to %s: it is %s", path,
                                    S_ISDIR(file.st_mode) ? "a directory" : "not a regular file"),
                          "Give -o the name of a file.");
    if (disposition == STORE_CREATE)
        return create(claim, path);

    claim->path = realpath(path, NULL);
    claim->fd = claim->path ? open(path, O_RDWR | O_CLOEXEC) : -1;
    if (claim->fd < 0)
        return error_errno(STATUS_FAILED, "cannot write %s", path);
    TRY(lock(claim->fd, path));
    return disposition == STORE_REPLACE || file.st_size == 0 ? replace(claim, path) : NULL;
}

void store_claim_confirm(struct store_claim *claim)
{
    claim->is_confirmed = true;
    if (claim->backup)
        unlink(claim->backup);
}

void store_claim_deinit(struct store_claim *claim)
{
    if (!claim->is_confirmed && claim->is_new) {
        remove_logs(claim->path);
        unlink(claim->path);
    }
    if (!claim->is_confirmed && claim->backup)
        rename(claim->backup, claim->path);
    if (claim->fd >= 0)
        close(claim->fd);
    free(claim->path);
    free(claim->backup);
}
