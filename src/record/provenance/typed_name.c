#include "record/provenance/typed_name.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/files.h"
#include "base/text.h"

static bool is_file(const char *path, const struct stat *file)
{
    struct stat status;
    return stat(path, &status) == 0 && status.st_dev == file->st_dev && status.st_ino == file->st_ino;
}

static bool is_in_folders(const char *folders, const char *word, const struct stat *file)
{
    for (const char *at = folders; at && *at; at += strspn(at, ":")) {
        size_t length = strcspn(at, ":");
        CLEANUP(free) char *path = xformat("%.*s/%s", (int)length, at, word);
        if (is_file(path, file))
            return true;
        at += length;
    }
    return false;
}

/* The process may have ended, and its PATH is not known: the recorder's folder and PATH are the best guesses. */
static bool leads_to(pid_t pid, const char *word, const char *executable)
{
    struct stat file;
    if (stat(executable, &file) != 0)
        return false;
    if (strchr(word, '/')) {
        CLEANUP(free) char *from_its_folder = xformat("/proc/%d/cwd/%s", (int)pid, word);
        return is_file(word, &file) || is_file(from_its_folder, &file);
    }
    CLEANUP(free) char *beside = xformat("%.*s%s", (int)(path_basename(executable) - executable), executable, word);
    return is_file(beside, &file) || is_in_folders(getenv("PATH"), word, &file);
}

char *typed_name(pid_t pid, const char *executable, const char *argv0)
{
    const char *own = path_basename(executable);
    if (text_equal(path_basename(argv0), own))
        return xstrdup(own);
    if (leads_to(pid, argv0, executable))
        return xstrdup(path_basename(argv0));
    /* A server may have made a title of it: "redis-server 127.0.0.1:6379". */
    CLEANUP(free) char *first_word = xstrndup(argv0, strcspn(argv0, " "));
    return xstrdup(argv0[strlen(first_word)] && leads_to(pid, first_word, executable) ? path_basename(first_word)
                                                                                      : own);
}
