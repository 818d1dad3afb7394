/* Follows the title that a server writes over its first argument, such as "postgres: checkpointer". */
#pragma once

struct image;

/* Call while the image still has the arguments that it began with. */
void title_begin(struct image *image);

/* Saves the title if it has changed. `first_argument` is how the process's first argument reads now. */
void title_note(struct image *image, const char *first_argument);

/* The same, reading it from /proc. */
void title_follow(struct image *image);
