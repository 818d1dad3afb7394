/* Another process as /proc shows it: its threads, its memory, and which module each address of code belongs to. Nothing
 * here stops, signals or writes to the process. One thread may use it, which need not be the recorder's. */
#pragma once

#include "record/collector.h"
#include "record/remote/remote_file.h"

/* One load of an executable or library. It lasts as long as its remote_process. */
struct remote_module {
    struct module_load load;
    struct record_module *saved; /* belongs to the recorder's thread */
};

/* For the recorder's thread only. */
struct record_module *remote_module_save(struct image *image, struct remote_module *module);

/* Executable memory. The members from `is_open` on are filled in when an address in it is first looked up. */
struct remote_mapping {
    uint64_t start, end, offset, inode;
    uint64_t base; /* where the same file's start is mapped; 0 if not known */
    char *path;    /* empty for generated code */
    bool is_open;
    bool is_sonde;
    bool is_moved; /* the program put a copy of the module's code here; `path` and `inode` are now the module's */
    const struct remote_file *file; /* NULL if it cannot be read */
    struct remote_module *module;   /* NULL for generated code */
    uint64_t bias;
    struct unwind_module cfi;
    uint64_t confirmed_in; /* the walk that last found it still loaded */
};

struct remote_process {
    struct image *image;       /* NULL for a process that is followed across its images */
    uint64_t executable_inode; /* 0 unless the owner knows it better than /proc does */
    struct remote_files *files;
    pid_t viewer; /* a live thread, through which /proc is read: the main one may have ended */
    int memory;
    VEC(struct remote_mapping) mappings;   /* sorted, and disjoint */
    VEC(struct remote_mapping) file_parts; /* mappings of files, code or not, in the order in which they were seen */
    VEC(struct remote_module *) modules;
    struct map module_of_load; /* from a hash to an index in `modules` */
    uint64_t walk_count;
    struct map strays; /* addresses that a fresh look at the mappings did not explain */
};

void remote_process_init(struct remote_process *process, struct image *image, struct remote_files *files);
/* For a process that has no image in a recording, whose stacks are only looked at. */
void remote_process_init_unrecorded(struct remote_process *process, pid_t pid, struct remote_files *files);
void remote_process_deinit(struct remote_process *process);

typedef VEC(pid_t) tid_vec;

/* Replaces the content of `tids`, which is left empty if the process has gone. */
void remote_list_threads(pid_t pid, tid_vec *tids);

/* Calls back once for each thread, and lists them again until none is new, since those not yet visited may start more.
 * Returns false as soon as the callback does. */
bool remote_visit_threads(pid_t pid, bool (*visit)(void *context, pid_t tid), void *context);

/* Reads a small file of /proc or /sys as a string. False, with errno set, if it cannot be read or is empty. */
bool remote_read_text(char *text, size_t size, const char *path_format, ...) PRINTF_LIKE(3);

enum {
    TASK_STATUS_SIZE = 16384
};

/* The text after "NAME:" in /proc/PID/status, or "" if there is no such line. */
const char *task_status_field(const char *status, const char *name);

/* The id that a thread or process has in its own PID namespace. */
pid_t task_status_inner_id(const char *status);

/* The number in a file of /proc/sys/kernel, such as "perf_event_paranoid"; `otherwise` if there is no such file. */
long remote_kernel_setting(const char *name, long otherwise);

/* Copies up to `size` bytes, as far as memory is mapped, and returns how many. 0 sets errno. */
size_t remote_read(struct remote_process *process, uint64_t address, void *out, size_t size);

/* Reads /proc/PID/maps anew. If that fails, what was known is kept. */
bool remote_read_mappings(struct remote_process *process);

/* For a caller that is told of each new mapping. Only the members up to `path` are used, and are copied. */
void remote_add_mapping(struct remote_process *process, const struct remote_mapping *mapping);
void remote_forget_mappings(struct remote_process *process);

/* Gives a forked child the mappings of its parent. */
void remote_inherit_mappings(struct remote_process *child, const struct remote_process *parent);

bool remote_is_code(const struct remote_process *process, uint64_t address);

/* NULL if the address is not known to be code. Valid until the mappings next change. */
struct remote_mapping *remote_find_mapping(struct remote_process *process, uint64_t address);

/* The same for a caller that is told nothing: notices libraries that were loaded or replaced since the last call. */
struct remote_mapping *remote_find_current_mapping(struct remote_process *process, uint64_t address);
