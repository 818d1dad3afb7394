// main > a > b > c, left early in each round; then main calls d, whose frame is larger than those three together.
// usage: trace_jumps throw|longjmp|signal ROUNDS    With -DINLINED, a, b and c share main's frame.
#include <csetjmp>
#include <csignal>
#include <cstring>

#include "common.h"

#ifdef INLINED
#define FRAME static inline __attribute__((always_inline))
#else
#define FRAME static NOINLINE
#endif

static sigjmp_buf landing;
static char how;

static NOINLINE void handler(int)
{
    siglongjmp(landing, 1);
}

static NOINLINE void leave()
{
    if (how == 't')
        throw 1;
    if (how == 'l')
        siglongjmp(landing, 1);
    raise(SIGUSR1);
}

FRAME void c()
{
    leave();
}

FRAME void b()
{
    try {
        c();
    } catch (int) {
        throw;
    }
}

FRAME void a()
{
    b();
}

static NOINLINE void d()
{
    char large[20000];
    KEEP(large);
}

int main(int argc, char **argv)
{
    CHECK(argc >= 3);
    how = argv[1][0];
    static char alternate[1 << 16];
    stack_t stack = {alternate, 0, sizeof alternate};
    sigaltstack(&stack, nullptr);
    struct sigaction action = {};
    action.sa_handler = handler;
    action.sa_flags = argc > 3 ? SA_ONSTACK : 0;
    sigaction(SIGUSR1, &action, nullptr);

    for (volatile int round = atoi(argv[2]); round > 0; round = round - 1) {
        try {
            if (!sigsetjmp(landing, how == 's'))
                a();
        } catch (int) {
        }
        d();
    }
}
