/* Prints the number of each signal that it gets, and ends after SIGTERM. */
#include "common.h"

#include <signal.h>

int main(void)
{
    static const int heard[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGWINCH};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < sizeof heard / sizeof *heard; i++)
        sigaddset(&set, heard[i]);
    sigprocmask(SIG_BLOCK, &set, NULL);
    setvbuf(stdout, NULL, _IOLBF, 0);
    KEEP(malloc(999));
    puts("ready");
    for (int signal = 0; signal != SIGTERM;) {
        CHECK(sigwait(&set, &signal) == 0);
        printf("got %d\n", signal);
    }
    return 9;
}
