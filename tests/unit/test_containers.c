/* The containers of base/, against plain arrays that do the same job slowly. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "base/buffer.h"
#include "base/cursor.h"
#include "base/hash.h"
#include "base/intern.h"
#include "base/sort.h"

static void map_agrees_with_an_array(void **state __attribute__((unused)))
{
    uint64_t expected[500] = {0}; /* 0 for a key that is absent */
    CLEANUP(map_deinit) struct map map = {0};
    for (uint64_t step = 1; step <= 100000; step++) {
        uint64_t random = hash_u64(hash_u64(step)), index = random % COUNT_OF(expected), value = 0;
        assert_int_equal(map_get(&map, index << 40, &value), expected[index] != 0);
        assert_int_equal(value, expected[index]);
        if (random >> 63) {
            map_put(&map, index << 40, expected[index] = step);
        } else {
            assert_int_equal(map_remove(&map, index << 40), expected[index] != 0);
            expected[index] = 0;
        }
    }

    map_put(&map, 0, expected[0] = 7);
    size_t visited = 0;
    struct map_entry entry;
    for (size_t at = 0; map_next(&map, &at, &entry); visited++) {
        assert_int_equal(entry.value, expected[entry.key >> 40]);
        expected[entry.key >> 40] = 0;
    }
    assert_int_equal(visited, map.count);
    for (size_t i = 0; i < COUNT_OF(expected); i++)
        assert_int_equal(expected[i], 0);
}

static void interned_strings_keep_their_id_and_address(void **state __attribute__((unused)))
{
    CLEANUP(interner_deinit) struct interner interner = {0};
    const char *empty = intern_text(&interner, "");
    for (uint32_t i = 0; i < 40000; i++) {
        CLEANUP(free) char *name = xformat("name%u", i % 20000);
        assert_int_equal(intern(&interner, name), i % 20000 + 1);
    }
    assert_ptr_equal(intern_text(&interner, ""), empty);
    assert_string_equal(interner_text(&interner, 8), "name7");
    assert_int_not_equal(intern_bytes(&interner, "a\0b", 3), intern_bytes(&interner, "a\0c", 3));
}

static void a_vector_can_push_its_own_item(void **state __attribute__((unused)))
{
    CLEANUP(vec_deinit) VEC(int) numbers = {0};
    VEC_PUSH(&numbers, 3);
    for (int i = 1; i < 1000; i++)
        VEC_PUSH(&numbers, numbers.items[0]);
    VEC_RESIZE(&numbers, 2000);
    int total = 0;
    VEC_FOREACH (number, &numbers)
        total += *number;
    assert_int_equal(total, 3000);
}

static void printf_appends_text_of_any_length(void **state __attribute__((unused)))
{
    for (int width = 1; width < 300; width++) {
        CLEANUP(buffer_deinit) struct buffer text = {0};
        buffer_puts(&text, "a");
        buffer_printf(&text, "%*s", width, "z");
        assert_int_equal(text.length, width + 1);
        assert_string_equal(text.data + width, "z");
    }
}

static void varints_come_back_and_cut_ones_fail(void **state __attribute__((unused)))
{
    static const int64_t values[] = {0, 1, -1, 63, 64, -65, 1 << 20, INT64_MAX, INT64_MIN};
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        CLEANUP(buffer_deinit) struct buffer bytes = {0};
        buffer_put_zigzag(&bytes, values[i]);
        struct cursor whole = cursor_over(bytes.data, bytes.length), cut = cursor_over(bytes.data, bytes.length - 1);
        assert_int_equal(cursor_zigzag(&whole), values[i]);
        assert_int_equal(cursor_zigzag(&cut), 0);
        assert_true(!whole.failed && cut.failed);
    }
    struct cursor too_wide = cursor_over("\xff\xff\xff\xff\xff\xff\xff\xff\xff\x02", 10);
    cursor_varint(&too_wide);
    assert_true(too_wide.failed);
}

static void sorting_by_key_keeps_the_order_of_equals(void **state __attribute__((unused)))
{
    const uint64_t masks[] = {0, 0xff, 0x0f0f, 0xf0000000000f000f, UINT64_MAX};
    for (size_t m = 0; m < COUNT_OF(masks); m++) {
        struct map_entry items[1000];
        for (size_t i = 0; i < COUNT_OF(items); i++)
            items[i] = (struct map_entry){hash_u64(i) & masks[m], i};
        sort_by_key(items, COUNT_OF(items), sizeof *items);
        for (const struct map_entry *item = items + 1; item < items + COUNT_OF(items); item++) {
            assert_int_equal(item->key, hash_u64(item->value) & masks[m]);
            assert_true(item[-1].key < item->key || (item[-1].key == item->key && item[-1].value < item->value));
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(map_agrees_with_an_array),
        cmocka_unit_test(interned_strings_keep_their_id_and_address),
        cmocka_unit_test(a_vector_can_push_its_own_item),
        cmocka_unit_test(sorting_by_key_keeps_the_order_of_equals),
        cmocka_unit_test(printf_appends_text_of_any_length),
        cmocka_unit_test(varints_come_back_and_cut_ones_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
