#include "record/launch/descendants.h"

#include <dirent.h>

#include "base/files.h"
#include "base/vec.h"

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

void descendants_add_all(const struct map *excluded, struct map *pids)
{
    CLEANUP(vec_deinit) VEC(pid_t) parents = {0};
    if (proc_is_ours())
        VEC_PUSH(&parents, getpid());
    while (parents.count) {
        CLEANUP(map_deinit) struct map children = {0};
        descendants_add_children(VEC_POP(&parents), &children);
        struct map_entry child;
        for (size_t at = 0; map_next(&children, &at, &child);) {
            if (!map_find(excluded, child.key) && !map_find(pids, child.key)) {
                map_put(pids, child.key, 1);
                VEC_PUSH(&parents, (pid_t)child.key);
            }
        }
    }
}
