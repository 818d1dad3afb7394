/* Reads the loader's list of modules in another process, and looks symbols up in them. The list may change meanwhile,
 * and the process may have overwritten it, so every loop is bounded and a module that cannot be read is passed over. */
#include "record/inject/target.h"

#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>

#include "base/files.h"
#include "base/vec.h"
#include "region/injection.h"

#define OUTSIDE_STILL_WORKS "Without --inject, sonde attach still gives its CPU, waiting and memory ledger."
#define INTERNAL_DLOPEN 0x80000000U /* glibc's __RTLD_DLOPEN */

enum {
    PAGE = 4096,
    MOST_MODULES = 1 << 14,
    MOST_SEGMENTS = 64,
    MOST_DYNAMIC_ENTRIES = 512,
    MOST_TABLE_SIZE = 1 << 20,
    LONGEST_CHAIN = 1 << 12,
    VERSION_HIDDEN = 0x8000,
    OLDEST_GLIBC = 31,
    LOADER_NAMESPACES = 16,
};

struct module {
    uint64_t bias;
    struct target_range range;
    uint64_t spare_code, spare_data;
    uint64_t symbols, names, names_size, versions, gnu_hash, sysv_hash;
};

static uint32_t read_32(const struct target *target, uint64_t address)
{
    uint32_t value;
    return target_read(target, address, &value, sizeof value) ? value : 0;
}

static void read_dynamic_section(const struct target *target, uint64_t address, struct module *module)
{
    Elf64_Dyn entry;
    for (int i = 0; i < MOST_DYNAMIC_ENTRIES && target_read(target, address, &entry, sizeof entry) && entry.d_tag;
         i++, address += sizeof entry) {
        /* The loader relocates these in place, unless the section is read-only. */
        uint64_t pointer = entry.d_un.d_ptr < module->bias ? entry.d_un.d_ptr + module->bias : entry.d_un.d_ptr;
        if (entry.d_tag == DT_SYMTAB)
            module->symbols = pointer;
        else if (entry.d_tag == DT_STRTAB)
            module->names = pointer;
        else if (entry.d_tag == DT_STRSZ)
            module->names_size = entry.d_un.d_val;
        else if (entry.d_tag == DT_VERSYM)
            module->versions = pointer;
        else if (entry.d_tag == DT_GNU_HASH)
            module->gnu_hash = pointer;
        else if (entry.d_tag == DT_HASH)
            module->sysv_hash = pointer;
    }
}

/* The last `size` bytes of a segment's last page, if the segment ends before them and no other begins in that page. */
static uint64_t spare_bytes(const Elf64_Phdr *segments, size_t count, size_t index, uint64_t bias, uint64_t size)
{
    uint64_t end = segments[index].p_vaddr + segments[index].p_memsz, page_end = (end + PAGE - 1) / PAGE * PAGE;
    for (size_t i = 0; i < count; i++) {
        bool shares_page =
            segments[i].p_type == PT_LOAD && segments[i].p_vaddr >= end && segments[i].p_vaddr < page_end;
        bool is_protected = segments[i].p_type == PT_GNU_RELRO && segments[i].p_vaddr < page_end &&
                            segments[i].p_vaddr + segments[i].p_memsz >= page_end;
        if (shares_page || is_protected)
            return 0;
    }
    return page_end - end >= size ? bias + page_end - size : 0;
}

static struct module read_module(const struct target *target, uint64_t bias, uint64_t headers, size_t count)
{
    struct module module = {.bias = bias};
    Elf64_Phdr segments[MOST_SEGMENTS];
    if (count > MOST_SEGMENTS || !target_read(target, headers, segments, count * sizeof *segments))
        return module;
    for (size_t i = 0; i < count; i++) {
        if (segments[i].p_type == PT_DYNAMIC)
            read_dynamic_section(target, bias + segments[i].p_vaddr, &module);
        if (segments[i].p_type != PT_LOAD)
            continue;
        if (!module.range.end)
            module.range.start = bias + segments[i].p_vaddr;
        module.range.end = bias + segments[i].p_vaddr + segments[i].p_memsz;
        if (segments[i].p_flags & PF_X)
            module.spare_code = spare_bytes(segments, count, i, bias, TARGET_SPARE_CODE);
        else if (segments[i].p_flags & PF_W)
            module.spare_data = spare_bytes(segments, count, i, bias, TARGET_SPARE_DATA);
    }
    return module;
}

