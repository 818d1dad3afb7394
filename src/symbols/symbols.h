/* Names code addresses: function, file, line and inlined frames.
 *
 * Nothing here fails: a module that cannot be read has a status and a hint, and its addresses have no frames. Modules,
 * frames and strings belong to the symbolizer and last until it is destroyed. One thread may call
 * symbolizer_open() and symbols_usual_path() while one other thread calls the rest. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct error;
struct symbolizer;
struct symbols_module;

struct symbols_options {
    const char *const *debug_dirs; /* searched before the system's; copied */
    size_t debug_dir_count;
    bool debuginfod; /* ask the servers in DEBUGINFOD_URLS for what is not on this machine */
};

/* What is known of a module from the process that loaded it. Only `path` is required. */
struct symbols_source {
    const char *path; /* absolute, as the process sees it */
    const uint8_t *build_id;
    size_t build_id_size;
    const char *root;     /* the process's root folder, such as /proc/PID/root */
    const char *fallback; /* another way to the same file, such as /proc/PID/exe */
    const void *image;    /* the whole ELF image, for a module without a file; copied */
    size_t image_size;
    bool is_vdso;      /* without `image`: use this process's own vdso, if the build ids match */
    int64_t loaded_by; /* Unix time in ns by which it was loaded, or 0. Without a build id, a later file is refused. */
};

enum symbols_status {
    SYMBOLS_FULL,       /* functions, files, lines and inlined frames */
    SYMBOLS_NAMES,      /* a symbol table: functions only */
    SYMBOLS_UNREADABLE, /* there is debug information, but some or all of it could not be read */
    SYMBOLS_STRIPPED,   /* exported functions only */
    SYMBOLS_MISSING,    /* the file cannot be read */
    SYMBOLS_MISMATCH,   /* the file is not the one that was loaded */
};

struct symbols_function {
    const char *name;    /* bare and demangled */
    const char *linkage; /* the mangled symbol; if C++ code has none, the name with its parameters; else NULL */
    const char *file;    /* of the definition; NULL if unknown */
    uint32_t line;       /* 0 if unknown */
};

struct symbols_frame {
    struct symbols_function function;
    const char *file; /* NULL if unknown */
    uint32_t line;    /* 0 if unknown */
};

/* Innermost first: every frame but the last was inlined. An address that no function covers has none. */
struct symbols_location {
    const struct symbols_frame *frames;
    size_t count;
};

/* Says so if a folder cannot be read, or debuginfod cannot be used. */
struct error *symbols_options_check(const struct symbols_options *options);

/* `options` may be NULL. */
struct symbolizer *symbolizer_create(const struct symbols_options *options);

/* Also saves what was learnt in the cache on disk. Accepts NULL. */
void symbolizer_destroy(struct symbolizer *symbolizer);

/* Pins the module's file, so call it as soon as the module is seen. It is cheap, reads no debug information and keeps
 * no descriptor. The same build at the same path always gives the same pointer; never NULL. */
struct symbols_module *symbolizer_open(struct symbolizer *symbolizer, const struct symbols_source *source);

/* The one path by which to show a module. The loader knows a library by a link such as /lib/libz.so.1, and /proc by the
 * file, /usr/lib/libz.so.1.2.13. Both become /usr/lib/libz.so.1: the real folder, and the name that the library gives
 * itself if that leads to it. */
const char *symbols_usual_path(const struct symbols_module *module);

/* Fills out[i] for the ELF virtual address addresses[i], in any order. Pass a return address less one. Each call has a
 * small fixed cost, and each distinct address is worked out once. */
void symbols_resolve(struct symbols_module *module, const uint64_t *addresses, size_t count,
                     struct symbols_location *out);

/* For an address that symbols_resolve() has just left without frames: where its function begins according to the
 * unwind tables, or else the address itself. */
uint64_t symbols_function_start(struct symbols_module *module, uint64_t address);

/* The name of the global variable that holds an ELF virtual address, for the caller to free, and where it starts. NULL
 * if there is none. */
char *symbols_variable(struct symbols_module *module, uint64_t address, uint64_t *start);

/* These two search for debug information, so ask only about modules that matter, and after resolving: a file that is
 * overwritten, or split debug information that turns out to be absent, changes the answer. */
enum symbols_status symbols_status(struct symbols_module *module);
const char *symbols_hint(struct symbols_module *module); /* how to get better names; NULL if there is no need */

/* The word that a recording stores: full, symbols, unreadable, stripped, missing or mismatch. */
const char *symbols_status_name(enum symbols_status status);

/* The name of every function in the module, inlined ones too, each ended by NUL, as one zstd frame. NULL if none. */
const void *symbols_function_names(struct symbols_module *module, size_t *size);
