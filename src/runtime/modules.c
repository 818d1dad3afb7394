#include "runtime/modules.h"

#include <fcntl.h>
#include <gnu/libc-version.h>
#include <limits.h>
#include <pthread.h>
#include <string.h>
#include <sys/auxv.h>

#include "runtime/linkage.h"
#include "runtime/os/loaded_object.h"
#include "runtime/os/lock.h"
#include "runtime/os/proc.h"
#include "runtime/os/sys.h"
#include "runtime/os/table.h"
#include "runtime/pages.h"
#include "runtime/records.h"

enum {
    MAX_PATH = REGION_MAX_RECORD - sizeof(struct region_module)
};

struct fixed_modules fixed_modules;

static struct lock modules_lock;
static struct table loaded;    /* link_map -> tag: the record, 0 once unloaded; value: its CFI segment, packed */
static struct table published; /* hash of a record's content -> tag: the record */
static _Atomic bool has_generated_code;
static char executable[MAX_PATH];
static uintptr_t vdso; /* getauxval() would set errno where there is none */

static union {
    struct region_module module;
    char bytes[REGION_MAX_RECORD];
} draft;

struct address_range module_range(uintptr_t address)
{
    struct loaded_object object;
    if (!loaded_object_find(address, &object))
        return (struct address_range){0};
    return (struct address_range){object.start, object.end - object.start};
}

void modules_init(void)
{
    loaded_objects_init(linkage_is_late());
    clock_init();
    vdso = getauxval(AT_SYSINFO_EHDR);
    fixed_modules.loader = module_range(_r_debug.r_brk);
    fixed_modules.sonde = module_range((uintptr_t)modules_init);
    fixed_modules.libc = module_range((uintptr_t)gnu_get_libc_version());
    fixed_modules.pthread = module_range((uintptr_t)pthread_setspecific);

    /* Without AT_BASE the kernel ran the loader itself, and /proc/self/exe names that. */
    struct proc_mapping mapping;
    if (getauxval(AT_BASE) && sys(readlinkat, AT_FDCWD, "/proc/self/exe", executable, sizeof executable - 1) > 0)
        return;
    if (!proc_find_mapping(getauxval(AT_PHDR), &mapping, executable, sizeof executable) && getauxval(AT_EXECFN))
        strncpy(executable, (const char *)getauxval(AT_EXECFN), sizeof executable - 1);
}

const char *modules_executable(void)
{
    return executable;
}

static void read_build_id(const char *notes, size_t size, size_t alignment, struct region_module *module)
{
    for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= size;) {
        const ElfW(Nhdr) *note = (const ElfW(Nhdr) *)(notes + at);
        size_t content = round_up(at + sizeof *note + note->n_namesz, alignment);
        if (note->n_type == NT_GNU_BUILD_ID && note->n_namesz == sizeof "GNU" && content + note->n_descsz <= size &&
            note->n_descsz <= sizeof module->build_id && memcmp(note + 1, "GNU", sizeof "GNU") == 0) {
            module->build_id_size = note->n_descsz;
            memcpy(module->build_id, notes + content, note->n_descsz);
        }
        at = round_up(content + note->n_descsz, alignment);
    }
}

static void find_path(const struct link_map *map, struct region_module *module)
{
    const char *name = loaded_object_is_executable(map) ? executable : map->l_name;
    /* A relative name may be of a folder that the program has since left, and /proc/self would be the recorder. */
    struct proc_mapping mapping;
    bool usable = module->flags & REGION_MODULE_VDSO || (name[0] == '/' && strncmp(name, "/proc/", 6) != 0);
    if (!usable && proc_find_mapping(module->start, &mapping, module->path, MAX_PATH))
        return;
    size_t length = strnlen(name, MAX_PATH - 1);
    memcpy(module->path, name, length);
    module->path[length] = '\0';
}

/* Fills the draft, and returns the segment that holds the module's CFI. */
static struct address_range describe(const struct loaded_object *object)
{
    const struct link_map *map = object->map;
    struct region_module *module = &draft.module;
    *module = (struct region_module){.bias = map->l_addr, .start = object->start, .end = object->end};

    struct address_range cfi = {0};
    size_t count;
    const ElfW(Phdr) *segments = loaded_object_segments(object, &count);
    for (size_t i = 0; i < count; i++) {
        struct address_range range = {map->l_addr + segments[i].p_vaddr, segments[i].p_memsz};
        if (segments[i].p_type == PT_NOTE && sys_readable(range.start))
            read_build_id((const char *)range.start, range.size, segments[i].p_align == 8 ? 8 : 4, module);
        if (segments[i].p_type != PT_LOAD)
            continue;
        if (range_holds(range, object->eh_frame_hdr))
            cfi = range;
        /* For a module with gaps, the loader may have given the bounds of one segment. */
        if (range.start < module->start)
            module->start = range.start;
        if (range.start + range.size > module->end)
            module->end = range.start + range.size;
    }

