/* The frames in the stacks of the metric `retained` that both the recorder and the readers know.
 *
 * Such a stack begins with a root, goes on with a frame for each step, and ends with the site of its blocks. Only the
 * names of variables and fields are without brackets. */
#pragma once

#define RETAINED_SITE_PREFIX "[allocated in "
#define RETAINED_SHARED "[shared]" /* The next frame lists the owners. */
#define RETAINED_UNREACHABLE "[unreachable]"
