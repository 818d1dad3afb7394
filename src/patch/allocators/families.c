#include "patch/allocators/families.h"

#include "base/macros.h"
#include "base/text.h"
#include "region/entries.h"

const struct known_function standard_functions[] = {
    {"malloc", REGION_ALLOCATE, "s"},
    {"calloc", REGION_ALLOCATE, "ns"},
    {"aligned_alloc", REGION_ALLOCATE, "-s"},
    {"memalign", REGION_ALLOCATE, "-s"},
    {"valloc", REGION_ALLOCATE, "s"},
    {"pvalloc", REGION_ALLOCATE, "s"},
    {"posix_memalign", REGION_ALLOCATE_INTO, "p-s"},
    {"realloc", REGION_REALLOCATE, "ps"},
    {"reallocarray", REGION_REALLOCATE, "pns"},
    {"free", REGION_FREE, "p"},
    {"cfree", REGION_FREE, "p"},
    {"free_sized", REGION_FREE, "p-"},
    {"free_aligned_sized", REGION_FREE, "p--"},
    {0},
};

#define NEW(name, arguments)               \
    {"_Znw" name, REGION_NEW, arguments},  \
    {                                      \
        "_Zna" name, REGION_NEW, arguments \
    }
#define DELETE(name, arguments)             \
    {"_Zdl" name, REGION_FREE, arguments},  \
    {                                       \
        "_Zda" name, REGION_FREE, arguments \
    }

const struct known_function cxx_operators[] = {
    NEW("m", "s"),
    NEW("mRKSt9nothrow_t", "s-"),
    NEW("mSt11align_val_t", "s-"),
    NEW("mSt11align_val_tRKSt9nothrow_t", "s--"),
    DELETE("Pv", "p"),
    DELETE("Pvm", "p-"),
    DELETE("PvRKSt9nothrow_t", "p-"),
    DELETE("PvSt11align_val_t", "p-"),
    DELETE("PvmSt11align_val_t", "p--"),
    DELETE("PvSt11align_val_tRKSt9nothrow_t", "p--"),
    {0},
};

const struct known_function mapping_functions[] = {
    {"mmap", REGION_MMAP, "------"},
    {"mmap64", REGION_MMAP, "------"},
    {"munmap", REGION_MUNMAP, "--"},
    {"mremap", REGION_MREMAP, "-----"},
    {0},
};

/* Each family has the standard functions too, under its prefix and stem. */

static const struct known_function jemalloc_functions[] = {
    {"mallocx", REGION_ALLOCATE, "s-"},
    {"rallocx", REGION_REALLOCATE, "ps-"},
    {"xallocx", REGION_RESIZE, "ps--"},
    {"dallocx", REGION_FREE, "p-"},
    {"sdallocx", REGION_FREE, "p--"},
    /* The copy in Redis 8 has these too. */
    {"malloc_with_usize", REGION_ALLOCATE, "s-"},
    {"calloc_with_usize", REGION_ALLOCATE, "ns-"},
    {"realloc_with_usize", REGION_REALLOCATE, "ps--"},
    {"free_with_usize", REGION_FREE, "p-"},
    {0},
};

static const struct known_function tcmalloc_functions[] = {
    {"malloc_skip_new_handler", REGION_ALLOCATE, "s"},
    {"new", REGION_NEW, "s"},
    {"newarray", REGION_NEW, "s"},
    {"new_nothrow", REGION_NEW, "s-"},
    {"newarray_nothrow", REGION_NEW, "s-"},
    {"new_aligned", REGION_NEW, "s-"},
    {"newarray_aligned", REGION_NEW, "s-"},
    {"new_aligned_nothrow", REGION_NEW, "s--"},
    {"newarray_aligned_nothrow", REGION_NEW, "s--"},
    {"delete", REGION_FREE, "p"},
    {"deletearray", REGION_FREE, "p"},
    {"delete_sized", REGION_FREE, "p-"},
    {"deletearray_sized", REGION_FREE, "p-"},
    {"delete_nothrow", REGION_FREE, "p-"},
    {"deletearray_nothrow", REGION_FREE, "p-"},
    {"delete_aligned", REGION_FREE, "p-"},
    {"deletearray_aligned", REGION_FREE, "p-"},
    {"delete_sized_aligned", REGION_FREE, "p--"},
    {"deletearray_sized_aligned", REGION_FREE, "p--"},
    {"delete_aligned_nothrow", REGION_FREE, "p--"},
    {"deletearray_aligned_nothrow", REGION_FREE, "p--"},
    {0},
};

