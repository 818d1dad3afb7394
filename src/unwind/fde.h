/* Finds the frame description entry (FDE) that covers an address, with what its common entry (CIE) adds. */
#pragma once

#include "unwind/cursor.h"

struct cie {
    struct cursor instructions;
    uint64_t code_alignment, data_alignment; /* the second is signed, in two's complement */
    uint8_t return_column;
    uint8_t pointer_encoding;
    bool has_augmentation_data;
    bool signal_frame;
};

struct fde {
    struct cie cie;
    struct cursor instructions;
    uintptr_t start, size; /* the code that it covers */
};

/* A row of the sorted table in .eh_frame_hdr, in the one encoding that linkers write: offsets from the header. */
struct table_row {
    int32_t code, fde;
};
#define TABLE_ENCODING (ENCODING_FROM_HEADER | ENCODING_S32)

/* Returns false if no entry covers the address, or if it cannot be parsed. */
bool fde_find(const struct unwind_module *module, uintptr_t address, struct fde *fde);

/* Parses the next sound FDE of a section, and returns its address; 0 at the end. */
uintptr_t fde_next(const struct unwind_module *module, struct cursor *section, struct fde *fde);
