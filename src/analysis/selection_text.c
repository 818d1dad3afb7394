#include "analysis/selection_text.h"

#include "base/escape.h"

void selection_each_option(const struct selection *selection, void (*visit)(const char *option, void *context),
                           void *context)
{
    const struct {
        const char *name, *value;
    } options[] = {
        {"process", selection->process}, {"thread", selection->thread}, {"phase", selection->phase},
        {"focus", selection->focus},     {"ignore", selection->ignore}, {"wait-kind", selection->wait_kind},
    };
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        if (!options[i].value)
            continue;
        CLEANUP(buffer_deinit) struct buffer text = {0};
        buffer_printf(&text, "--%s ", options[i].name);
        escape_shell(&text, options[i].value);
        visit(buffer_text(&text), context);
    }
    if (selection->charge == CHARGE_OWN)
        visit("--own", context);
    if (selection->include_failed)
        visit("--include-failed", context);
}