static const struct known_function mimalloc_functions[] = {
    {"malloc", REGION_ALLOCATE, "s", WITH_HEAP | WITH_ALIGNMENT},
    {"zalloc", REGION_ALLOCATE, "s", WITH_HEAP | WITH_ALIGNMENT},
    {"calloc", REGION_ALLOCATE, "ns", WITH_HEAP | WITH_ALIGNMENT},
    {"mallocn", REGION_ALLOCATE, "ns", WITH_HEAP},
    {"malloc_small", REGION_ALLOCATE, "s", WITH_HEAP},
    {"zalloc_small", REGION_ALLOCATE, "s", WITH_HEAP},
    {"umalloc", REGION_ALLOCATE, "s-", WITH_ALIGNMENT},
    {"uzalloc", REGION_ALLOCATE, "s-", WITH_ALIGNMENT},
    {"ucalloc", REGION_ALLOCATE, "ns-"},
    {"umalloc_small", REGION_ALLOCATE, "s-"},
    {"uzalloc_small", REGION_ALLOCATE, "s-"},
    {"new", REGION_NEW, "s", WITH_ALIGNMENT},
    {"new_nothrow", REGION_NEW, "s"},
    {"new_aligned_nothrow", REGION_NEW, "s-"},
    {"new_n", REGION_NEW, "ns"},
    {"alloc_new", REGION_NEW, "s", WITH_HEAP},
    {"alloc_new_n", REGION_NEW, "ns", WITH_HEAP},
    {"alloc_new_nothrow", REGION_NEW, "s", WITH_HEAP},
    {"strdup", REGION_COPY_STRING, "-", WITH_HEAP},
    {"strndup", REGION_COPY_STRING, "--", WITH_HEAP},
    {"mbsdup", REGION_COPY_STRING, "-"},
    {"realpath", REGION_COPY_STRING, "-p", WITH_HEAP},
    {"wcsdup", REGION_COPY_WIDE_STRING, "-"},
    {"realloc", REGION_REALLOCATE, "ps", WITH_HEAP | WITH_ALIGNMENT},
    {"rezalloc", REGION_REALLOCATE, "ps", WITH_HEAP | WITH_ALIGNMENT},
    {"recalloc", REGION_REALLOCATE, "pns", WITH_HEAP | WITH_ALIGNMENT},
    {"reallocn", REGION_REALLOCATE, "pns", WITH_HEAP},
    {"urealloc", REGION_REALLOCATE, "ps--"},
    {"new_realloc", REGION_REALLOCATE, "ps"},
    {"new_reallocn", REGION_REALLOCATE, "pns"},
    {"aligned_recalloc", REGION_REALLOCATE, "pns-"},
    {"aligned_offset_recalloc", REGION_REALLOCATE, "pns--"},
    {"reallocf", REGION_REALLOCATE_OR_FREE, "ps", WITH_HEAP},
    {"reallocarr", REGION_REALLOCATE_INTO, "pns"},
    {"expand", REGION_REALLOCATE, "ps", IS_OPTIONAL},
    {"_expand", REGION_REALLOCATE, "ps", IS_OPTIONAL},
    {"free", REGION_FREE, "p", WITH_ALIGNMENT},
    {"free_size", REGION_FREE, "p-", WITH_ALIGNMENT},
    {"free_small", REGION_FREE, "p"},
    {"free_small_nonnull", REGION_FREE, "p"},
    {"free_small_local", REGION_FREE, "p"},
    {"free_small_local_nonnull", REGION_FREE, "p"},
    {"ufree", REGION_FREE, "p-"},
    {"heap_destroy", REGION_DESTROY_HEAP, "-"},
    {"heap_new", REGION_KEEP_BOOKS, "", IS_OPTIONAL},
    {"heap_new_in_arena", REGION_KEEP_BOOKS, "-", IS_OPTIONAL},
    {"heap_new_ex", REGION_KEEP_BOOKS, "---", IS_OPTIONAL},
    {"heap_delete", REGION_KEEP_BOOKS, "-", IS_OPTIONAL},
    {"theap_delete", REGION_KEEP_BOOKS, "-", IS_OPTIONAL},
    {0},
};

