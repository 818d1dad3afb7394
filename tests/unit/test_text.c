/* Text in and out: quantities as people type them, escaping, and tables. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "base/clock.h"
#include "base/escape.h"
#include "base/units.h"
#include "text/table.h"

#define REFUSED INT64_C(-1)

static int64_t parsed(struct error *(*parse)(const char *, int64_t *), const char *text)
{
    int64_t value = 0;
    CLEANUP(error_free) struct error *error = parse(text, &value);
    return error && error->status == STATUS_USAGE ? REFUSED : value;
}

static void sizes_are_read_as_typed(void **state __attribute__((unused)))
{
    assert_int_equal(parsed(parse_size, "4096"), 4096);
    assert_int_equal(parsed(parse_size, "10MB"), 10000000);
    assert_int_equal(parsed(parse_size, " 10 mib\r"), 10 << 20);
    assert_int_equal(parsed(parse_size, "1.5K"), 1536);
    assert_int_equal(parsed(parse_size, "1,048,576 bytes"), 1 << 20);
    assert_int_equal(parsed(parse_size, "9223372036854775807"), INT64_MAX);
    static const char *const bad[] = {"",     "MB",   "-1",  "1,5M",     "0,500M", "1e3",
                                      "0x10", "1M1K", "1 2", "9999999T", "nan"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_int_equal(parsed(parse_size, bad[i]), REFUSED);
}

static void durations_and_counts_are_read_as_typed(void **state __attribute__((unused)))
{
    assert_int_equal(parsed(parse_duration, "250MS"), 250 * NS_PER_MS);
    assert_int_equal(parsed(parse_duration, ".1"), 100 * NS_PER_MS);
    assert_int_equal(parsed(parse_duration, "1h 30m"), 5400 * NS_PER_SECOND);
    assert_int_equal(parsed(parse_duration, "1h30"), REFUSED);
    assert_int_equal(parsed(parse_count, "1.5k"), 1500);
    assert_int_equal(parsed(parse_count, "1.5"), REFUSED);
}

static void quantities_round_into_the_next_unit(void **state __attribute__((unused)))
{
    assert_string_equal(format_size(1023).text, "1023 B");
    assert_string_equal(format_size(-1536).text, "-1.50 KiB");
    assert_string_equal(format_size((1 << 20) - 1).text, "1.00 MiB");
    assert_string_equal(format_duration(999999999).text, "1.00 s");
    assert_string_equal(format_duration(125 * NS_PER_SECOND).text, "2m 05s");
    assert_string_equal(format_count(INT64_MIN).text, "-9,223,372,036,854,775,808");
    assert_string_equal(format_percent(0.01).text, "<0.1%");
}

static void assert_escaped(void (*escape)(struct buffer *, const char *), const char *text, const char *expected)
{
    CLEANUP(buffer_deinit) struct buffer out = {0};
    escape(&out, text);
    assert_string_equal(buffer_text(&out), expected);
}

static void names_stay_text(void **state __attribute__((unused)))
{
    assert_escaped(escape_terminal, "\033[2J\n\xc2\x9b\xff", "\\x1b[2J\\n\\x9b\xef\xbf\xbd");
    assert_escaped(escape_csv, "=A1", "'=A1");
    assert_escaped(escape_csv, "f(\"a\", b)", "\"f(\"\"a\"\", b)\"");
    assert_escaped(escape_html, "<a b='&'>", "&lt;a b=&#39;&amp;&#39;&gt;");
    assert_escaped(escape_json, "</script>\"\\", "\\u003c/script>\\\"\\\\");
    assert_escaped(escape_shell, "it's", "'it'\\''s'");
}

static void assert_table(enum output_format format, const char *columns, const char *expected)
{
    CLEANUP(table_deinit) struct table table = {0};
    table_column(&table, (struct column){"bytes", "Size", CELL_BYTES});
    table_column(&table, (struct column){NULL, "", CELL_BAR});
    table_column(&table, (struct column){"name", "Name", CELL_TEXT, .shorten = SHORTEN_START});
    table_int(&table, -2048);
    table_real(&table, 25);
    table_text(&table, "/a/long/path/to/日本語.c");

    CLEANUP(free) char *text = NULL;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    setenv("NO_COLOR", "1", 1);
    setenv("COLUMNS", columns, 1);
    table_print(&table, format, stream);
    fclose(stream);
    assert_string_equal(text, expected);
}

static void tables_fit_people_and_keep_everything_for_machines(void **state __attribute__((unused)))
{
    assert_table(OUTPUT_TEXT, "80", "     Size       Name\n-2.00 KiB  ██▌  /a/long/path/to/日本語.c\n");
    assert_table(OUTPUT_TEXT, "24", "     Size  Name\n-2.00 KiB  …/to/日本語.c\n");
    assert_table(OUTPUT_CSV, "24", "bytes,name\n-2048,/a/long/path/to/日本語.c\n");
    assert_table(OUTPUT_JSON, "24",
                 "{\n  \"version\": 1,\n  \"rows\": [\n    {\n      \"bytes\": -2048,\n"
                 "      \"name\": \"/a/long/path/to/日本語.c\"\n    }\n  ]\n}\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_are_read_as_typed),
        cmocka_unit_test(durations_and_counts_are_read_as_typed),
        cmocka_unit_test(quantities_round_into_the_next_unit),
        cmocka_unit_test(names_stay_text),
        cmocka_unit_test(tables_fit_people_and_keep_everything_for_machines),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
