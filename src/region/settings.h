/* What to record, and how a launched program learns of it and reaches its recorder. */
#pragma once

#include <stdint.h>

#include "region/trace.h"

enum {
    REGION_DEFAULT_CPU_HZ = 250,
    REGION_MAX_CPU_HZ = 10000,
    REGION_HEAP_OFF = 0,
    REGION_HEAP_EXACT = 1,
    REGION_DEFAULT_HEAP_INTERVAL = 512 * 1024,
};

#define REGION_MAX_HEAP_INTERVAL (UINT64_C(1) << 40)

struct region_settings {
    uint64_t heap_interval; /* REGION_HEAP_OFF, REGION_HEAP_EXACT, or the mean bytes between samples */
    uint32_t cpu_hz;        /* 0 is off */
    uint8_t leaks;          /* scan at exit */
    uint8_t frame_pointers; /* walk by frame pointers alone */
    uint8_t untimed;        /* CPU samples are counted without their time */
    uint8_t retainers;      /* write the graph of blocks and roots at exit */
    struct region_trace_settings trace;
};

/* The launcher puts a struct region_invitation here, as lower-case hex. */
#define REGION_INVITATION_VARIABLE "SONDE_RECORDER"

/* Globs, one to a line. If set, only an executable whose base name or whole path matches one is recorded. */
#define REGION_ONLY_VARIABLE "SONDE_ONLY"

enum {
    REGION_TOKEN_SIZE = 16
};

struct region_invitation {
    uint32_t version;      /* REGION_VERSION */
    uint32_t recorder_uid; /* the runtime talks to no one else's socket */
    char socket_name[32];  /* abstract, SOCK_SEQPACKET; ended by NUL, and without the leading one */
    uint8_t token[REGION_TOKEN_SIZE];
    /* If 0, the first image takes the invitation and the first entry of LD_PRELOAD, which is the runtime, out of its
     * environment, and its forks stay dormant. */
    uint32_t follow;
    int32_t recorder_pid;
    /* If not 0, the recorder is detached, and this process started it. As it exits it connects to the socket's name
     * with REGION_GOODBYE_SUFFIX, and waits for the connection to close: the recording can then be read. */
    int32_t first_pid;
    uint32_t has_planner;    /* If 0, the recorder is not asked what to patch. See plans.h. */
    uint64_t control_socket; /* where the recorder answers questions; it is in the name of each memfd, for `sonde ctl`
                                to find */
    struct region_settings settings;
};

/* An abstract socket belongs to one network namespace. For programs in another, a recorder that follows children also
 * listens at this path followed by the socket's name. */
#define REGION_SOCKET_PATH_PREFIX "/tmp/."

#define REGION_GOODBYE_SUFFIX "-end"

/* A memfd's name is this, and the control socket in hex. */
#define REGION_MEMFD_PREFIX "sonde "

/* For each chunk the runtime connects, sends this with the memfd, and closes; it waits for no answer. The first chunk
 * is sent once the header is complete, and announces the image. Where no memfd can be made, the message comes without
 * one and the chunk is a SysV segment; where the socket cannot be reached, the header's list alone names it. */
struct region_message {
    uint32_t version;
    uint32_t chunk; /* its index in the header's list */
    uint8_t token[REGION_TOKEN_SIZE];
    uint64_t image_id;
    int32_t shmid; /* -1 with a memfd, whose size is sealed */
    uint32_t pages;
};