const struct family families[] = {
    {
        .id = REGION_ALLOCATOR_JEMALLOC,
        .library = "libjemalloc",
        .text = "<jemalloc>: ",
        .signs = CHOICES("mallocx", "sdallocx", "mallctl", "malloc_message"),
        .stem = "",
        .functions = jemalloc_functions,
        .controls = {[REGION_CONTROL_USABLE_SIZE] = "malloc_usable_size", [REGION_CONTROL_MALLCTL] = "mallctl"},
        .inner_names =
            CHOICES("je_", "os_pages_", "pages_commit", "pages_map", "jemalloc_", "fallback_impl", "fallbackNewImpl"),
        .slow_paths = CHOICES("malloc_default", "free_default", "sdallocx_default"),
    },
    {
        .id = REGION_ALLOCATOR_TCMALLOC,
        .library = "libtcmalloc",
        .text = "tcmalloc.max_total_thread_cache_bytes",
        .signs = CHOICES("tc_malloc", "tc_free"),
        .stem = "tc_",
        .functions = tcmalloc_functions,
        .controls = {[REGION_CONTROL_USABLE_SIZE] = "tc_malloc_size",
                     [REGION_CONTROL_GET_PROPERTY] = "MallocExtension_GetNumericProperty",
                     [REGION_CONTROL_RELEASE_FREE_MEMORY] = "MallocExtension_ReleaseFreeMemory"},
        .inner_names = CHOICES("tc_", "tcmalloc", "TCMalloc", "MallocExtension", "MallocHook", "MmapSysAllocator",
                               "SbrkSysAllocator", "DefaultSysAllocator", "LowLevelAlloc", "InitModule"),
        .slow_paths = CHOICES("allocate_full_malloc_oom", "allocate_full_cpp_throw_oom"),
    },
    {
        .id = REGION_ALLOCATOR_MIMALLOC,
        .library = "libmimalloc",
        .text = "mimalloc: ",
        .signs = CHOICES("mi_malloc", "mi_malloc_aligned", "mi_free"),
        .stem = "mi_",
        .functions = mimalloc_functions,
        .controls = {[REGION_CONTROL_USABLE_SIZE] = "mi_usable_size",
                     [REGION_CONTROL_PROCESS_INFO] = "mi_process_info",
                     [REGION_CONTROL_COLLECT] = "mi_collect",
                     [REGION_CONTROL_VISIT_BLOCKS] = "mi_heap_visit_blocks"},
        .inner_names = CHOICES("mi_", "unix_mmap"),
        .slow_paths = CHOICES("mi_malloc_generic", "mi_free_generic", "mi_free_generic_local", "mi_free_generic_mt"),
    },
    {.id = REGION_ALLOCATOR_OTHER, .stem = ""},
};

static uint8_t place_of(const struct known_function *function, char letter, unsigned before)
{
    const char *found = strchr(function->arguments, letter);
    return found ? (uint8_t)(found - function->arguments + before) : REGION_NO_ARGUMENT;
}

/* A leak suppression may name the function that allocated. Those that are not standard go by the nearest that is. */
static enum region_entry nearest_entry(const struct known_function *function)
{
#define ENTRY_NAME(name) #name,
    static const char *const names[] = {REGION_ENTRIES(ENTRY_NAME)};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (text_equal(names[i], function->name))
            return i;
    if (function->action == REGION_NEW)
        return text_starts_with(function->name, "newarray") ? REGION_ENTRY__Znam : REGION_ENTRY__Znwm;
    return strstr(function->arguments, "p") && function->action != REGION_COPY_STRING ? REGION_ENTRY_realloc
                                                                                      : REGION_ENTRY_malloc;
}

struct region_signature signature_of(const struct known_function *function, unsigned before, unsigned after)
{
    return (struct region_signature){
        .action = function->action,
        .entry = nearest_entry(function),
        .argument_count = (uint8_t)(before + strlen(function->arguments) + after),
        .has_offset = after == 2 || strstr(function->name, "offset"),
        .block = place_of(function, 'p', before),
        .size = place_of(function, 's', before),
        .count = place_of(function, 'n', before),
    };
}
