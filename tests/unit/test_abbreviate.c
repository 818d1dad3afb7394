/* Shortened names: what they keep, and that they always stand for the whole name. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "analysis/names/abbreviate.h"
#include "base/utf8.h"

static void the_telling_parts_are_kept(void **state __attribute__((unused)))
{
    static const struct {
        const char *name;
        size_t width;
        const char *shown;
    } cases[] = {
        {"std::vector<int, std::allocator<int> >::push_back", 30, "std::vector<…>::push_back"},
        {"store::Table::put(std::string const&, long)", 20, "store::Table::put(…)"},
        {"store::Table::operator<<", 20, "…Table::operator<<"},
        {"<alloc::vec::Vec<T, A> as core::clone::Clone>::clone", 30, "<…Vec<…> as …Clone>::clone"},
        {"<alloc::string::String as core::clone::Clone>::clone", 20, "<…String…>::clone"},
        {"server::routes::handle::{closure#1}", 12, "…handle::{closure#1}"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        CLEANUP(free) char *shown = abbreviate_name(cases[i].name, cases[i].width);
        assert_string_equal(shown, cases[i].shown);
    }
}

static void any_name_fits_its_width_and_its_abbreviation(void **state __attribute__((unused)))
{
    static const char *const pieces[] = {"std", "vector", "::", "::",   "<",        ">", "(",  ")",
                                         "{",   "}",      ", ", " as ", "operator", "é", "->", "a_long_word"};
    unsigned seed = 1;
    for (int round = 0; round < 2000; round++) {
        struct shown_name names[8];
        size_t width = 1 + (size_t)rand_r(&seed) % 40;
        for (size_t i = 0; i < COUNT_OF(names); i++) {
            struct buffer name = {0};
            for (int count = rand_r(&seed) % 20; count > 0; count--)
                buffer_puts(&name, pieces[(size_t)rand_r(&seed) % COUNT_OF(pieces)]);
            buffer_puts(&name, round % 2 ? "::the_same_function_in_each" : "");
            names[i] = (struct shown_name){buffer_take(&name), width};
        }
        abbreviate_names(names, COUNT_OF(names));
        for (size_t i = 0; i < COUNT_OF(names); i++) {
            assert_true(utf8_width(names[i].text) <= width);
            assert_true(abbreviation_fits(names[i].text, names[i].name));
            free((void *)names[i].name);
            free(names[i].text);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_telling_parts_are_kept),
        cmocka_unit_test(any_name_fits_its_width_and_its_abbreviation),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
