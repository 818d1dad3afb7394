#include "record/remote/remote_process.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/auxv.h>
#include <sys/stat.h>

#include "base/files.h"
#include "base/hash.h"
#include "base/text.h"
#include "unwind/maps.h"

#define VDSO_NAME "[vdso]"
#define DELETED_SUFFIX " (deleted)"

enum {
    MAX_STRAYS = 4096,
    MAX_THREAD_LISTINGS = 16,
    MAX_FILE_PARTS = 1 << 16,
};

void remote_process_init(struct remote_process *process, struct image *image, struct remote_files *files)
{
    *process = (struct remote_process){.image = image, .files = files, .viewer = image_pid(image), .memory = -1};
}

void remote_process_init_unrecorded(struct remote_process *process, pid_t pid, struct remote_files *files)
{
    *process = (struct remote_process){.files = files, .viewer = pid, .memory = -1};
}

void remote_forget_mappings(struct remote_process *process)
{
    VEC_FOREACH (mapping, &process->mappings)
        free(mapping->path);
    vec_deinit(&process->mappings);
    VEC_FOREACH (part, &process->file_parts)
        free(part->path);
    vec_deinit(&process->file_parts);
}

void remote_process_deinit(struct remote_process *process)
{
    remote_forget_mappings(process);
    VEC_FOREACH (module, &process->modules) {
        free((char *)(*module)->load.path);
        free(*module);
    }
    vec_deinit(&process->modules);
    map_deinit(&process->module_of_load);
    map_deinit(&process->strays);
    close_cleanup(&process->memory);
}

void remote_list_threads(pid_t pid, tid_vec *tids)
{
    tids->count = 0;
    CLEANUP(free) char *path = xformat("/proc/%d/task", pid);
    DIR *folder = opendir(path);
    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (entry->d_name[0] != '.')
            VEC_PUSH(tids, (pid_t)strtol(entry->d_name, NULL, 10));
    closedir(folder);
}

bool remote_visit_threads(pid_t pid, bool (*visit)(void *context, pid_t tid), void *context)
{
    CLEANUP(map_deinit) struct map visited = {0};
    CLEANUP(vec_deinit) tid_vec tids = {0};
    for (int listing = 0; listing < MAX_THREAD_LISTINGS; listing++) {
        size_t before = visited.count;
        remote_list_threads(pid, &tids);
        VEC_FOREACH (tid, &tids) {
            bool is_new;
            map_slot(&visited, (uint64_t)*tid, &is_new);
            if (is_new && !visit(context, *tid))
                return false;
        }
        if (visited.count == before)
            break;
    }
    return true;
}

bool remote_read_text(char *text, size_t size, const char *path_format, ...)
{
    va_list arguments;
    va_start(arguments, path_format);
    CLEANUP(free) char *path = xvformat(path_format, arguments);
    va_end(arguments);
    CLEANUP(close) int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? -1 : read(fd, text, size - 1);
    if (length == 0)
        errno = ENODATA;
    text[MAX(length, 0)] = '\0';
    return length > 0;
}

const char *task_status_field(const char *status, const char *name)
{
    CLEANUP(free) char *label = xformat("\n%s:", name);
    const char *line = strstr(status, label);
    return line ? line + strlen(label) + strspn(line + strlen(label), " \t") : "";
}

pid_t task_status_inner_id(const char *status)
{
    const char *at = task_status_field(status, "NSpid");
    long id = strtol(task_status_field(status, "Pid"), NULL, 10);
    for (char *end; *at >= '0' && *at <= '9'; at = end + strspn(end, " \t"))
        id = strtol(at, &end, 10);
    return (pid_t)id;
}

long remote_kernel_setting(const char *name, long otherwise)
{
    char text[32];
    return remote_read_text(text, sizeof text, "/proc/sys/kernel/%s", name) ? strtol(text, NULL, 10) : otherwise;
}

static int open_in_proc(const struct remote_process *process, const char *name, const char *rest)
{
    CLEANUP(free) char *path = xformat("/proc/%d/%s%s", process->viewer, name, rest);
    return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
}

