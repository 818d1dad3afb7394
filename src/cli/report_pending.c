/* Empty parts of the report, which give way to their analyses at link time. */
#include "cli/report.h"

#define WEAK __attribute__((weak))
#pragma GCC diagnostic ignored "-Wunused-parameter"
WEAK struct error *findings_read(const struct recording *r, const struct selection *s, struct findings **out)
{
    *out = xcalloc(1, sizeof **out);
    return NULL;
}
WEAK void findings_destroy(struct findings *f)
{
    free(f);
}
WEAK struct error *leaks_read(const struct recording *r, const struct selection *s, const struct suppressions *u,
                              struct leaks **out)
{
    return NULL;
}
WEAK void leaks_destroy(struct leaks *l)
{
}
WEAK const char *leak_kind_name(enum leak_kind k)
{
    return "";
}
WEAK struct leak_amount leaks_lost(const struct leaks *l)
{
    return (struct leak_amount){0};
}
