/* Holds the C side to the test vectors that it shares with the page. */
#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "analysis/comparison.h"
#include "analysis/standing_text.h"
#include "base/alloc.h"
#include "base/text.h"
#include "export/code_kind.h"

static char *total_of(const int64_t *numbers)
{
    struct standing standing = {METRIC_LIVE, (enum standing_kind)numbers[0], numbers[1], numbers[2],
                                numbers[3] < 0 ? UNKNOWN : numbers[3]};
    struct estimate figure = {numbers[4], (double)numbers[5]};
    return xformat("%s%s", standing_figure(&standing, figure).text, standing_mark(&standing).text);
}

static char *noise_of(const int64_t *numbers)
{
    const struct compared_run runs[] = {{.divisor = 1}, {.divisor = 1}};
    struct comparison comparison = {
        .sides = {{runs, 2}, {runs, 2}}, .spread_factor = (double)numbers[5], .bound = (double)numbers[6]};
    struct change change = {.variance = (double)numbers[4]};
    for (size_t i = 0; i < 4; i++)
        change_add(&change, &comparison, i < 2 ? BEFORE : AFTER, i % 2, (struct estimate){numbers[i]});
    return xformat("%.2f", change_margin(change));
}

static char *result_of(const char *formula, char *arguments)
{
    if (text_equal(formula, "shade"))
        return xformat("%.2f", code_shade(arguments));
    int64_t numbers[7];
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        numbers[i] = strtoll(arguments, &arguments, 10);
    struct estimate estimate = {numbers[0], (double)numbers[1]};
    enum metric metric = numbers[2] ? METRIC_GROWTH : METRIC_LIVE;
    if (text_equal(formula, "interval"))
        return xformat("%" PRId64 " %" PRId64, estimate_interval(estimate, metric).low,
                       estimate_interval(estimate, metric).high);
    if (text_equal(formula, "margin"))
        return xstrdup(format_margin(estimate, metric).text);
    if (text_equal(formula, "size"))
        return xstrdup(format_size(numbers[0]).text);
    if (text_equal(formula, "duration"))
        return xstrdup(format_duration(numbers[0]).text);
    if (text_equal(formula, "count"))
        return xstrdup(format_count(numbers[0]).text);
    if (text_equal(formula, "share"))
        return xstrdup(format_percent(percent_of(numbers[0], numbers[1])).text);
    if (text_equal(formula, "noise"))
        return noise_of(numbers);
    assert_string_equal(formula, "total");
    return total_of(numbers);
}

static void every_vector_holds(void **state __attribute__((unused)))
{
    FILE *vectors = fopen("tests/fixtures/formulas.tsv", "r");
    assert_non_null(vectors);
    size_t count = 0;
    for (char line[256], *rest; (rest = fgets(line, sizeof line, vectors));) {
        if (strchr("#\n", *line))
            continue;
        const char *formula = strsep(&rest, "\t");
        CLEANUP(free) char *result = result_of(formula, strsep(&rest, "\t"));
        assert_string_equal(result, strsep(&rest, "\n"));
        count++;
    }
    fclose(vectors);
    assert_true(count > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_vector_holds)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
