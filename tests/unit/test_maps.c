/* The parser of /proc/PID/maps. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "unwind/maps.h"

static void each_field_is_read_and_other_lines_are_skipped(void **state)
{
    (void)state;
    char text[] = "Rss: 4 kB\n"
                  "7f00-7f80 r-xs 0001a000 103:0a 4294967296       /a b (deleted)\n"
                  "7f80-7f80 rw-p 00000000 00:00 0\n"
                  "10000000000000000-10000000000000001 rw-p 00000000 00:00 0\n"
                  "ffffffffff600000-ffffffffff601000 -w-p 00000000 00:00 0";
    char *rest = text;
    struct maps_entry entry;
    assert_true(maps_next(&rest, &entry));
    assert_true(entry.start == 0x7f00 && entry.end == 0x7f80 && entry.offset == 0x1a000 && entry.inode == 1ULL << 32);
    assert_true(entry.readable && !entry.writable && entry.executable && entry.shared);
    assert_string_equal(entry.path, "/a b (deleted)");
    assert_true(maps_next(&rest, &entry));
    assert_true(entry.end == 0xffffffffff601000 && !entry.readable && entry.writable && !entry.shared);
    assert_string_equal(entry.path, "");
    assert_false(maps_next(&rest, &entry));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_field_is_read_and_other_lines_are_skipped)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
