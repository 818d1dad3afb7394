#include "analysis/selection_text.h"

#include "analysis/shape.h"
#include "base/escape.h"

static void visit_option(const char *name, const char *value, void (*visit)(const char *option, void *context),
                         void *context)
{
    CLEANUP(buffer_deinit) struct buffer text = {0};
    buffer_printf(&text, "--%s ", name);
    escape_shell(&text, value);
    visit(buffer_text(&text), context);
}

static void visit_shape(const struct shape *shape, void (*visit)(const char *option, void *context), void *context)
{
    for (const char *const *pattern = shape->hide; pattern && *pattern; pattern++)
        visit_option("hide", *pattern, visit, context);
    if (shape->no_inline)
        visit("--no-inline", context);
    if (shape->fold_recursion)
        visit("--fold-recursion", context);
}

void selection_each_option(const struct selection *selection, void (*visit)(const char *option, void *context),
                           void *context)
{
    const struct {
        const char *name, *value;
    } options[] = {
        {"process", selection->process},
        {"thread", selection->thread},
        {"phase", selection->phase},
        {"wait-kind", selection->wait_kind},
    };
    for (size_t i = 0; i < COUNT_OF(options); i++)
        if (options[i].value)
            visit_option(options[i].name, options[i].value, visit, context);
    for (const char *const *pattern = selection->focus; pattern && *pattern; pattern++)
        visit_option("focus", *pattern, visit, context);
    for (const char *const *pattern = selection->ignore; pattern && *pattern; pattern++)
        visit_option("ignore", *pattern, visit, context);
    if (selection->shape)
        visit_shape(selection->shape, visit, context);
    for (size_t i = 0; i < selection->label_count; i++)
        visit_option("label", selection->labels[i], visit, context);
    if (selection->charge == CHARGE_OWN)
        visit("--own", context);
    if (selection->include_failed)
        visit("--include-failed", context);
}