    if (loaded_object_is_executable(map))
        module->flags |= REGION_MODULE_EXECUTABLE;
    else if (range_holds(fixed_modules.sonde, (uintptr_t)map->l_ld))
        module->flags |= REGION_MODULE_SONDE;
    if (module->start == vdso)
        module->flags |= REGION_MODULE_VDSO;
    find_path(map, module);
    return cfi;
}

/* A plugin that is loaded again and again at one address keeps its record. */
static region_ref publish_draft(void)
{
    const char *content = draft.bytes + sizeof(struct region_record);
    size_t size = (size_t)(strchr(draft.module.path, '\0') + 1 - content);
    uint64_t hash = 0;
    for (size_t i = 0; i < size; i++)
        hash = (hash + (unsigned char)content[i]) * GOLDEN_RATIO;
    const struct table_entry *known = table_find(&published, hash | 1, (uint32_t)size);
    if (known && memcmp((struct region_record *)region_at(known->tag) + 1, content, size) == 0)
        return known->tag;

    region_ref ref;
    struct region_record *record = record_reserve(REGION_PAGE_KEPT, sizeof *record + size, &ref);
    if (!record)
        return 0;
    memcpy(record + 1, content, size);
    record_publish(record, REGION_RECORD_MODULE);
    table_put(&published, (struct table_entry){.key = hash | 1, .subkey = (uint32_t)size, .tag = ref});
    return ref;
}

/* The CFI segment is kept as its distances, down and up, from the .eh_frame_hdr inside it. */
static struct table_entry load(const struct loaded_object *object)
{
    struct table_entry entry = {.key = (uintptr_t)object->map};
    const struct table_entry *known = table_find(&loaded, entry.key, 0);
    if (known && known->tag)
        return *known;
    struct address_range cfi = describe(object);
    uintptr_t below = object->eh_frame_hdr - cfi.start, above = cfi.size - below;
    if (cfi.size)
        entry.value = (below < UINT32_MAX ? below : UINT32_MAX) << 32 | (above < UINT32_MAX ? above : UINT32_MAX);
    entry.tag = publish_draft();
    table_put(&loaded, entry);
    return entry;
}

bool module_find(uintptr_t address, struct module *module)
{
    if (!lock_acquire(&modules_lock))
        return false;
    /* The loader's free() waits for this lock, so no entry of its list goes away during the search. */
    struct loaded_object object;
    bool is_found = loaded_object_find(address, &object);
    struct table_entry entry = is_found ? load(&object) : (struct table_entry){0};
    lock_release(&modules_lock);
    if (!is_found)
        return false;

    uintptr_t index = entry.value ? object.eh_frame_hdr : 0;
    module->ref = entry.tag;
    module->cfi = (struct unwind_module){
        .eh_frame_hdr = index, .low = index - (entry.value >> 32), .high = index + (uint32_t)entry.value};
    return true;
}

void modules_begin(bool all)
{
    lock_release(&modules_lock);
    table_clear(&loaded);
    table_clear(&published);
    struct module module;
    module_find(getauxval(AT_ENTRY), &module);
    for (const struct link_map *map = _r_debug.r_map; all && map; map = map->l_next)
        module_find((uintptr_t)map->l_ld, &module);
}

/* The loader still holds its lock, so nothing can be loaded at the address before the threads see the new gate. */
static void forget(struct table_entry *entry)
{
    entry->tag = 0;
    region_header()->gate += REGION_GATE_STEP;
}

void modules_notice_free(const void *block)
{
    if (!lock_acquire(&modules_lock))
        return;
    struct table_entry *entry = table_find(&loaded, (uintptr_t)block, 0);
    if (entry && entry->tag)
        forget(entry);
    lock_release(&modules_lock);
}

void modules_note_generated_code(void)
{
    if (!load_relaxed(&has_generated_code))
        has_generated_code = true;
}

void modules_before_load(void)
{
    if (region_header() && atomic_exchange(&has_generated_code, false))
        region_header()->gate += REGION_GATE_STEP;
}

void modules_notice_unloads(void)
{
    if (!lock_acquire(&modules_lock))
        return;
    for (uint32_t i = 0; i < loaded.capacity; i++) {
        struct table_entry *entry = &loaded.entries[i];
        const struct region_module *module = entry->tag ? region_at(entry->tag) : NULL;
        if (module && !(module->flags & REGION_MODULE_EXECUTABLE) && !loaded_object_starts_at(module->start))
            forget(entry);
    }
    lock_release(&modules_lock);
}