/* A library is linked to start at 0, so its ELF header lies at its bias. */
static struct module read_library(const struct target *target, uint64_t bias, Elf64_Ehdr *header)
{
    if (!target_read(target, bias, header, sizeof *header) || memcmp(header->e_ident, ELFMAG, SELFMAG) != 0)
        return (struct module){0};
    return read_module(target, bias, bias + header->e_phoff, header->e_phnum);
}

/* ---- Symbols ---- */

static bool defines(const struct target *target, const struct module *module, uint32_t index, const char *name,
                    Elf64_Sym *symbol)
{
    char found[64];
    uint16_t version = 0;
    if (module->versions)
        target_read(target, module->versions + index * sizeof version, &version, sizeof version);
    return !(version & VERSION_HIDDEN) &&
           target_read(target, module->symbols + index * sizeof *symbol, symbol, sizeof *symbol) &&
           symbol->st_shndx != SHN_UNDEF &&
           target_read(target, module->names + symbol->st_name, found, strlen(name) + 1) &&
           memcmp(found, name, strlen(name) + 1) == 0;
}

static bool search_gnu_hash(const struct target *target, const struct module *module, const char *name,
                            Elf64_Sym *symbol)
{
    struct {
        uint32_t buckets, first_symbol, bloom_words, bloom_shift;
    } table;
    if (!target_read(target, module->gnu_hash, &table, sizeof table) || !table.buckets)
        return false;
    uint32_t hash = 5381;
    for (const char *c = name; *c; c++)
        hash = hash * 33 + (unsigned char)*c;
    uint64_t buckets = module->gnu_hash + sizeof table + table.bloom_words * sizeof(uint64_t);
    uint32_t index = read_32(target, buckets + hash % table.buckets * sizeof index);
    for (int i = 0; index && i < LONGEST_CHAIN; i++, index++) {
        uint32_t link = read_32(target, buckets + (table.buckets + index - table.first_symbol) * sizeof link);
        if ((link | 1) == (hash | 1) && defines(target, module, index, name, symbol))
            return true;
        if (link & 1)
            break;
    }
    return false;
}

/* Few modules have only the older table. Its second word is the number of symbols, which are then tried in turn. */
static bool find_symbol(const struct target *target, const struct module *module, const char *name, Elf64_Sym *symbol)
{
    if (module->gnu_hash)
        return search_gnu_hash(target, module, name, symbol);
    uint32_t count = module->sysv_hash ? read_32(target, module->sysv_hash + sizeof count) : 0;
    for (uint32_t index = 1; index < MIN(count, MOST_TABLE_SIZE); index++)
        if (defines(target, module, index, name, symbol))
            return true;
    return false;
}

static uint64_t address_of(const struct target *target, const struct module *module, const char *name)
{
    Elf64_Sym symbol;
    return find_symbol(target, module, name, &symbol) ? module->bias + symbol.st_value : 0;
}

/* ---- The C library ---- */

unsigned glibc_newest_minor(const char *names, size_t size)
{
    static const char prefix[] = "GLIBC_2.";
    unsigned newest = 0;
    for (const char *at = names, *end = names + size; (at = memmem(at, (size_t)(end - at), prefix, strlen(prefix)));) {
        unsigned minor = 0;
        for (at += strlen(prefix); at < end && *at >= '0' && *at <= '9'; at++)
            minor = minor * 10 + (unsigned)(*at - '0');
        newest = MAX(newest, minor);
    }
    return newest;
}

