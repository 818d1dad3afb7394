#include "record/inject/library_file.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/files.h"
#include "base/installation.h"
#include "record/inject/helper_process.h"
#include "record/remote/remote_process.h"

enum {
    MOST_LIBRARY_SIZE = 256 << 20,
    MOST_GROUPS = 1024,
};

struct reading_trial {
    const struct target *target;
    const char *path;
    int root;
};

/* A line of ids has the real, the effective, the saved and then the one for files. */
static unsigned id_for_files(const char *ids)
{
    unsigned long id = 0;
    for (int i = 0; i < 4; i++)
        id = strtoul(ids, (char **)&ids, 10);
    return (unsigned)id;
}

/* Runs in a helper process, which takes on the process's ids. Only root can; anyone else has them already. */
static struct error *try_reading(void *context)
{
    const struct reading_trial *trial = context;
    char status[TASK_STATUS_SIZE];
    if (geteuid() == 0 && remote_read_text(status, sizeof status, "/proc/%d/status", (int)trial->target->viewer)) {
        gid_t groups[MOST_GROUPS];
        size_t count = 0;
        for (const char *at = task_status_field(status, "Groups"); count < MOST_GROUPS && *at >= '0'; at += *at == ' ')
            groups[count++] = (gid_t)strtoul(at, (char **)&at, 10);
        if (setgroups(count, groups) == 0) {
            setfsgid(id_for_files(task_status_field(status, "Gid")));
            setfsuid(id_for_files(task_status_field(status, "Uid")));
        }
    }
    CLEANUP(close) int fd = openat(trial->root, trial->path + 1, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd >= 0)
        return NULL;
    return error_hint(
        error_errno(STATUS_NOT_PERMITTED, "%s cannot read the runtime, %s", trial->target->label, trial->path),
        "Install Sonde where that process's user can read it, such as under /usr/local.");
}

static struct error *find_route(struct library_file *file, const struct target *target)
{
    CLEANUP(free) char *root_path = xformat("/proc/%d/root", (int)target->viewer);
    CLEANUP(close) int root = open(root_path, O_PATH | O_CLOEXEC);
    struct stat own, seen;
    if (root < 0 || stat(file->path, &own) != 0)
        return error_errno(STATUS_FAILED, "cannot look into the files of %s", target->label);
    CLEANUP(close) int fd = openat(root, file->path + 1, O_PATH | O_CLOEXEC);
    struct statvfs mount;
    if (fd >= 0 && fstat(fd, &seen) == 0 && seen.st_dev == own.st_dev && seen.st_ino == own.st_ino &&
        fstatvfs(fd, &mount) == 0 && !(mount.f_flag & ST_NOEXEC))
        return helper_process_run(try_reading, &(struct reading_trial){target, file->path, root}, 0);
    file->needs_copy = true;
    if (fstatat(root, "proc/thread-self", &seen, AT_SYMLINK_NOFOLLOW) == 0)
        return NULL;
    return error_hint(error_new(STATUS_NOT_PERMITTED, "%s cannot read the runtime: its root has neither %s nor /proc",
                                target->label, file->path),
                      "Mount /proc there, or bind-mount Sonde's folder at the same path.");
}

/* The versions that the library asks for are named in its first segment, before any code or debug information. */
static struct error *read_header(struct library_file *file, const struct target *target)
{
    Elf64_Ehdr header = {0};
    Elf64_Phdr first = {0};
    size_t size = file->bytes.length;
    memcpy(&header, buffer_text(&file->bytes), MIN(sizeof header, size));
    for (size_t at = header.e_phoff; first.p_type != PT_LOAD && at < size && size - at >= sizeof first;
         at += sizeof first)
        memcpy(&first, file->bytes.data + at, sizeof first);
    if (memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || !header.e_entry || first.p_type != PT_LOAD)
        return error_hint(error_new(STATUS_FAILED, "%s is not the runtime of this sonde", file->path),
                          "Install Sonde again.");
    file->entry = header.e_entry;
    unsigned needed = glibc_newest_minor(file->bytes.data, MIN(first.p_filesz, size));
    if (needed > target->glibc_minor)
        return error_hint(error_new(STATUS_FAILED, "the glibc of %s is too old: this build of the runtime needs 2.%u",
                                    target->label, needed),
                          "Use a Sonde that was built on that process's system, or on an older one.");
    return NULL;
}

struct error *library_file_init(struct library_file *file, const struct target *target)
{
    *file = (struct library_file){0};
    CLEANUP(runtime_location_deinit) struct runtime_location location;
    TRY(runtime_location_init(&location));
    file->path = realpath(location.library, NULL);
    if (!file->path)
        return error_errno(STATUS_FAILED, "cannot find the runtime, %s", location.library);
    TRY(file_read(file->path, MOST_LIBRARY_SIZE, &file->bytes));
    TRY(read_header(file, target));
    return find_route(file, target);
}

void library_file_deinit(struct library_file *file)
{
    free(file->path);
    buffer_deinit(&file->bytes);
}