size_t remote_read(struct remote_process *process, uint64_t address, void *out, size_t size)
{
    /* The file stands for one address space, and reads as empty once an exec has replaced that. */
    ssize_t length = process->memory < 0 ? 0 : pread(process->memory, out, size, (off_t)address);
    if (length == 0) {
        close_cleanup(&process->memory);
        process->memory = open_in_proc(process, "mem", "");
        length = process->memory < 0 ? -1 : pread(process->memory, out, size, (off_t)address);
        if (length == 0)
            errno = ESRCH;
    }
    return (size_t)MAX(length, 0);
}

/* The index of the first mapping that ends above `address`. */
static size_t first_above(const struct remote_process *process, uint64_t address)
{
    size_t low = 0;
    for (size_t high = process->mappings.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (process->mappings.items[middle].end > address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static void insert_mapping(struct remote_process *process, size_t index, struct remote_mapping mapping)
{
    mapping.path = xstrdup(mapping.path);
    VEC_RESIZE(&process->mappings, process->mappings.count + 1);
    struct remote_mapping *place = &process->mappings.items[index];
    memmove(place + 1, place, (process->mappings.count - 1 - index) * sizeof *place);
    *place = mapping;
}

/* Makes `address` a boundary between mappings, and returns the index of the first one from there on. */
static size_t split_at(struct remote_process *process, uint64_t address)
{
    size_t index = first_above(process, address);
    if (index == process->mappings.count || process->mappings.items[index].start >= address)
        return index;
    struct remote_mapping upper = process->mappings.items[index];
    process->mappings.items[index].end = address;
    upper.offset += address - upper.start;
    upper.start = address;
    insert_mapping(process, index + 1, upper);
    return index + 1;
}

static void note_file_part(struct remote_process *process, struct remote_mapping part)
{
    if (!part.inode || part.path[0] != '/' || text_starts_with(part.path, "/anon_hugepage") ||
        text_starts_with(part.path, "/memfd:") || process->file_parts.count == MAX_FILE_PARTS)
        return;
    part.path = xstrdup(part.path);
    if (text_ends_with(part.path, DELETED_SUFFIX))
        part.path[strlen(part.path) - strlen(DELETED_SUFFIX)] = '\0';
    VEC_PUSH(&process->file_parts, part);
}

void remote_add_mapping(struct remote_process *process, const struct remote_mapping *mapping)
{
    if (mapping->start >= mapping->end)
        return;
    note_file_part(process, *mapping);
    size_t first = split_at(process, mapping->start);
    size_t end = split_at(process, mapping->end);
    struct remote_mapping *items = process->mappings.items;
    for (size_t i = first; i < end; i++)
        free(items[i].path);
    if (end > first)
        memmove(items + first, items + end, (process->mappings.count - end) * sizeof *items);
    process->mappings.count -= end - first;
    insert_mapping(process, first, *mapping);
}

void remote_inherit_mappings(struct remote_process *child, const struct remote_process *parent)
{
    child->executable_inode = parent->executable_inode;
    VEC_FOREACH (from, &parent->mappings)
        remote_add_mapping(child, &(struct remote_mapping){from->start, from->end, from->offset,
                                                           from->is_moved ? 0 : from->inode, from->base, from->path});
}

bool remote_read_mappings(struct remote_process *process)
{
    CLEANUP(free) char *path = xformat("/proc/%d/maps", process->viewer);
    CLEANUP(buffer_deinit) struct buffer maps = {0};
    CLEANUP(error_free) struct error *error = file_read(path, SIZE_MAX, &maps);
    if (error || maps.length == 0)
        return false;

    remote_forget_mappings(process);
    struct remote_mapping file_start = {0};
    struct maps_entry entry;
    for (char *rest = maps.data; maps_next(&rest, &entry);) {
        struct remote_mapping mapping = {entry.start, entry.end, entry.offset, entry.inode, .path = (char *)entry.path};
        if (mapping.offset == 0 && (mapping.inode != file_start.inode || mapping.start != file_start.end))
            file_start = mapping;
        mapping.base = mapping.inode == file_start.inode ? file_start.start : 0;
        if (entry.executable)
            remote_add_mapping(process, &mapping);
        else
            note_file_part(process, mapping);
    }
    return true;
}

static const struct remote_file *read_if_same(struct remote_process *process, const struct remote_mapping *mapping,
                                              int fd)
{
    CLEANUP(close) int owned = fd;
    struct stat status;
    if (owned < 0 || fstat(owned, &status) != 0 || status.st_ino != mapping->inode)
        return NULL;
    return remote_file_read(process->files, owned);
}

/* Every process of this word size has the same vdso, and this one's is still there when the other has ended. */
static const struct remote_file *read_vdso(struct remote_files *files)
{
    CLEANUP(close) int memory = open("/proc/self/mem", O_RDONLY | O_CLOEXEC);
    return remote_file_read_loaded(files, memory, getauxval(AT_SYSINFO_EHDR), 0);
}

/* Memory is the last resort, for a file that was replaced: reading CFI there adds to the process's resident size. */
static const struct remote_file *read_module(struct remote_process *process, const struct remote_mapping *mapping)
{
    if (text_equal(mapping->path, VDSO_NAME))
        return read_vdso(process->files);
    const struct remote_file *file = read_if_same(process, mapping, open_in_proc(process, "root", mapping->path));
    if (!file)
        file = read_if_same(process, mapping, open_in_proc(process, "exe", ""));
    if (!file)
        file = read_if_same(process, mapping, open(mapping->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
    char first_byte;
    uint64_t owner = process->image ? image_id(process->image) : map_pair(1, (uint32_t)process->viewer);
    if (!file && mapping->base && remote_read(process, mapping->base, &first_byte, 1))
        file = remote_file_read_loaded(process->files, process->memory, mapping->base,
                                       hash_combine(hash_combine(owner, mapping->inode), mapping->base));
    return file;
}

static bool is_the_executable(const struct remote_process *process, const struct remote_mapping *mapping)
{
    if (process->executable_inode)
        return process->executable_inode == mapping->inode;
    CLEANUP(free) char *path = xformat("/proc/%d/exe", process->viewer);
    struct stat status;
    if (stat(path, &status) == 0)
        return status.st_ino == mapping->inode;
    return process->image && text_equal(path_basename(mapping->path), image_file_name(process->image));
}

static struct remote_module *module_of(struct remote_process *process, const struct module_load *load)
{
    uint64_t hash = hash_combine(hash_bytes(load->path, strlen(load->path)), load->bias);
    bool is_new;
    uint64_t *index = map_slot(&process->module_of_load, hash_combine(hash, (uintptr_t)load->build_id), &is_new);
    if (is_new) {
        struct remote_module *module = xmalloc(sizeof *module);
        *module = (struct remote_module){.load = *load};
        module->load.path = xstrdup(load->path);
        *index = process->modules.count;
        VEC_PUSH(&process->modules, module);
    }
    return process->modules.items[*index];
}

struct record_module *remote_module_save(struct image *image, struct remote_module *module)
{
    if (!module->saved)
        module->saved = image_module(image, &module->load);
    return module->saved;
}

/* If the process has ended, there is nothing to say otherwise. */
static bool may_be_loaded_at(struct remote_process *process, const struct remote_file *file, uint64_t bias)
{
    uint8_t found[REMOTE_MAX_BUILD_ID];
    if (!file->build_id_size)
        return true;
    if (!remote_read(process, bias + file->build_id_address, found, file->build_id_size))
        return errno != EIO;
    return memcmp(found, file->build_id, file->build_id_size) == 0;
}

/* The file of which `part` is a mapping, if that file's code belongs where `mapping` is. */
static const struct remote_file *find_code_of(struct remote_process *process, const struct remote_mapping *part,
                                              const struct remote_mapping *mapping, uint64_t *bias)
{
    const struct remote_file *file = part ? read_module(process, part) : NULL;
    if (!file)
        return NULL;
    VEC_FOREACH (segment, &file->loaded)
        if (remote_segment_bias(segment, part->start, part->offset, bias) &&
            remote_file_has_code(file, mapping->start - *bias, mapping->end - *bias) &&
            may_be_loaded_at(process, file, *bias))
            return file;
    return NULL;
}

/* To get huge pages, a program may replace a module's code by an anonymous copy at the same address. The rest of the
 * module is still mapped from its file, next to the copy on one side or the other. */
static const struct remote_file *find_moved_code(struct remote_process *process, struct remote_mapping *mapping,
                                                 uint64_t *bias)
{
    const struct remote_mapping *below = NULL, *above = NULL;
    VEC_FOREACH (part, &process->file_parts) {
        if (part->inode == mapping->inode)
            continue;
        if (part->start <= mapping->start && (!below || part->start >= below->start))
            below = part;
        else if (part->start > mapping->start && (!above || part->start <= above->start))
            above = part;
    }
    const struct remote_mapping *part = below;
    const struct remote_file *file = find_code_of(process, part, mapping, bias);
    if (!file) {
        part = above;
        file = find_code_of(process, part, mapping, bias);
    }
    if (file) {
        free(mapping->path);
        mapping->path = xstrdup(part->path);
        mapping->inode = part->inode;
        mapping->is_moved = true;
    }
    return file;
}

static void open_mapping(struct remote_process *process, struct remote_mapping *mapping)
{
    mapping->is_open = true;
    bool is_vdso = text_equal(mapping->path, VDSO_NAME);
    bool is_file = is_vdso || (mapping->inode != 0 && mapping->path[0] == '/');
    bool is_deleted = text_ends_with(mapping->path, DELETED_SUFFIX);
    if (is_deleted)
        mapping->path[strlen(mapping->path) - strlen(DELETED_SUFFIX)] = '\0';

    struct module_load load = {.start = mapping->start, .end = mapping->end};
    const struct remote_file *file = is_file ? read_module(process, mapping) : NULL;
    if (!file || !remote_file_bias(file, mapping->start, mapping->offset, &load.bias))
        file = find_moved_code(process, mapping, &load.bias);
    load.path = mapping->path;
    if (file) {
        mapping->file = file;
        mapping->cfi = remote_file_cfi(file, load.bias);
        load.build_id = file->build_id;
        load.build_id_size = file->build_id_size;
        load.start = load.bias + file->low;
        load.end = load.bias + file->high;
    } else if (!is_file || is_deleted) {
        return; /* generated code, which a compiler may also keep in a memfd */
    } else {
        load.bias = mapping->start - mapping->offset;
    }
    mapping->is_sonde = text_starts_with(path_basename(mapping->path), "libsonde.so");
    load.flags = (is_vdso ? REGION_MODULE_VDSO : 0) | (mapping->is_sonde ? REGION_MODULE_SONDE : 0) |
                 (is_the_executable(process, mapping) ? REGION_MODULE_EXECUTABLE : 0);
    mapping->bias = load.bias;
    mapping->module = module_of(process, &load);
}

bool remote_is_code(const struct remote_process *process, uint64_t address)
{
    size_t index = first_above(process, address);
    return index < process->mappings.count && process->mappings.items[index].start <= address;
}

struct remote_mapping *remote_find_mapping(struct remote_process *process, uint64_t address)
{
    if (!remote_is_code(process, address))
        return NULL;
    struct remote_mapping *mapping = &process->mappings.items[first_above(process, address)];
    if (!mapping->is_open)
        open_mapping(process, mapping);
    return mapping;
}

/* Two plugins that are loaded in turn often get the same addresses. Without a build id, the path has to do. */
static bool is_still_loaded(struct remote_process *process, const struct remote_mapping *mapping)
{
    const struct remote_file *file = mapping->file;
    if (!file || mapping->inode == 0)
        return true;
    char found[PATH_MAX];
    if (file->build_id_size > 0)
        return remote_read(process, mapping->bias + file->build_id_address, found, file->build_id_size) > 0 &&
               memcmp(found, file->build_id, file->build_id_size) == 0;
    if (mapping->is_moved)
        return true;
    CLEANUP(free)
    char *link = xformat("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, process->viewer, mapping->start, mapping->end);
    ssize_t length = readlink(link, found, sizeof found - 1);
    if (length < 0)
        return errno != ENOENT;
    found[length] = '\0';
    return text_starts_with(found, mapping->path);
}

struct remote_mapping *remote_find_current_mapping(struct remote_process *process, uint64_t address)
{
    struct remote_mapping *mapping = remote_find_mapping(process, address);
    bool is_stale = mapping ? mapping->confirmed_in != process->walk_count && !is_still_loaded(process, mapping)
                            : !map_find(&process->strays, address);
    if (is_stale && remote_read_mappings(process)) {
        mapping = remote_find_mapping(process, address);
        if (process->strays.count == MAX_STRAYS)
            map_clear(&process->strays);
        if (!mapping)
            map_put(&process->strays, address, 0);
    }
    if (mapping)
        mapping->confirmed_in = process->walk_count;
    return mapping;
}
