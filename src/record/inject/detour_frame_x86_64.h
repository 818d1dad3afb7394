/* The offsets in the frame that detour_x86_64.c writes into a thread's stack, and detour_code_x86_64.S works from. */
#pragma once

#define FRAME_VECTOR_STATE 0
#define FRAME_VECTOR_PARTS 8
#define FRAME_FIRST_CALL 16
#define FRAME_ERRNO_LOCATION 24
#define FRAME_DLERROR_FROM_ERRNO 32
#define FRAME_DETOUR_MASK 40
#define FRAME_OWN_MASK 48
#define FRAME_INTERRUPTING_SIGNALS 56
#define FRAME_RESTARTING_FLAGS 64
#define FRAME_SCRATCH 72
#define FRAME_REGISTERS 104
#define FRAME_RAX (FRAME_REGISTERS + 14 * 8)
#define FRAME_RIP (FRAME_REGISTERS + 16 * 8)

#define CALL_FUNCTION 0
#define CALL_BIAS_AT 8
#define CALL_ARGUMENTS 16
#define CALL_RESULT_MASK 48
#define CALL_RESULT_TO 56
#define CALL_NEXT_IF_ZERO 72
#define CALL_NEXT 80

#define RED_ZONE 128
