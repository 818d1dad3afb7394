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

/* False if there is none, or it cannot be parsed. */
bool fde_find(const struct unwind_module *module, uintptr_t address, struct fde *fde);
