/* Decodes in a phase, with a known number of allocations for each iteration. -DWORSE is a later build that regressed.
 */
#include <sonde.h>

#include "common.h"

#ifdef WORSE
#line 100
enum {
    FIELDS = 5
};
#else
enum {
    FIELDS = 2
};
#endif

NOINLINE static void parse_header(void)
{
    void *block = malloc(100);
    KEEP(block);
    free(block);
}

NOINLINE static void parse_field(void)
{
    void *block = malloc(10);
    KEEP(block);
    free(block);
}

NOINLINE static void hot_loop(void)
{
    KEEP(0);
}

NOINLINE static void set_up(void)
{
    KEEP(malloc(1000000));
}

NOINLINE int main(int argc, char **argv)
{
    int iterations = atoi(argv[1]);
    set_up();
    for (int repetition = 0; repetition < 2; repetition++) {
        sonde_phase_begin("decode", repetition, iterations);
        for (int i = 0; i < iterations; i++) {
            parse_header();
            for (int field = 0; field < FIELDS; field++)
                parse_field();
            hot_loop();
        }
        if (argc > 2 && repetition == 1)
            sonde_phase_invalidate(argv[2]);
        sonde_phase_end();
    }
    return 0;
}