static void read_libc(struct target *target, const struct module *libc)
{
    size_t size = MIN(libc->names_size, MOST_TABLE_SIZE);
    CLEANUP(free) char *names = xmalloc(size + 1);
    target->glibc_minor = target_read(target, libc->names, names, size) ? glibc_newest_minor(names, size) : 0;
    target->libc = libc->range;
    struct target_functions *functions = &target->functions;
    functions->errno_location = address_of(target, libc, "__errno_location");
    functions->syscall = address_of(target, libc, "syscall");
    functions->clock_gettime = address_of(target, libc, "clock_gettime");
    functions->dlerror = address_of(target, libc, "dlerror");
    functions->dlopen = address_of(target, libc, functions->dlerror ? "dlopen" : "__libc_dlopen_mode");
    functions->dlopen_flags = RTLD_NOW | (functions->dlerror ? 0 : INTERNAL_DLOPEN);
    uint64_t message = address_of(target, libc, "__libc_dlerror_result"), number = address_of(target, libc, "errno");
    target->dlerror_from_errno = message && number ? (int64_t)(message - number) : 0;
}

/* The loader's variables have no names of their own. In every glibc so far, the number of namespaces in use is followed
 * by two recursive mutexes, and no other part of the variables looks like that. */
static uint64_t find_loader_lock(const struct target *target, const struct module *loader)
{
    struct {
        uint64_t namespaces;
        pthread_mutex_t locks[2];
    } candidate;
    Elf64_Sym globals;
    if (!find_symbol(target, loader, "_rtld_global", &globals) || globals.st_size > MOST_TABLE_SIZE)
        return 0;
    CLEANUP(free) char *bytes = xmalloc(globals.st_size + 1);
    if (!target_read(target, loader->bias + globals.st_value, bytes, globals.st_size))
        return 0;
    for (size_t at = 0; at + sizeof candidate <= globals.st_size; at += sizeof(uint64_t)) {
        memcpy(&candidate, bytes + at, sizeof candidate);
        bool fits = candidate.namespaces >= 1 && candidate.namespaces <= LOADER_NAMESPACES;
        for (size_t i = 0; i < COUNT_OF(candidate.locks); i++)
            fits &= candidate.locks[i].__data.__kind == PTHREAD_MUTEX_RECURSIVE &&
                    (unsigned)candidate.locks[i].__data.__lock <= 2 && !candidate.locks[i].__data.__list.__next;
        if (fits)
            return loader->bias + globals.st_value + at + sizeof candidate.namespaces;
    }
    return 0;
}

/* ---- The list ---- */

struct start_values {
    uint64_t headers, header_count, loader, vdso, stack_top;
};

static struct error *refuse_kind(const struct target *target, const char *kind, const char *remedy)
{
    return error_hint(error_new(STATUS_FAILED, "%s %s, so it cannot load Sonde's runtime", target->label, kind),
                      "%s" OUTSIDE_STILL_WORKS, remedy);
}

static struct error *still_loading(const struct target *target)
{
    struct error *error = error_new(STATUS_FAILED, "%s has not loaded a C library", target->label);
    error->errno_value = EAGAIN;
    return error_hint(error, "If it is only just starting, try again.");
}

static struct error *read_start_values(const struct target *target, struct start_values *out)
{
    CLEANUP(free) char *path = xformat("/proc/%d/auxv", (int)target->viewer);
    CLEANUP(buffer_deinit) struct buffer bytes = {0};
    error_free(file_read(path, MOST_TABLE_SIZE, &bytes));
    Elf64_auxv_t entry;
    for (size_t at = 0; at + sizeof entry <= bytes.length; at += sizeof entry) {
        memcpy(&entry, bytes.data + at, sizeof entry);
        if (entry.a_type > UINT32_MAX)
            return refuse_kind(target, "is a 32-bit program", "");
        uint64_t *member = entry.a_type == AT_PHDR           ? &out->headers
                           : entry.a_type == AT_PHNUM        ? &out->header_count
                           : entry.a_type == AT_BASE         ? &out->loader
                           : entry.a_type == AT_SYSINFO_EHDR ? &out->vdso
                           : entry.a_type == AT_RANDOM       ? &out->stack_top
                                                             : &(uint64_t){0};
        *member = entry.a_un.a_val;
    }
    return out->headers ? NULL : still_loading(target);
}

