/* What a walk from outside needs of an ELF file: its code segments, its build id and a copy of its CFI. A copy, because
 * a mapped file that is overwritten would kill the recorder. */
#pragma once

#include "base/map.h"
#include "base/vec.h"
#include "unwind/unwind.h"

enum {
    REMOTE_MAX_BUILD_ID = 64
};

struct remote_segment {
    uint64_t address, offset, size;
};

/* Addresses are ELF virtual addresses. */
struct remote_file {
    VEC(struct remote_segment) code;
    VEC(struct remote_segment) loaded; /* all of them, code or not */
    uint64_t low, high, entry;
    uint8_t build_id[REMOTE_MAX_BUILD_ID];
    size_t build_id_size;
    uint64_t build_id_address;
    struct unwind_module cfi; /* all zeros if there is none */
    uint8_t *cfi_bytes;
};

/* Each file is read once, however many processes load it. Zeroed, this is empty. */
struct remote_files {
    VEC(struct remote_file *) all;
    struct map by_identity; /* to an index in `all` */
};

void remote_files_deinit(struct remote_files *files);

/* Both give NULL for anything but an ELF file of this machine's word size. The result lasts as long as `files`. */
const struct remote_file *remote_file_read(struct remote_files *files, int fd);
/* For a module without a file: `memory` is /proc/PID/mem, and `base` is where the ELF header is mapped. */
const struct remote_file *remote_file_read_loaded(struct remote_files *files, int memory, uint64_t base,
                                                  uint64_t identity);

/* The load bias, given that the file's `offset` is mapped as code at `start`. False if it has no code there. */
bool remote_file_bias(const struct remote_file *file, uint64_t start, uint64_t offset, uint64_t *bias);

/* Whether some of the ELF virtual addresses from `start` up to `end` hold code. */
bool remote_file_has_code(const struct remote_file *file, uint64_t start, uint64_t end);

/* The load bias, if the file's `offset` is mapped at `start` as part of this segment. */
bool remote_segment_bias(const struct remote_segment *segment, uint64_t start, uint64_t offset, uint64_t *bias);

/* The module's CFI as a process that loaded it at `bias` has it. */
struct unwind_module remote_file_cfi(const struct remote_file *file, uint64_t bias);
