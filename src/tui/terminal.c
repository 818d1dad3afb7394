#include "tui/terminal.h"

#include <fcntl.h>
#include <langinfo.h>
#include <locale.h>
#include <poll.h>
#include <signal.h>
#include <termios.h>
#include <wchar.h>

#include "base/files.h"
#include "base/text.h"
#include "base/utf8.h"
#include "base/vec.h"
#include "tui/curses.h"
#include "tui/tui.h"

enum {
    ESCAPE_DELAY_MS = 30
};

struct curses curses;

static struct {
    int fd;
    bool is_utf8, is_started;
    struct termios modes;
    char farewell[256]; /* leaves the screen without ncurses, which a crash may have left in any state */
    volatile sig_atomic_t ending_signal;
} terminal;

static const int endings[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
static const int crashes[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};

static const char *capability(const char *name)
{
    const char *text = curses.tigetstr(name);
    return text && (intptr_t)text != -1 ? text : "";
}

struct error *tui_open_terminal(int stream, int *out)
{
    const char *instead = "`sonde report` and `sonde top` print a recording as plain text.";
    if (!isatty(stream))
        return error_hint(error_new(STATUS_FAILED, "the terminal UI needs a terminal, and the output is not one"),
                          "Run it in one, over ssh with -t. %s", instead);
    TRY(DYNAMIC_LOAD(&curses, CURSES_FUNCTIONS, "libncursesw.so.6", "libncursesw6"));
    int problem = 0;
    const char *type = getenv("TERM");
    bool can_draw = curses.setupterm(NULL, stream, &problem) == OK && *capability("cup");
    curses.del_curterm(curses.set_curterm(NULL));
    if (!can_draw)
        return error_hint(
            error_new(STATUS_FAILED, "the terminal UI cannot draw on a terminal of type '%s'", type ? type : ""),
            "Set TERM to a type that this machine knows, such as xterm-256color. %s", instead);
    const char *name = (fcntl(stream, F_GETFL) & O_ACCMODE) == O_RDWR ? NULL : ttyname(stream);
    *out = name ? open(name, O_RDWR | O_CLOEXEC | O_NOCTTY) : fcntl(stream, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    return *out < 0 ? error_errno(STATUS_FAILED, "cannot open the terminal") : NULL;
}

static void on_ending(int signal)
{
    terminal.ending_signal = signal;
}

static void on_crash(int signal)
{
    if (terminal.is_started) {
        file_write_all(terminal.fd, terminal.farewell, strlen(terminal.farewell));
        tcsetattr(terminal.fd, TCSANOW, &terminal.modes);
    }
    raise(signal);
}

static void catch_signals(void)
{
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        sigaction(endings[i], &(struct sigaction){.sa_handler = on_ending}, NULL);
    for (size_t i = 0; i < COUNT_OF(crashes); i++)
        sigaction(crashes[i], &(struct sigaction){.sa_handler = on_crash, .sa_flags = SA_RESETHAND}, NULL);
}

struct error *terminal_start(int fd)
{
    /* A UTF-8 locale may not be installed, as is common over ssh. Its name still tells the terminal's encoding. */
    if (!setlocale(LC_CTYPE, "")) {
        const char *name = getenv("LC_ALL") ?: getenv("LC_CTYPE") ?: getenv("LANG") ?: "";
        if (strcasestr(name, "utf"))
            setlocale(LC_CTYPE, "C.UTF-8");
    }
    terminal.is_utf8 = text_equal(nl_langinfo(CODESET), "UTF-8");
    terminal.fd = fd;
    /* ncurses would prefer these to the real size, and then not follow a resize. */
    unsetenv("LINES");
    unsetenv("COLUMNS");
    catch_signals();
    FILE *stream = fdopen(fcntl(fd, F_DUPFD_CLOEXEC, 0), "r+");
    if (!stream || tcgetattr(fd, &terminal.modes) != 0 || !curses.newterm(NULL, stream, stream))
        return error_errno(STATUS_FAILED, "cannot take over the terminal");
    snprintf(terminal.farewell, sizeof terminal.farewell, "%s%s%s%s%s", *capability("kmous") ? "\033[?1000;1006l" : "",
             capability("sgr0"), capability("cnorm"), capability("rmkx"), capability("rmcup"));
    terminal.is_started = true;
    atexit(terminal_stop); /* for running out of memory */
    curses.cbreak();
    curses.noecho();
    curses.nonl();
    curses.curs_set(0);
    curses.typeahead(-1);
    curses.keypad(*curses.stdscr, true);
    curses.set_escdelay(ESCAPE_DELAY_MS);
    curses.mousemask(BUTTON1_PRESSED | BUTTON1_RELEASED | BUTTON4_PRESSED | BUTTON5_PRESSED, NULL);
    curses.mouseinterval(0);
    paints_init();
    return NULL;
}

void terminal_stop(void)
{
    if (!terminal.is_started)
        return;
    terminal.is_started = false;
    signal(SIGTTOU, SIG_IGN); /* the shell may have taken the terminal back already */
    curses.endwin();
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        signal(endings[i], SIG_DFL);
}

int terminal_ending_signal(void)
{
    return terminal.ending_signal;
}

static struct press read_mouse(void)
{
    struct press press = {PRESS_NONE};
    /* Events that came together are queued, the latest first: a release may lie on top of its press. */
    for (MEVENT event; !press.key && curses.getmouse(&event) == OK;) {
        int key = event.bstate & BUTTON1_PRESSED   ? PRESS_CLICK
                  : event.bstate & BUTTON4_PRESSED ? PRESS_UP
                  : event.bstate & BUTTON5_PRESSED ? PRESS_DOWN
                                                   : PRESS_NONE;
        press = (struct press){key, event.x, event.y};
    }
    return press;
}

static int translate_key(wint_t code)
{
    static const struct {
        wint_t code;
        int key;
    } keys[] = {
        {KEY_UP, PRESS_UP},
        {KEY_DOWN, PRESS_DOWN},
        {KEY_LEFT, PRESS_LEFT},
        {KEY_RIGHT, PRESS_RIGHT},
        {KEY_PPAGE, PRESS_PAGE_UP},
        {KEY_NPAGE, PRESS_PAGE_DOWN},
        {KEY_HOME, PRESS_HOME},
        {KEY_END, PRESS_END},
        {KEY_BTAB, PRESS_BACK_TAB},
        {KEY_ENTER, PRESS_ENTER},
        {KEY_BACKSPACE, PRESS_BACKSPACE},
        {KEY_RESIZE, PRESS_RESIZE},
    };
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (keys[i].code == code)
            return keys[i].key;
    return code > KEY_F0 && code <= KEY_F(12) ? PRESS_F0 + (int)(code - KEY_F0) : PRESS_NONE;
}

struct press terminal_read(int timeout_ms)
{
    wint_t code = 0;
    curses.wtimeout(*curses.stdscr, timeout_ms);
    int kind = curses.wget_wch(*curses.stdscr, &code);
    if (kind == KEY_CODE_YES)
        return code == KEY_MOUSE ? read_mouse() : (struct press){translate_key(code)};
    if (kind == OK)
        return (struct press){code == '\n' ? PRESS_ENTER : code == '\b' ? PRESS_BACKSPACE : (int)code};
    if (poll(&(struct pollfd){.fd = terminal.fd}, 1, 0) > 0) /* with no events asked for, only a hangup counts */
        terminal.ending_signal = SIGHUP;
    return (struct press){PRESS_NONE};
}

struct rect terminal_clear(void)
{
    curses.werase(*curses.stdscr);
    return (struct rect){0, 0, curses.getmaxx(*curses.stdscr), curses.getmaxy(*curses.stdscr)};
}

static wchar_t nearest_ascii(wchar_t character)
{
    static const wchar_t fancy[] = L"▁▂▃▄▅▆▇█─│┤▏…±·▸▾▴●↓";
    static const char plain[] = "_.,-=+*#-|||~~.>v^*v";
    const wchar_t *found = wcschr(fancy, character);
    return found ? plain[found - fancy] : L'?';
}

void terminal_put(int x, int y, enum paint paint, const char *text)
{
    CLEANUP(vec_deinit) VEC(wchar_t) wide = {0};
    while (*text) {
        const char *start = text;
        wchar_t character = (wchar_t)utf8_next(&text);
        if (character < 0x80 || (terminal.is_utf8 && wcwidth(character) >= 0)) {
            VEC_PUSH(&wide, character);
            continue;
        }
        CLEANUP(free) char *alone = xstrndup(start, (size_t)(text - start));
        for (size_t columns = utf8_width(alone); columns > 0; columns--)
            VEC_PUSH(&wide, nearest_ascii(character));
    }
    struct look look = paint_look(paint);
    curses.wattr_set(*curses.stdscr, look.attributes, look.pair, NULL);
    VEC_PUSH(&wide, L'\0'); /* ncurses looks for it even when given a length */
    curses.mvwaddnwstr(*curses.stdscr, y, x, wide.items, -1);
}

void terminal_repaint(struct rect line, enum paint paint)
{
    struct look look = paint_look(paint);
    curses.mvwchgat(*curses.stdscr, line.y, line.x, line.width, look.attributes, look.pair, NULL);
}

void terminal_show(void)
{
    curses.wrefresh(*curses.stdscr);
}

void terminal_distrust(void)
{
    curses.clearok(*curses.stdscr, true);
}
