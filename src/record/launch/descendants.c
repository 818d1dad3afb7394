#include "record/launch/descendants.h"

#include <dirent.h>
#include <sys/wait.h>

#include "base/files.h"

enum {
    MAX_LIST_SIZE = 64 << 20
};

DEFINE_CLEANUP(closedir, DIR *)

void descendants_add_children(pid_t parent, struct map *pids)
{
    CLEANUP(free) char *tasks = xformat("/proc/%d/task", (int)parent);
    CLEANUP(closedir) DIR *folder = opendir(tasks);
    for (const struct dirent *task; folder && (task = readdir(folder));) {
        if (task->d_name[0] == '.')
            continue;
        CLEANUP(free) char *path = xformat("%s/%s/children", tasks, task->d_name);
        CLEANUP(buffer_deinit) struct buffer list = {0};
        error_free(file_read(path, MAX_LIST_SIZE, &list));
        char *at = list.data;
        for (unsigned long pid; at && (pid = strtoul(at, &at, 10)) != 0;)
            map_put(pids, pid, 1);
    }
}

/* In a PID namespace that has no /proc of its own, the numbers there are not ours to use. */
static bool proc_is_ours(void)
{
    char self[16] = "";
    return readlink("/proc/self", self, sizeof self - 1) > 0 && strtol(self, NULL, 10) == getpid();
}

void descendants_init(struct descendants *descendants)
{
    *descendants = (struct descendants){0};
    siginfo_t unused;
    bool has_children = waitid(P_ALL, 0, &unused, WEXITED | WNOHANG | WNOWAIT) == 0;
    descendants->adopts_others = has_children || getpid() == 1;
    if (has_children && proc_is_ours())
        descendants_add_children(getpid(), &descendants->others);
}

void descendants_deinit(struct descendants *descendants)
{
    map_deinit(&descendants->others);
    map_deinit(&descendants->seen);
}

static bool was_seen(const struct descendants *descendants, pid_t pid)
{
    uint64_t start_ticks;
    struct process_stat now;
    return map_get(&descendants->seen, (uint64_t)pid, &start_ticks) && process_stat_read(pid, &now) &&
           now.start_ticks == start_ticks;
}

static bool has_invitation(const struct descendants *descendants, pid_t pid)
{
    CLEANUP(free) char *path = xformat("/proc/%d/environ", (int)pid);
    CLEANUP(buffer_deinit) struct buffer environment = {0};
    error_free(file_read(path, MAX_LIST_SIZE, &environment));
    return environment.length &&
           memmem(environment.data, environment.length, descendants->invitation, strlen(descendants->invitation));
}

bool descendants_include_child(const struct descendants *descendants, pid_t child)
{
    if (map_find(&descendants->others, (uint64_t)child))
        return false;
    return !descendants->adopts_others || child == descendants->program ||
           recorder_follows(descendants->recorder, child) || was_seen(descendants, child) ||
           has_invitation(descendants, child);
}

static void list_children(struct descendants *descendants, pid_t parent, descendant_vec *list)
{
    CLEANUP(map_deinit) struct map children = {0};
    descendants_add_children(parent, &children);
    struct map_entry entry;
    for (size_t at = 0; map_next(&children, &at, &entry);) {
        /* Since it was listed, the child may have been orphaned, or have ended and left its pid to another. */
        struct process_stat child;
        if (process_stat_read((pid_t)entry.key, &child) &&
            (child.parent == getpid() ? descendants_include_child(descendants, child.pid) : child.parent == parent))
            VEC_PUSH(list, child);
    }
}

descendant_vec descendants_list(struct descendants *descendants)
{
    descendant_vec list = {0};
    if (proc_is_ours())
        list_children(descendants, getpid(), &list);
    for (size_t i = 0; i < list.count; i++)
        list_children(descendants, list.items[i].pid, &list);
    map_clear(&descendants->seen);
    VEC_FOREACH (process, &list)
        map_put(&descendants->seen, (uint64_t)process->pid, process->start_ticks);
    return list;
}
