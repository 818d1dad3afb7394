#include "record/memory/allocator_signature.h"

#include <fcntl.h>
#include <gelf.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"

enum {
    BLOCK_SIZE = 256 * 1024,
    BLOCK_OVERLAP = 64, /* more than the longest text, so that one block holds it whole */
    MOST_SEARCHED = 128 << 20,
    REMEMBERED_FILES = 16,
};

/* The first that a file has is the one that counts. Python has a copy of mimalloc, which it does not normally use. */
static const struct allocator_signature signatures[] = {
    {"PYTHONMALLOC", "Python's allocator of small objects", REGION_ALLOCATOR_OTHER, SIGNATURE_OBJECT_HEAP,
     "set PYTHONMALLOC=malloc to see them too"},
    {"ggc-min-heapsize", "GCC's garbage collector", REGION_ALLOCATOR_OTHER, SIGNATURE_OBJECT_HEAP,
     "the metric `mapped` shows what it takes from the kernel"},
    {"<jemalloc>: ", "jemalloc", REGION_ALLOCATOR_JEMALLOC},
    {"mimalloc: ", "mimalloc", REGION_ALLOCATOR_MIMALLOC},
    {"tcmalloc.max_total_thread_cache_bytes", "tcmalloc", REGION_ALLOCATOR_TCMALLOC},
    {"snmalloc", "snmalloc", REGION_ALLOCATOR_OTHER},
    {"Scudo ERROR: ", "Scudo", REGION_ALLOCATOR_OTHER},
    {"GC_MAXIMUM_HEAP_SIZE", "the Boehm garbage collector", REGION_ALLOCATOR_OTHER, SIGNATURE_ALLOCATOR,
     "the metric `mapped` shows what it takes from the kernel"},
    {"runtime: cannot allocate memory", "Go's garbage collector", REGION_ALLOCATOR_OTHER, SIGNATURE_ALLOCATOR,
     "Go's own profiler, runtime/pprof, sees that heap"},
    {"RUST_BACKTRACE", "a global allocator of its own", REGION_ALLOCATOR_OTHER, SIGNATURE_RUST},
};

DEFINE_CLEANUP(elf_end, Elf *)

/* Returns -1 unless it is a regular file. The path comes from the program, and could name a device or a pipe. */
static int open_module(pid_t pid, const char *path, struct stat *status)
{
    CLEANUP(free) char *in_root = xformat("/proc/%d/root%s", (int)pid, path);
    const char *found = stat(in_root, status) == 0 ? in_root : stat(path, status) == 0 ? path : NULL;
    return found && S_ISREG(status->st_mode) ? open(found, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
}

static Elf *begin_elf(int fd)
{
    elf_version(EV_CURRENT);
    return elf_begin(fd, ELF_C_READ, NULL);
}

static Elf_Scn *find_section(Elf *elf, const char *wanted, GElf_Shdr *header)
{
    size_t names;
    if (!elf || elf_getshdrstrndx(elf, &names) != 0)
        return NULL;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        const char *name = gelf_getshdr(section, header) ? elf_strptr(elf, names, header->sh_name) : NULL;
        if (name && text_equal(name, wanted))
            return section;
    }
    return NULL;
}

/* Searches .rodata, or the whole of a file that has lost its section headers. */
static const struct allocator_signature *search(int fd)
{
    CLEANUP(elf_end) Elf *elf = begin_elf(fd);
    GElf_Shdr data;
    if (!find_section(elf, ".rodata", &data))
        data = (GElf_Shdr){.sh_size = MOST_SEARCHED};
    CLEANUP(free) char *block = xmalloc(BLOCK_SIZE);
    size_t best = COUNT_OF(signatures);
    for (uint64_t done = 0; done < MIN(data.sh_size, MOST_SEARCHED); done += BLOCK_SIZE - BLOCK_OVERLAP) {
        ssize_t size = pread(fd, block, MIN(BLOCK_SIZE, data.sh_size - done), (off_t)(data.sh_offset + done));
        if (size <= 0)
            break;
        for (size_t i = 0; i < best; i++)
            if (memmem(block, (size_t)size, signatures[i].text, strlen(signatures[i].text)))
                best = i;
    }
    return best < COUNT_OF(signatures) ? &signatures[best] : NULL;
}

const struct allocator_signature *allocator_signature_find(pid_t pid, const char *path)
{
    /* A build runs the same compiler over and over. */
    static struct {
        struct stat file;
        const struct allocator_signature *signature;
    } known[REMEMBERED_FILES];
    static size_t searches;

    struct stat file;
    CLEANUP(close) int fd = open_module(pid, path, &file);
    if (fd < 0)
        return NULL;
    for (size_t i = 0; i < MIN(searches, REMEMBERED_FILES); i++) {
        const struct stat *other = &known[i].file;
        if (other->st_dev == file.st_dev && other->st_ino == file.st_ino &&
            memcmp(&other->st_ctim, &file.st_ctim, sizeof file.st_ctim) == 0)
            return known[i].signature;
    }
    size_t slot = searches++ % REMEMBERED_FILES;
    known[slot].file = file;
    return known[slot].signature = search(fd);
}

/* A name also stands for those that go on with "_aligned", "_small" and the like. */
static const char *const allocating_functions[] = {
    "mallocx", "rallocx",        "tc_malloc",      "tc_calloc", "tc_realloc", "tc_memalign",
    "tc_new",  "tc_newarray",    "mi_malloc",      "mi_zalloc", "mi_calloc",  "mi_realloc",
    "mi_new",  "mi_heap_malloc", "mi_heap_zalloc", "mi_strdup", NULL};
static const char *const freeing_functions[] = {"dallocx", "sdallocx", "tc_free", "tc_delete", "mi_free", NULL};

static const char *find_function(const char *const *functions, const char *name)
{
    for (; *functions; functions++)
        if (text_starts_with(name, *functions) && strchr("_", name[strlen(*functions)]))
            return *functions;
    return NULL;
}

/* A weak import is left out, since it only shows that the file can do without the allocator. */
struct allocator_imports allocator_signature_imports(pid_t pid, const char *path)
{
    CLEANUP(close) int fd = open_module(pid, path, &(struct stat){0});
    CLEANUP(elf_end) Elf *elf = fd < 0 ? NULL : begin_elf(fd);
    GElf_Shdr header;
    Elf_Scn *section = find_section(elf, ".dynsym", &header);
    Elf_Data *symbols = section ? elf_getdata(section, NULL) : NULL;
    struct allocator_imports imports = {0};
    GElf_Sym symbol;
    for (int i = 0; symbols && gelf_getsym(symbols, i, &symbol); i++) {
        const char *name = elf_strptr(elf, header.sh_link, symbol.st_name);
        if (!name || symbol.st_shndx != SHN_UNDEF || GELF_ST_BIND(symbol.st_info) != STB_GLOBAL)
            continue;
        if (!imports.allocates && !text_ends_with(name, "_size")) /* mi_malloc_usable_size() allocates nothing */
            imports.allocates = find_function(allocating_functions, name);
        if (!imports.frees)
            imports.frees = find_function(freeing_functions, name);
    }
    return imports;
}
