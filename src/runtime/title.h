/* The title that a server writes over its first argument, such as "nginx: worker process". The recorder reads titles
 * from /proc at each checkpoint. A process may end before the next one, so it reports its last title itself. */
#pragma once

/* For a new region. Remembers how the first argument reads now. */
void title_begin_image(void);

/* Publishes the first argument if it has changed since. The thread must be THREAD_BUSY. */
void title_at_exit(void);
