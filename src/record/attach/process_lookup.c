#include "record/attach/process_lookup.h"

#include <dirent.h>
#include <limits.h>

#include "base/files.h"
#include "base/text.h"
#include "record/remote/remote_process.h"

#define DELETED " (deleted)"

enum {
    MAX_COMMAND_LINE = 4 << 20,
    KERNEL_NAME_LENGTH = 15,
    STATUS_SIZE = 4096,
    LISTED_MATCHES = 20,
    LISTED_LENGTH = 100,
};

struct process_status {
    char name[KERNEL_NAME_LENGTH + 1];
    pid_t process; /* of which this is a thread */
    bool has_ended;
};

static long status_number(const char *status, const char *label)
{
    const char *line = strstr(status, label);
    return line ? strtol(line + strlen(label), NULL, 10) : 0;
}

/* A main thread that has ended is a zombie too, while the others may run on. */
static bool read_status(pid_t pid, struct process_status *out)
{
    char status[STATUS_SIZE], name[KERNEL_NAME_LENGTH + 2];
    if (!remote_read_text(status, sizeof status, "/proc/%d/status", (int)pid) ||
        !remote_read_text(name, sizeof name, "/proc/%d/comm", (int)pid))
        return false;
    snprintf(out->name, sizeof out->name, "%.*s", (int)strlen(name) - 1, name);
    out->process = (pid_t)status_number(status, "\nTgid:");
    out->has_ended = strstr(status, "\nState:\tZ") && status_number(status, "\nThreads:") <= 1;
    return true;
}

/* Empty if it may not be read. */
static void read_executable(pid_t pid, char path[PATH_MAX])
{
    CLEANUP(free) char *link = xformat("/proc/%d/exe", (int)pid);
    ssize_t length = readlink(link, path, PATH_MAX - 1);
    path[MAX(length, 0)] = '\0';
    if (text_ends_with(path, DELETED))
        path[strlen(path) - strlen(DELETED)] = '\0';
}

void process_arguments(pid_t pid, struct buffer *words)
{
    CLEANUP(free) char *path = xformat("/proc/%d/cmdline", (int)pid);
    error_free(file_read(path, MAX_COMMAND_LINE, words));
    trim_arguments(words);
}

void trim_arguments(struct buffer *words)
{
    size_t end = words->length;
    while (end && !words->data[end - 1])
        end--;
    if (words->length - end > 2)
        buffer_truncate(words, end + 1);
}

/* A server may have replaced its arguments with a title, such as "nginx: worker process". */
static bool is_first_argument(const char *word, pid_t pid)
{
    char first[PATH_MAX];
    if (!remote_read_text(first, sizeof first, "/proc/%d/cmdline", (int)pid))
        return false;
    if (text_equal(first, word) || text_equal(path_basename(first), word))
        return true;
    first[strcspn(first, " :")] = '\0';
    return text_equal(path_basename(first), word);
}

/* An executable with several names, such as busybox, goes by the one that it was started under. */
char *process_name(pid_t pid)
{
    char path[PATH_MAX];
    read_executable(pid, path);
    struct process_status status;
    if (read_status(pid, &status) && (!*path || is_first_argument(status.name, pid)))
        return xstrdup(status.name);
    return xstrdup(*path ? path_basename(path) : "[unknown]");
}

static void add_once(pid_vec *pids, pid_t pid)
{
    VEC_FOREACH (known, pids) {
        if (*known == pid)
            return;
    }
    VEC_PUSH(pids, pid);
}

static struct error *find_by_number(const char *digits, pid_vec *pids)
{
    unsigned long number = strtoul(digits, NULL, 10);
    struct process_status status;
    if (number > INT_MAX || !read_status((pid_t)number, &status))
        return error_new(STATUS_NO_PROCESS, "there is no process %s", digits);
    if (status.has_ended)
        return error_new(STATUS_NO_PROCESS, "process %s (%s) has ended", digits, status.name);
    if (status.process == getpid())
        return error_new(STATUS_USAGE, "process %s is this sonde itself", digits);
    add_once(pids, status.process);
    return NULL;
}

struct search {
    const char *word;
    char *path; /* the word with its links resolved, if it is the path of a file */
    pid_vec matches;
    struct suggestion suggestion;
    char nearest[KERNEL_NAME_LENGTH + 1];
};

static void search_deinit(struct search *search)
{
    free(search->path);
    vec_deinit(&search->matches);
}
DEFINE_DEINIT(search_deinit, struct search)

static bool matches(const struct search *search, pid_t pid, const char *own_name)
{
    char executable[PATH_MAX];
    read_executable(pid, executable);
    if (search->path)
        return text_equal(executable, search->path);
    return text_equal(own_name, search->word) || text_equal(executable, search->word) ||
           text_equal(path_basename(executable), search->word) || is_first_argument(search->word, pid);
}

static void consider(struct search *search, pid_t pid)
{
    struct process_status status;
    if (pid <= 0 || pid == getpid() || !read_status(pid, &status) || status.has_ended)
        return;
    if (matches(search, pid, status.name))
        VEC_PUSH(&search->matches, pid);
    suggestion_offer(&search->suggestion, status.name);
    if (search->suggestion.best == status.name)
        search->suggestion.best = memcpy(search->nearest, status.name, sizeof status.name);
}

static void list_process(struct buffer *list, pid_t pid)
{
    CLEANUP(buffer_deinit) struct buffer words = {0};
    process_arguments(pid, &words);
    for (size_t i = 0; i < words.length; i++) {
        if (words.data[i] == '\0' || words.data[i] == '\n')
            words.data[i] = ' ';
    }
    buffer_printf(list, "%7d  %.*s\n", (int)pid, LISTED_LENGTH, words.length ? text_trim(words.data) : "");
}

static struct error *refuse_several(const struct search *search)
{
    size_t count = search->matches.count;
    CLEANUP(buffer_deinit) struct buffer list = {0};
    for (size_t i = 0; i < MIN(count, LISTED_MATCHES); i++)
        list_process(&list, search->matches.items[i]);
    if (count > LISTED_MATCHES)
        buffer_printf(&list, "and %zu more\n", count - LISTED_MATCHES);
    return error_hint(error_new(STATUS_USAGE, "%zu processes are named %s", count, search->word),
                      "%sGive the PID of one.", list.data);
}

static struct error *refuse_none(const struct search *search)
{
    struct error *error = error_new(STATUS_NO_PROCESS, "no process is named %s", search->word);
    if (search->suggestion.best)
        return error_hint(error, "Did you mean %s?", search->suggestion.best);
    return error_hint(error, "Give a PID, or an executable's whole name or path; `ps -e` lists them.");
}

struct error *process_lookup(const char *word, bool takes_all, pid_vec *pids)
{
    if (!*word)
        return error_new(STATUS_USAGE, "the process's PID or name is empty");
    if (!word[strspn(word, "0123456789")])
        return find_by_number(word, pids);

    DIR *proc = opendir("/proc");
    if (!proc)
        return error_errno(STATUS_FAILED, "cannot list the processes in /proc");
    CLEANUP(search_deinit)
    struct search search = {
        .word = word, .path = strchr(word, '/') ? realpath(word, NULL) : NULL, .suggestion = {word}};
    for (const struct dirent *entry; (entry = readdir(proc));)
        consider(&search, (pid_t)strtol(entry->d_name, NULL, 10));
    closedir(proc);

    if (!search.matches.count)
        return refuse_none(&search);
    if (search.matches.count > 1 && !takes_all)
        return refuse_several(&search);
    VEC_FOREACH (pid, &search.matches)
        add_once(pids, *pid);
    return NULL;
}
