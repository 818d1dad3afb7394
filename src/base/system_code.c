#include "base/system_code.h"

#include <fnmatch.h>
#include <stddef.h>

/* Where distributions and toolchains install libraries. Every list ends with NULL. */
static const char *const system_modules[] = {
    "/lib/*",  "/lib32/*",    "/lib64/*",          "/usr/lib*",      "/usr/local/lib*", "/nix/store/*", "/gnu/store/*",
    "/snap/*", "*/.rustup/*", "*/site-packages/*", "*/libsonde.so*", "*vdso*",          NULL,
};

/* Source that is compiled or inlined into the user's modules without being theirs. */
static const char *const system_sources[] = {
    "/usr/include/*",
    "/usr/local/include/*",
    "/usr/lib/*",
    "/usr/lib64/*",
    "/usr/bin/../*",
    "/usr/share/cargo/*",
    "/usr/src/rustc-*",
    "/nix/store/*",
    "*/include/c++/*",
    "*/lib/gcc/*",
    "*/lib/clang/*",
    "*/libgcc/*",
    "*/libstdc++-v3/*",
    "*../sysdeps/*",
    "/rustc/*",
    "/rust/deps/*",
    "*/rustc-[0-9]*/library/*",
    "*/rustc-[0-9]*/vendor/*",
    "*/lib/rustlib/*",
    "*/.rustup/*",
    "*cargo/registry/*",
    "*cargo/git/*",
    "*/registry/src/*crates.io-*",
    NULL,
};

bool matches_any(const char *const *patterns, const char *path)
{
    for (; *patterns; patterns++)
        if (fnmatch(*patterns, path, 0) == 0)
            return true;
    return false;
}

bool is_system_module(const char *path)
{
    return matches_any(system_modules, path);
}

bool is_system_source(const char *path)
{
    return matches_any(system_sources, path);
}

bool is_allocator_wrapper(const char *name)
{
    static const char *const patterns[] = {
        "*alloc",    "*alloc[0-9]*", "*alloc_zeroed", "*alloczero",     "*allocarray",
        "*malloc_*", "*calloc_*",    "*realloc_*",    "*memalign",      "*strdup",
        "*strndup",  "*memdup",      "*::allocate",   "*operator new*", NULL,
    };
    for (const char *const *pattern = patterns; *pattern; pattern++)
        if (fnmatch(*pattern, name, FNM_CASEFOLD) == 0)
            return true;
    return false;
}
