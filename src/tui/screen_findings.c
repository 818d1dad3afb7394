/* What stands out in the recording, and how far it can be trusted. */
#include "analysis/standing_text.h"
#include "tui/ui.h"

enum {
    INDENT = 12
};

static void add_item(struct prose *prose, const char *term, enum paint paint, const char *message, const char *remedy)
{
    prose_add(prose, term, INDENT, paint, message);
    if (remedy)
        prose_add(prose, NULL, INDENT, PAINT_DIM, remedy);
}

static void add_findings(struct prose *prose, const struct findings *findings)
{
    prose_add(prose, NULL, 1, PAINT_BOLD, "Findings");
    VEC_FOREACH (finding, &findings->items)
        add_item(prose, "   Found", PAINT_PLAIN, finding->message, finding->advice);
    CLEANUP(free) char *doubt = standing_explain(&findings->heap);
    if (doubt)
        add_item(prose, "   Unseen", PAINT_WARNING, doubt, NULL);
    else if (!findings->items.count)
        prose_add(prose, NULL, 3, PAINT_PLAIN, "Nothing stands out in how it uses memory or time.");
}

static void add_trust(struct prose *prose, const struct trust *trust)
{
    prose_add(prose, NULL, 1, PAINT_BOLD, "Trust");
    for (const struct trust_item *item = trust->items; item < trust->items + trust->item_count; item++)
        add_item(prose, item->is_warning ? "   Warning" : "   Note", item->is_warning ? PAINT_WARNING : PAINT_PLAIN,
                 item->message, item->remedy);
    if (trust->cpu_stacks.is_known) {
        CLEANUP(free)
        char *text = xformat("%s samples; %s of the time has a whole stack", format_count(trust->cpu_samples).text,
                             format_percent(100 - trust->cpu_stacks.incomplete - trust->cpu_stacks.truncated).text);
        add_item(prose, "   CPU", PAINT_PLAIN, text, NULL);
    }
    if (trust->heap_stacks.is_known) {
        CLEANUP(free)
        char *text = xformat("%s of allocations have a whole stack",
                             format_percent(100 - trust->heap_stacks.incomplete - trust->heap_stacks.truncated).text);
        add_item(prose, "   Heap", PAINT_PLAIN, text, NULL);
    }
}

static void draw(struct ui *ui, struct rect area)
{
    const struct findings *findings = model_findings(&ui->model);
    const struct trust *trust = model_trust(&ui->model);
    if (!findings || !trust) {
        draw_model_error(ui, area);
        return;
    }
    CLEANUP(prose_deinit) struct prose prose = {.width = area.width};
    struct pen pen = pen_at(take_top(&area, 1), 0);
    pen_print(&pen, PAINT_DIM, " %s", ui->recording->path);
    pen_filters(&pen, ui);
    add_findings(&prose, findings);
    prose_add(&prose, NULL, 0, PAINT_PLAIN, "");
    prose_add_locks(&prose, ui->recording, findings->locks);
    add_trust(&prose, trust);
    list_show_prose(ui, &ui->places[TAB_FINDINGS], area, &prose);
}

const struct screen findings_screen = {draw, {spike_keys, filter_keys, move_keys}};
