/* What the page must know about each frame of a recording in order to colour it, hide it or charge it. */
#pragma once

#include "export/code_kind.h"

/* web/model/stacks.js has the same bits. */
enum {
    FRAME_IS_INLINED = 1,
    FRAME_IS_START_UP = 2, /* it and its callers only start the program or a thread */
    FRAME_RANK_SHIFT = 2,  /* the next three bits are the rank that own_rank_frames() gives */
    FRAME_FLAG_BITS = 5,
};

struct frame_facts {
    const struct recording *recording;
    struct code_kinds kinds;
    uint8_t *ranks;    /* by frame */
    bool *is_starting; /* by stack */
};

/* Of the selection, which may be NULL, only `own_path` matters. */
struct error *frame_facts_init(struct frame_facts *facts, const struct recording *recording,
                               const struct selection *selection);
void frame_facts_deinit(struct frame_facts *facts);
DEFINE_DEINIT(frame_facts_deinit, struct frame_facts)

/* Puts the flags of a stack's last frame into the low bits of a number that names the frame. */
uint32_t frame_with_flags(const struct frame_facts *facts, uint32_t stack, uint32_t number);
