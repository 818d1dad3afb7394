/* Functions that lie next to the wrong name. Built with -O0, which keeps their order, and with main exported. */
#include <stdlib.h>
#include <unistd.h>

void *volatile kept;

void exported_neighbour(void)
{
}

static void hidden(void)
{
    kept = malloc(1234);
}

__attribute__((noreturn)) void never_returns(void)
{
    hidden();
    _exit(0);
}

void ends_with_a_call(void)
{
    never_returns();
}

void follows_the_call(void)
{
}

int main(void)
{
    ends_with_a_call();
}
