/* Has functions with and without the tracing hooks, some of which run. */
#include "common.h"

#ifndef ROUNDS
#define ROUNDS 5
#endif

#define UNTRACED __attribute__((no_instrument_function))

static inline __attribute__((always_inline)) void helper(void)
{
    KEEP(0);
}

NOINLINE void step_called(void)
{
    KEEP(1);
}

NOINLINE void step_idle(void)
{
    KEEP(2);
}

NOINLINE UNTRACED void step_hidden(void)
{
    KEEP(3);
}

NOINLINE UNTRACED void hidden_with_helper(void)
{
    helper();
}

int main(int count, char **words)
{
    (void)words;
    for (int i = 0; i < ROUNDS; i++) {
        step_called();
        step_hidden();
        hidden_with_helper();
    }
    if (count > 1)
        step_idle();
    return 0;
}
