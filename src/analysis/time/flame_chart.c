#include "analysis/time/flame_chart.h"

void flame_chart_build(const struct recording *recording, const struct sample *samples, size_t count, chart_slices *out)
{
    CLEANUP(vec_deinit) VEC(uint32_t) functions = {0}; /* of a sample, innermost first */
    CLEANUP(vec_deinit) VEC(size_t) open = {0};        /* indexes in `out`, outermost first */
    int64_t end = 0;
    out->count = 0;
    for (const struct sample *sample = samples; sample < samples + count; sample++) {
        /* Timers jitter, and that must not cut a slice in two. */
        if (sample->time - sample->weight > end + sample->weight / 4) {
            end = sample->time - sample->weight;
            open.count = 0;
        }
        for (uint32_t stack = sample->stack; stack; stack = recording->stacks[stack].parent)
            VEC_PUSH(&functions, stack_frame(recording, stack)->function);
        size_t depth = 0;
        for (; functions.count; depth++) {
            uint32_t function = VEC_POP(&functions);
            if (depth == open.count || out->items[open.items[depth]].function != function) {
                open.count = depth;
                VEC_PUSH(&open, out->count);
                VEC_PUSH(out, (struct chart_slice){.start = end, .function = function});
            }
            out->items[open.items[depth]].end = MIN(end + sample->weight, SAMPLE_TIME_MAX);
        }
        open.count = depth;
        end = MIN(end + sample->weight, SAMPLE_TIME_MAX);
    }
}