static void note_module(struct target *target, const struct module *module, bool is_executable, bool *has_malloc)
{
    bool is_libc = !target->libc.end && address_of(target, module, "gnu_get_libc_version");
    /* A module that comes before libc in the list was loaded with the program, and so stays. */
    if (!target->libc.end && module->range.start != target->vdso.start) {
        target->spare_code = module->spare_code ? module->spare_code : target->spare_code;
        if (module->range.start != target->loader.start) /* The loader allocates from the rest of its page. */
            target->spare_data = module->spare_data ? module->spare_data : target->spare_data;
    }
    if (is_libc)
        read_libc(target, module);
    if (!*has_malloc && address_of(target, module, "malloc")) {
        *has_malloc = true;
        target->has_built_in_malloc = is_executable;
        target->allocator = is_libc || is_executable ? (struct target_range){0} : module->range;
    }
    /* Before glibc 2.34 the functions for threads are in a library of their own. */
    if (!target->functions.mutex_timedlock && (is_libc || address_of(target, module, "__pthread_initialize_minimal"))) {
        target->functions.mutex_timedlock = address_of(target, module, "pthread_mutex_timedlock");
        target->functions.mutex_unlock = address_of(target, module, "pthread_mutex_unlock");
        target->libpthread = module->range;
    }
}

static void note_runtime(struct target *target, const struct link_map *map, uint64_t entry)
{
    char name[sizeof REGION_INJECTED_PREFIX - 1];
    target->has_runtime = true;
    if (target_read(target, (uintptr_t)map->l_name, name, sizeof name) &&
        memcmp(name, REGION_INJECTED_PREFIX, sizeof name) == 0)
        target->runtime_entry = map->l_addr + entry;
}

static void read_list(struct target *target, const struct start_values *start, uint64_t address)
{
    bool has_malloc = false;
    struct link_map map;
    for (int i = 0; i < MOST_MODULES && address && target_read(target, address, &map, sizeof map); i++) {
        Elf64_Ehdr header = {0};
        struct module module = i == 0 && start->loader
                                   ? read_module(target, map.l_addr, start->headers, start->header_count)
                                   : read_library(target, map.l_addr, &header);
        note_module(target, &module, i == 0, &has_malloc);
        if (i > 0 && address_of(target, &module, "sonde_heap_start"))
            note_runtime(target, &map, header.e_entry);
        else if (module.names && module.range.start != target->loader.start)
            VEC_PUSH(&target->modules, (struct target_module){module.range.start, (uintptr_t)map.l_name, module.names,
                                                              module.names_size, address_of(target, &module, "malloc"),
                                                              module.range.start == target->libc.start});
        address = (uintptr_t)map.l_next;
    }
}

struct error *target_read_modules(struct target *target)
{
    struct start_values start = {0};
    TRY(read_start_values(target, &start));
    /* Without a loader of its own, the program is either static or is the loader, started by name. */
    Elf64_Ehdr header;
    struct module loader = read_library(target, start.loader ? start.loader : start.headers / PAGE * PAGE, &header);
    if (!address_of(target, &loader, "_rtld_global"))
        return start.loader ? refuse_kind(target, "uses musl or another C library than glibc", "Build it with glibc. ")
                            : refuse_kind(target, "is statically linked", "Link it dynamically, or with libsonde.a. ");
    target->loader = loader.range;
    target->spare_code = loader.spare_code;
    target->vdso = read_library(target, start.vdso, &header).range;
    target->main_stack_top = start.stack_top;

    struct r_debug list = {0};
    target_read(target, address_of(target, &loader, "_r_debug"), &list, sizeof list);
    read_list(target, &start, (uintptr_t)list.r_map);
    if (!target->libc.end)
        return still_loading(target);
    target->loader_lock = find_loader_lock(target, &loader);
    /* glibc 2.31 added no version of its own on x86-64, and so looks like 2.30. */
    if (target->glibc_minor < OLDEST_GLIBC - 1)
        return refuse_kind(target, "has a glibc that is older than 2.31", "");
    const struct target_functions *functions = &target->functions;
    if (!target->loader_lock || !functions->dlopen || !functions->errno_location || !functions->syscall ||
        !functions->clock_gettime)
        return refuse_kind(target, "has a loader whose locks Sonde does not know",
                           "Start it with LD_PRELOAD=libsonde.so. ");
    if (!target->spare_code || !target->spare_data)
        return refuse_kind(target, "has no spare bytes in its modules for a detour",
                           "Start it with LD_PRELOAD=libsonde.so. ");
    return NULL;
}
