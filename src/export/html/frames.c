#include "export/html/frames.h"

#include "analysis/names/own.h"
#include "analysis/shape.h"
#include "base/alloc.h"

struct error *frame_facts_init(struct frame_facts *facts, const struct recording *recording,
                               const struct selection *selection)
{
    facts->recording = recording;
    CLEANUP(free) bool *own_frames = own_frames_find(recording, selection ? selection->own_path : NULL);
    facts->ranks = own_rank_frames(recording, own_frames);
    CLEANUP(free) uint8_t *roles = frame_roles_find(recording);
    facts->is_starting = starting_stacks_find(recording, roles);
    return code_kinds_init(&facts->kinds, recording, selection);
}

void frame_facts_deinit(struct frame_facts *facts)
{
    code_kinds_deinit(&facts->kinds);
    free(facts->ranks);
    free(facts->is_starting);
}

uint32_t frame_with_flags(const struct frame_facts *facts, uint32_t stack, uint32_t number)
{
    return number << FRAME_FLAG_BITS | (stack_frame(facts->recording, stack)->is_inlined ? FRAME_IS_INLINED : 0) |
           (facts->is_starting[stack] ? FRAME_IS_START_UP : 0) |
           (uint32_t)facts->ranks[facts->recording->stacks[stack].frame] << FRAME_RANK_SHIFT;
}
