/* Choosing from a list: the metric, the rows, a process, a thread, a phase or a kind of wait. */
#include "base/text.h"
#include "tui/ui.h"

enum {
    NAME_WIDTH = 22
};

/* In a list of processes, threads, phases or kinds of wait, the key 0 stands for all of them. */
struct choice {
    const char *name;
    char *remark;
    bool is_current;
};

struct choices {
    struct ui *ui;
    VEC(struct choice) items;
    VEC(uint32_t) keys;
};

/* Adds a choice, and takes ownership of `remark`. */
static void offer(struct choices *choices, uint32_t key, const char *name, char *remark, bool is_current)
{
    if (!ui_matches(choices->ui, name) && !ui_matches(choices->ui, remark)) {
        free(remark);
        return;
    }
    VEC_PUSH(&choices->items, {name, remark, is_current});
    VEC_PUSH(&choices->keys, key);
}

static void offer_metrics(struct choices *choices, const struct ui *ui)
{
    for (enum tab tab = 0; tab < TAB_COUNT; tab++) {
        enum metric metrics[METRIC_LIMIT];
        for (size_t i = 0, count = topic_metrics(tabs[tab].topic, metrics); i < count; i++) {
            const struct metric_info *info = metric_info(metrics[i]);
            if (recording_has(ui->recording, metrics[i]))
                offer(choices, metrics[i], info->name, xstrdup(info->meaning), metrics[i] == ui_metric(ui));
        }
    }
}

static void offer_groupings(struct choices *choices, const struct ui *ui)
{
    for (enum group_by by = 0; by <= GROUP_BY_PROCESS; by++)
        offer(choices, by, group_by_name(by), xstrdup(""), by == ui->table.by);
}

static struct formatted format_cpu(int64_t time)
{
    struct formatted out = {""};
    if (time != UNKNOWN)
        snprintf(out.text, sizeof out.text, "CPU %.24s", format_duration(time).text);
    return out;
}

static void offer_processes(struct choices *choices, const struct ui *ui)
{
    offer(choices, 0, "all processes", xstrdup(""), !ui->selection.process_id);
    for (uint32_t id = 1; id < ui->recording->process_count; id++) {
        const struct process *process = &ui->recording->processes[id];
        offer(choices, id, process->name,
              xformat("pid %-8lld %-12s %s", (long long)process->pid, format_cpu(process->cpu_time).text,
                      process->title ? process->title : process->command),
              id == ui->selection.process_id);
    }
}

static void offer_threads(struct choices *choices, const struct ui *ui)
{
    offer(choices, 0, "all threads", xstrdup(""), !ui->selection.thread_id);
    for (uint32_t id = 1; id < ui->recording->thread_count; id++) {
        const struct thread *thread = &ui->recording->threads[id];
        const struct process *process = &ui->recording->processes[thread->process];
        if (!ui->selection.process_id || thread->process == ui->selection.process_id)
            offer(choices, id, thread->name,
                  xformat("tid %-8lld %-12s in %s", (long long)thread->tid, format_cpu(thread->cpu_time).text,
                          process->name),
                  id == ui->selection.thread_id);
    }
}

static void offer_phases(struct choices *choices, const struct ui *ui)
{
    offer(choices, 0, "everything", xstrdup(""), !ui->selection.phase);
    CLEANUP(group_keys_deinit) struct group_keys phases;
    group_keys_init(&phases, ui->recording, GROUP_BY_PHASE);
    for (uint32_t id = 1; id < phases.count; id++) {
        const char *name = ui->recording->phases[id].name;
        if (group_key_of_entry(&phases, &(struct profile_entry){.phase = id}) == id)
            offer(choices, id, name, xstrdup(""), name == ui->selection.phase);
    }
}

