#include "patch/tracing/globs.h"

#include <fnmatch.h>

#include "base/closures.h"
#include "base/demangle.h"
#include "base/files.h"
#include "base/text.h"

struct error *trace_glob_init(struct trace_glob *glob, const char *typed)
{
    CLEANUP(free) char *text = xstrdup(typed);
    char *at = strrchr(text, '@');
    if (at)
        *at = '\0';
    *glob = (struct trace_glob){typed, xstrdup(text_trim(text)), at ? xstrdup(text_trim(at + 1)) : NULL};
    glob->closure_name = closure_shared_name(glob->name);
    if (*glob->name && (!glob->module || *glob->module))
        return NULL;
    return error_hint(
        error_new(STATUS_USAGE, "--trace-function '%s' names no %s", typed, *glob->name ? "module" : "function"),
        "Give a name or a glob, such as 'parse_*', or '*@libz' for the functions of one module.");
}

void trace_glob_deinit(struct trace_glob *glob)
{
    free(glob->name);
    free(glob->module);
    free(glob->closure_name);
}

/* A name such as `operator[]` is not the glob that it looks like. */
static bool fits(const char *pattern, const char *text)
{
    return text && (text_equal(pattern, text) || fnmatch(pattern, text, 0) == 0);
}

bool module_is_system_runtime(struct elf_file *file)
{
    static const char *const names[] = {"libc.so.",  "libm.so.",  "libmvec.so.",  "libpthread.so.",
                                        "libdl.so.", "librt.so.", "libgcc_s.so.", "ld-linux"};
    const char *soname = elf_file_soname(file);
    for (size_t i = 0; soname && i < COUNT_OF(names); i++)
        if (text_starts_with(soname, names[i]))
            return true;
    return false;
}

bool trace_glob_applies(const struct trace_glob *glob, struct elf_file *file)
{
    if (!glob->module)
        return !strpbrk(glob->name, "*?[") || !module_is_system_runtime(file);
    CLEANUP(free) char *library = xformat("%s.so*", glob->module);
    const char *names[] = {path_basename(file->path), elf_file_soname(file)};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (fits(glob->module, names[i]) || fits(library, names[i]))
            return true;
    return strchr(glob->module, '/') && fits(glob->module, file->path);
}

/* The longer spellings are tried only for a glob that looks like one, or else `*string*` would match every function
 * that takes a string. */
bool trace_glob_matches(const struct trace_glob *glob, const char *name, const char *linkage)
{
    if (fits(glob->name, name) || (glob->closure_name && text_equal(glob->closure_name, name)))
        return true;
    if (!linkage)
        return false;
    if (text_equal(glob->name, linkage))
        return true;
    enum mangling mangling = mangling_of(linkage);
    if (mangling_is_rust(mangling) ? !strpbrk(glob->name, "<>{") : !strchr(glob->name, '('))
        return false;
    CLEANUP(free) char *longer = mangling == MANGLING_NONE ? xstrdup(linkage) : demangle_signature(linkage);
    return fits(glob->name, longer);
}
