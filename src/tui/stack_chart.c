/* One thread's stacks over time. Each column shows the calls that took longest there, from the caller downwards. */
#include "tui/ui.h"

typedef VEC(uint32_t) call_path; /* of functions, outermost first */

/* A stack in a column. Its functions are in a shared array, innermost first. */
struct candidate {
    double weight;
    size_t first, depth;
};

struct column {
    VEC(struct candidate) candidates;
    call_path functions;
};

static void column_deinit(struct column *column)
{
    vec_deinit(&column->candidates);
    vec_deinit(&column->functions);
}
DEFINE_DEINIT(column_deinit, struct column)

static void add_step(struct column *column, const struct history *history, uint32_t step, uint32_t thread, double share)
{
    const struct recording *recording = history->recording;
    for (size_t i = history->starts[step]; i < history->starts[step + 1]; i++) {
        const struct profile_entry *entry = &history->entries[i];
        if (entry->thread != thread || entry->weight.value <= 0)
            continue;
        size_t first = column->functions.count;
        for (uint32_t stack = entry->stack; stack; stack = recording->stacks[stack].parent)
            VEC_PUSH(&column->functions, stack_frame(recording, stack)->function);
        VEC_PUSH(&column->candidates, {share * (double)entry->weight.value, first, column->functions.count - first});
    }
}

/* Gives 0 past the end of the stack. */
static uint32_t function_at(const struct column *column, const struct candidate *candidate, size_t depth)
{
    return depth < candidate->depth ? column->functions.items[candidate->first + candidate->depth - 1 - depth] : 0;
}

/* Follows the heaviest callee, until a function spends more time in itself. `weights` is by function, and all zero. */
static void follow_heaviest(struct column *column, double *weights, call_path *out)
{
    while (column->candidates.count) {
        uint32_t best = 0;
        VEC_FOREACH (candidate, &column->candidates) {
            uint32_t function = function_at(column, candidate, out->count);
            weights[function] += candidate->weight;
            best = weights[function] > weights[best] ? function : best;
        }
        size_t kept = 0;
        VEC_FOREACH (candidate, &column->candidates) {
            uint32_t function = function_at(column, candidate, out->count);
            weights[function] = 0;
            if (best && function == best)
                column->candidates.items[kept++] = *candidate;
        }
        column->candidates.count = kept;
        if (best)
            VEC_PUSH(out, best);
    }
}

static void find_paths(const struct history *history, uint32_t thread, struct period window, int width,
                       call_path *paths)
{
    CLEANUP(column_deinit) struct column column = {0};
    CLEANUP(free) double *weights = xcalloc(history->recording->function_count, sizeof *weights);
    const int64_t *times = history->times;
    for (int x = 0; x < width; x++) {
        int64_t since = time_at(window, x, width), until = time_at(window, x + 1, width);
        column.functions.count = 0;
        for (uint32_t step = 1; step < history->step_count && times[step - 1] < until; step++) {
            double overlap = (double)MIN(times[step], until) - (double)MAX(times[step - 1], since);
            if (overlap > 0)
                add_step(&column, history, step, thread, overlap / ((double)times[step] - (double)times[step - 1]));
        }
        follow_heaviest(&column, weights, &paths[x]);
    }
}

static size_t shared_depth(const call_path *a, const call_path *b)
{
    size_t depth = 0;
    while (depth < MIN(a->count, b->count) && a->items[depth] == b->items[depth])
        depth++;
    return depth;
}

/* Where room is short, this leaves out the callers that all columns share, but for the last. A column with only a
 * marker, such as [not sampled], shares nothing and does not count. */
static size_t first_shown_depth(const struct recording *recording, const call_path *paths, int width, size_t height)
{
    size_t deepest = 0, shared = SIZE_MAX;
    const call_path *previous = NULL;
    for (const call_path *at = paths; at < paths + width; at++) {
        if (!at->count || recording->functions[at->items[0]].kind == FUNCTION_MARKER)
            continue;
        deepest = MAX(deepest, at->count);
        shared = MIN(shared, shared_depth(previous ? previous : at, at));
        previous = at;
    }
    return MIN(MAX(shared, 1) - 1, MAX(deepest, height) - height);
}

void stack_chart_draw(struct ui *ui, struct rect area, const struct history *history, uint32_t thread,
                      struct period window)
{
    if (area.width <= 0 || area.height <= 0)
        return;
    CLEANUP(free) call_path *paths = xcalloc((size_t)area.width, sizeof *paths);
    find_paths(history, thread, window, area.width, paths);
    size_t top = first_shown_depth(ui->recording, paths, area.width, (size_t)area.height);
    for (int y = 0; y < area.height; y++) {
        size_t depth = top + (size_t)y;
        for (int x = 0, end = 1; x < area.width; x = end++) {
            if (depth >= paths[x].count)
                continue;
            while (end < area.width && shared_depth(&paths[x], &paths[end]) > depth)
                end++;
            uint32_t function = paths[x].items[depth];
            const char *name = ui->recording->functions[function].name;
            enum paint paint = paint_of_frame(ui, function, name);
            struct pen pen = {area.x + x, area.y + y, area.x + end};
            pen_print(&pen, paint, "▏");
            pen_cell(&pen, pen_room(&pen), FIT_NAME, paint, pen_room(&pen) >= 3 ? name : "");
        }
    }
    for (int x = 0; x < area.width; x++)
        vec_deinit(&paths[x]);
}
