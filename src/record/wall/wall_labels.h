/* Reads the labels that a thread has at this instant, from the list that region/labels.h describes. */
#pragma once

#include "record/collector.h"

/* Returns the ref of the thread's set, or 0 if it has none. Any thread of the recorder may call this. */
region_ref wall_labels_read(struct image *image, pid_t tid);
