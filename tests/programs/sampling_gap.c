/* Burns as much CPU with sampling on as off; or, given the library's path, only loads it. */
#include <dlfcn.h>
#include <time.h>

static void burn_until(double seconds)
{
    while ((double)clock() / CLOCKS_PER_SEC < seconds)
        for (volatile int i = 0; i < 100000; i++)
            continue;
}

int main(int argc, char **argv)
{
    if (argc > 1)
        return dlopen(argv[1], RTLD_NOW) ? 0 : 1;
    int (*stop)(void) = (int (*)(void))dlsym(RTLD_DEFAULT, "sonde_cpu_stop");
    burn_until(0.3);
    if (stop() != 0)
        return 1;
    burn_until(0.6);
    return 0;
}
