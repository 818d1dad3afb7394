#include "text/progress.h"

#include "base/clock.h"
#include "base/escape.h"
#include "base/text.h"
#include "base/units.h"
#include "base/utf8.h"
#include "text/style.h"

#define FIRST_DELAY (400 * NS_PER_MS)
#define REDRAW_INTERVAL (100 * NS_PER_MS)
#define ERASE_LINE "\r\033[K"

static int64_t next_draw; /* 0 between steps */
static bool is_shown;

/* A background job must not draw over what the user is typing. */
static bool can_draw(void)
{
    const char *terminal = getenv("TERM");
    return !(terminal && text_equal(terminal, "dumb")) && tcgetpgrp(STDERR_FILENO) == getpgrp();
}

static void draw(const char *label, uint64_t done, uint64_t total)
{
    CLEANUP(buffer_deinit) struct buffer line = {0};
    CLEANUP(buffer_deinit) struct buffer fitted = {0};
    buffer_puts(&line, "sonde: ");
    escape_terminal(&line, label);
    if (total)
        buffer_printf(&line, " %.0f%%", percent_of((int64_t)done, (int64_t)total));
    else if (done)
        buffer_printf(&line, " %s", format_count((int64_t)done).text);
    utf8_shorten(&fitted, buffer_text(&line), style_width(stderr) - 1, SHORTEN_MIDDLE);
    fprintf(stderr, ERASE_LINE "%s", buffer_text(&fitted));
    fflush(stderr);
    is_shown = true;
}

void progress_update(const char *label, uint64_t done, uint64_t total)
{
    int64_t now = clock_monotonic_ns();
    if (!next_draw)
        next_draw = now + FIRST_DELAY;
    if (now < next_draw)
        return;
    next_draw = now + REDRAW_INTERVAL;
    if (can_draw())
        draw(label, done, total);
}

void progress_clear(void)
{
    if (is_shown) {
        fputs(ERASE_LINE, stderr);
        fflush(stderr);
    }
    is_shown = false;
    next_draw = 0;
}
