/* The parts of the symbolizer that need no ELF file: names, paths, ranges and perf maps. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "base/clock.h"
#include "base/files.h"
#include "replace_file.h"
#include "symbols/names.h"
#include "symbols/perf_map.h"
#include "symbols/range_map.h"
#include "symbols/source_path.h"

static void names_are_bare(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"main", "main"},
        {"parse.isra.0", "parse"},
        {"parse.constprop.0.part.1.cold", "parse"},
        {"parse.llvm.1234", "parse"},
        {"nested.0", "nested"},
        {"main._omp_fn.0", "main._omp_fn"},
        {"runtime.partial", "runtime.partial"},
        {"memcpy@@GLIBC_2.14", "memcpy"},
        {"__GI_exit", "exit"},
        {"_Zero", "_Zero"},
        {"_ZN2ns1S1fEi.cold", "ns::S::f"},
        {"_ZNK2ns1S4nameB5cxx11Ev", "ns::S::name"},
        {"_Z3maxIiET_S0_S0_", "max<int>"},
        {"_ZN12_GLOBAL__N_14workEv", "(anonymous namespace)::work"},
        {"_ZZNK1A1fEiENKUlvE_clEv", "A::f::{lambda()#1}::operator()"},
        {"_ZZ1fIiEvT_ENKUlvE_clEv", "f<int>::{lambda()#1}::operator()"},
        {"_ZNKSt8functionIFviEEclEi", "std::function<void (int)>::operator()"},
        {"_Znwm", "operator new"},
        {"_ZN4demo4main17h0123456789abcdefE.llvm.77", "demo::main"},
        {"_ZN45_$LT$demo..part..Id$u20$as$u20$demo..Show$GT$4show17h0123456789abcdefE",
         "<demo::part::Id as demo::Show>::show"},
        {"_RNvCs1234_4demo4main", "demo::main"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        CLEANUP(free) char *symbol = name_without_suffix(cases[i][0]);
        CLEANUP(free) char *name = name_bare(symbol);
        assert_string_equal(name, cases[i][1]);
    }
}

static void paths_are_normalized(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"/src/build", "../lib/./a.c", "/src/lib/a.c"},
        {"/src", "/usr//include/a.h", "/usr/include/a.h"},
        {"/", "../../a.c", "/a.c"},
        {"./malloc", "../sysdeps/a.c", "sysdeps/a.c"},
        {"a", "../../../.b/..c", "../../.b/..c"},
        {NULL, "./a b.c", "a b.c"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        CLEANUP(free) char *path = path_resolve(cases[i][0], cases[i][1]);
        assert_string_equal(path, cases[i][2]);
    }
}

static void ranges_agree_with_painting_an_array(void **state)
{
    (void)state;
    enum {
        SPAN = 200,
        LONGEST = 40
    };
    unsigned seed = 1;
    for (int round = 0; round < 50; round++) {
        struct range_map map = {0};
        uint32_t painted[SPAN + LONGEST] = {0};
        for (uint32_t value = 1; value <= 60; value++) {
            int start = rand_r(&seed) % SPAN, end = start + rand_r(&seed) % LONGEST;
            range_map_add(&map, start, end, value);
            for (int at = start; at < end; at++)
                painted[at] = value;
            for (size_t at = 0; value % 12 == 0 && at < COUNT_OF(painted); at++) {
                const struct range *range = range_map_find(&map, at);
                assert_int_equal(range ? range->value : 0, painted[at]);
            }
        }
        range_map_deinit(&map);
    }
}

static void perf_map_takes_lines_in_any_pieces(void **state)
{
    (void)state;
    static const char text[] = "1000 100 JS:*hot /app/a b.js:1:2\r\n\nnot a line\n-5 10 negative\n"
                               "0x2000 0x10 java.lang.String::length\n1040 10 newer\n3000 10 unfinished";
    for (size_t piece = 1; piece < sizeof text; piece += 7) {
        struct perf_map *map = perf_map_create(getpid(), 0);
        for (size_t at = 0; at < strlen(text); at += piece)
            perf_map_feed(map, text + at, MIN(piece, strlen(text) - at));
        assert_string_equal(perf_map_find(map, 0x10ff), "JS:*hot /app/a b.js:1:2");
        assert_string_equal(perf_map_find(map, 0x1040), "newer");
        assert_string_equal(perf_map_find(map, 0x2000), "java.lang.String::length");
        assert_null(perf_map_find(map, 0x1100));
        assert_null(perf_map_find(map, 0x3000));
        perf_map_destroy(map);
    }
}

static bool own_map_is_read(int64_t started)
{
    struct perf_map *map = perf_map_create(getpid(), started);
    perf_map_refresh(map);
    bool is_read = perf_map_find(map, 0x1000) != NULL;
    perf_map_destroy(map);
    return is_read;
}

static void perf_map_is_read_only_if_it_is_the_processes_own(void **state)
{
    (void)state;
    CLEANUP(free) char *path = xformat("/tmp/perf-%d.map", getpid());
    CLEANUP(free) char *moved = xformat("%s.moved", path);
    assert_null(replace_file(path, "1000 10 f\n", strlen("1000 10 f\n")));
    assert_true(own_map_is_read(0));
    assert_false(own_map_is_read(clock_realtime_ns() + NS_PER_SECOND));
    if (geteuid() == 0 && chown(path, 1234, 1234) == 0) {
        assert_false(own_map_is_read(0));
        assert_int_equal(chown(path, 0, 0), 0);
    }
    assert_int_equal(rename(path, moved), 0);
    assert_int_equal(symlink(moved, path), 0);
    assert_false(own_map_is_read(0));
    unlink(path);
    unlink(moved);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_are_bare),
        cmocka_unit_test(paths_are_normalized),
        cmocka_unit_test(ranges_agree_with_painting_an_array),
        cmocka_unit_test(perf_map_takes_lines_in_any_pieces),
        cmocka_unit_test(perf_map_is_read_only_if_it_is_the_processes_own),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
