/* How the tracer sees a patched function return, with no shadow stack.
 *
 * The entry hook takes the return address off the stack and calls the function again from a stub. Each stub serves one
 * function and one return address, for ever, and one word in a table holds both. So nothing is kept for a call in
 * progress, and neither longjmp(), fork() nor a fiber that moves to another thread can confuse it. The stubs' unwind
 * table reads the same word, which takes exceptions and backtraces on to the real caller. */
#pragma once

#include "runtime/runtime.h"

enum {
    RETURN_STUB_SIZE = 16,
    RETURN_ADDRESS_BITS = 48, /* The rest of a word is the number of the function. */
};

/* The range is empty until a function has been patched. */
extern __attribute__((visibility("hidden"))) struct return_stubs {
    struct address_range code;
    _Atomic uint64_t *words; /* 0 while the stub is free */
} return_stubs;

INLINE bool return_stubs_hold(uintptr_t address)
{
    return range_holds(return_stubs.code, address);
}

INLINE uint64_t return_stub_word(uintptr_t address)
{
    return load_relaxed(&return_stubs.words[(address - return_stubs.code.start) / RETURN_STUB_SIZE]);
}

/* The real return address, for an address in a stub. */
INLINE uintptr_t return_stub_target(uintptr_t address)
{
    return return_stub_word(address) & ((UINT64_C(1) << RETURN_ADDRESS_BITS) - 1);
}
