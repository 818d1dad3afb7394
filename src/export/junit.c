#include "export/junit.h"

#include "base/escape.h"

static void put_attribute(struct buffer *xml, const char *name, const char *value)
{
    buffer_printf(xml, " %s=\"", name);
    escape_html(xml, value);
    buffer_putc(xml, '"');
}

static void put_case(struct buffer *xml, const struct judgement *judgement, const struct recording *recording)
{
    const char *element = (const char *[]){
        [OUTCOME_PASS] = "system-out", [OUTCOME_FAIL] = "failure", [OUTCOME_ERROR] = "error"}[judgement->outcome];
    CLEANUP(free) char *description = judgement_describe(judgement);
    buffer_puts(xml, "    <testcase classname=\"sonde.check\"");
    put_attribute(xml, "name", judgement->rule->text);
    buffer_printf(xml, ">\n      <%s", element);
    if (judgement->outcome != OUTCOME_PASS)
        put_attribute(xml, "message", description);
    buffer_putc(xml, '>');
    escape_html(xml, description);
    for (size_t i = 0; i < judgement->culprit_count; i++) {
        CLEANUP(free) char *culprit = culprit_describe(judgement, &judgement->culprits[i], recording);
        buffer_putc(xml, '\n');
        escape_html(xml, culprit);
    }
    buffer_printf(xml, "</%s>\n    </testcase>\n", element);
}

void junit_write(const struct judgement *judgements, size_t count, const struct recording *recording, FILE *out)
{
    size_t outcomes[OUTCOME_ERROR + 1] = {0};
    for (size_t i = 0; i < count; i++)
        outcomes[judgements[i].outcome]++;
    CLEANUP(buffer_deinit) struct buffer xml = {0};
    buffer_puts(&xml, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n  <testsuite");
    put_attribute(&xml, "name", recording->path);
    buffer_printf(&xml, " tests=\"%zu\" failures=\"%zu\" errors=\"%zu\" skipped=\"0\">\n", count,
                  outcomes[OUTCOME_FAIL], outcomes[OUTCOME_ERROR]);
    for (size_t i = 0; i < count; i++)
        put_case(&xml, &judgements[i], recording);
    buffer_puts(&xml, "  </testsuite>\n</testsuites>\n");
    fwrite(xml.data, 1, xml.length, out);
}