static void offer_wait_kinds(struct choices *choices, const struct ui *ui)
{
    const char *kind = ui->selection.wait_kind;
    offer(choices, 0, "all kinds", xstrdup(""), !kind);
    for (enum thread_state state = THREAD_RUNNING + 1; state < THREAD_STATE_COUNT; state++)
        offer(choices, state, thread_state_name(state), xstrdup(thread_state_title(state)),
              kind && text_equal(kind, thread_state_name(state)));
}

static const struct {
    const char *title;
    void (*offer)(struct choices *choices, const struct ui *ui);
} pickers[] = {
    [PICK_METRIC] = {" Choose a metric", offer_metrics},
    [PICK_GROUPING] = {" Show rows by", offer_groupings},
    [PICK_PROCESS] = {" Choose a process", offer_processes},
    [PICK_THREAD] = {" Choose a thread", offer_threads},
    [PICK_PHASE] = {" Choose a phase", offer_phases},
    [PICK_WAIT_KIND] = {" Choose a kind of wait", offer_wait_kinds},
};

void ui_choose(struct ui *ui, enum picker picker, uint32_t key)
{
    struct selection *selection = &ui->selection;
    switch (picker) {
    case PICK_METRIC:
        ui_show_metric(ui, key);
        break;
    case PICK_GROUPING:
        ui->table.by = key;
        for (enum tab tab = 0; tab < TAB_COUNT; tab++)
            if (tabs[tab].topic)
                ui->places[tab] = (struct place){0};
        break;
    case PICK_PROCESS:
        selection->process = selection->thread = NULL;
        selection->process_id = key;
        selection->thread_id = 0;
        break;
    case PICK_THREAD:
        selection->process = key ? NULL : selection->process;
        selection->thread = NULL;
        selection->thread_id = key;
        break;
    case PICK_PHASE:
        selection->phase = key ? ui->recording->phases[key].name : NULL;
        break;
    case PICK_WAIT_KIND:
        selection->wait_kind = key ? thread_state_name(key) : NULL;
        break;
    }
}

static void draw(struct ui *ui, struct rect area)
{
    struct choices choices = {.ui = ui};
    struct place *place = &ui->overlay_place;
    pickers[ui->picker].offer(&choices, ui);
    struct pen pen = pen_at(take_top(&area, 1), 0);
    pen_cell(&pen, pen_room(&pen), FIT_LEFT, PAINT_HEADING, pickers[ui->picker].title);
    for (size_t i = 0; i < choices.items.count && !place->is_touched; i++)
        place->index = choices.items.items[i].is_current ? (int)i : place->index;
    int shown = list_show(ui, place, area, choices.keys.items, choices.keys.count);
    place->has_key = choices.keys.count > 0;
    for (int y = 0; y < shown; y++) {
        const struct choice *choice = &choices.items.items[place->top + y];
        pen = pen_at(area, y);
        pen_print(&pen, PAINT_GOOD, choice->is_current ? " ● " : "   ");
        pen_cell(&pen, *choice->remark ? NAME_WIDTH : pen_room(&pen), FIT_LEFT, PAINT_BOLD, choice->name);
        pen_print(&pen, PAINT_PLAIN, " %s", choice->remark);
    }
    list_mark(place, area, choices.items.count);
    VEC_FOREACH (choice, &choices.items)
        free(choice->remark);
    vec_deinit(&choices.items);
    vec_deinit(&choices.keys);
}

void picker_open(struct ui *ui, int picker)
{
    ui->overlay = &picker_screen;
    ui->overlay_place = (struct place){0};
    ui->picker = (enum picker)picker;
    buffer_clear(&ui->picker_search);
}

static void choose(struct ui *ui, int unused)
{
    (void)unused;
    ui->overlay = NULL;
    if (ui->overlay_place.has_key)
        ui_choose(ui, ui->picker, ui->overlay_place.key);
}

static const struct binding keys[] = {
    {{PRESS_ENTER}, choose, 0, NULL, NULL, "Enter", "Choose"},
    {{0}},
};

const struct screen picker_screen = {draw, {keys, back_keys, search_keys, move_keys}};
