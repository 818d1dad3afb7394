/* The state of the UI, and what its screens share. Actions only change the state; drawing reads the model, and settles
 * what depends on the data or on the terminal's size. */
#pragma once

#include "analysis/shape.h"
#include "base/buffer.h"
#include "base/intern.h"
#include "tui/model.h"
#include "tui/tui.h"

struct ui;
typedef void action_fn(struct ui *ui, int argument);

/* One table gives the keys, the footer and the help. A table ends with a binding that has no action. */
struct binding {
    int keys[3];
    action_fn *action;
    int argument;
    const char *name;  /* the keys as the help gives them; NULL if the binding before names these too */
    const char *help;  /* with `name` */
    const char *hint;  /* the keys as the footer gives them; NULL to leave them out */
    const char *label; /* with `hint` */
    bool (*applies)(const struct ui *ui); /* NULL for always */
};

enum {
    SCREEN_MAX_TABLES = 8
};

struct screen {
    void (*draw)(struct ui *ui, struct rect area);
    const struct binding *bindings[SCREEN_MAX_TABLES]; /* the first that has a key wins; then global_keys */
};

extern const struct screen table_screen, callers_screen, flame_screen, source_screen, ledger_screen, threads_screen,
    findings_screen, output_screen, help_screen, picker_screen;
extern const struct binding global_keys[], move_keys[], time_keys[], profile_keys[], shape_keys[], filter_keys[],
    search_keys[], table_keys[], flame_keys[], source_keys[], output_keys[], back_keys[], spike_keys[];

enum tab {
    TAB_CPU,
    TAB_MEMORY,
    TAB_CALLS,
    TAB_LEDGER,
    TAB_WAITS,
    TAB_THREADS,
    TAB_FINDINGS,
    TAB_OUTPUT,
    TAB_COUNT,
};

struct tab_info {
    const char *title;
    const struct screen *screen;
    enum topic topic; /* of the metrics that it offers; TOPIC_NONE unless it shows a profile */
};
extern const struct tab_info tabs[TAB_COUNT];

/* This is the position in a list. Once the user has moved it, it stays on its row when the rows change order. */
struct place {
    int index, top;
    uint32_t key;
    bool has_key, is_touched;
};

enum table_column {
    COLUMN_SELF,
    COLUMN_SHARE,
    COLUMN_MARGIN,
    COLUMN_TOTAL,
    COLUMN_TOTAL_SHARE,
    COLUMN_COMPANION,
    COLUMN_LAST,
    COLUMN_TREND,
    COLUMN_NAME,
    COLUMN_WHERE,
    COLUMN_COUNT,
};

struct table_state {
    enum group_by by;
    enum table_column sort;
    bool is_reversed;
    bool is_by_total;    /* the last interval and the trend are of totals, since the table was last sorted by them */
    bool is_of_retained; /* the metric that was shown last */
    bool shown[COLUMN_COUNT];
};

struct flame_box {
    uint32_t node;
    int x, width, level;
};

struct flame_state {
    VEC(uint32_t) path; /* the name_ids that lead to the selected node: they outlast the tree */
    size_t zoom_depth;
    int top;
    bool is_inverted;
    VEC(struct flame_box) boxes; /* as last drawn */
};

/* This is a place in the program's code. A member is 0 if it is not known. */
struct spot {
    uint32_t function, file, line;
};

struct source_state {
    struct spot spot;
    bool shows_instructions;
    struct place place;
    bool is_placed; /* the selection has been put on the line of interest */
    const struct screen *origin;
};

struct output_state {
    VEC(char *) lines;
    struct buffer open_line;
    int64_t offset;
    int escape;   /* how far into an escape sequence the stream is */
    int last_top; /* the first line of the last page, as last drawn */
    bool saw_return, has_news;
};

enum picker {
    PICK_METRIC,
    PICK_GROUPING,
    PICK_PROCESS,
    PICK_THREAD,
    PICK_PHASE,
    PICK_WAIT_KIND,
};

enum prompt {
    PROMPT_NONE,
    PROMPT_SEARCH,
    PROMPT_INPUT,
};

struct hotspot {
    struct rect area;
    action_fn *action;
    int argument;
};

struct ui {
    const struct tui_request *request;
    const struct recording *recording;
    struct model model;
    struct error *refresh_error;
    bool is_done, is_paused;
    bool is_hasty; /* this picture may leave out what is slow to read */
    bool has_gaps; /* and it did */

    struct selection selection;
    struct shape shape;       /* the recording gets it before the next drawing, if `is_reshaped` */
    VEC(const char *) hidden; /* the shape's patterns, with their NULL */
    struct interner patterns; /* holds those that keys have added */
    bool is_reshaped;
    enum tab tab;
    enum metric metrics[TAB_COUNT]; /* METRIC_NONE until the user chooses */
    struct place places[TAB_COUNT];
    const struct screen *view;    /* what the tabs with a profile show */
    const struct screen *overlay; /* the help, a picker, or NULL */
    struct place overlay_place;
    enum picker picker;

    int64_t span; /* of the window; 0 until the user zooms */
    int64_t end;  /* of the window; 0 follows the recording */
    bool is_windowed;
    size_t next_spike; /* among the findings */
    int chart_size;

    enum prompt prompt;
    struct buffer search, picker_search, input;

    struct spot spot; /* what is selected */
    struct table_state table;
    struct flame_state flame;
    VEC(uint32_t) visited; /* the functions whose callers were shown; the last is on the screen */
    struct place callers_place;
    uint32_t callers_shown; /* the function that the place is for */
    const struct screen *callers_origin;
    struct source_state source;
    struct output_state output;

    /* Drawing fills these in, and the next key or click uses them. */
    VEC(struct hotspot) hotspots;
    struct place *place;
    int page;
};

/* ---- navigation.c ---- */

const struct screen *ui_screen(const struct ui *ui);
enum metric ui_metric(const struct ui *ui);

/* Gives the first of a tab's metrics that the recording has, or else the tab's very first. */
enum metric ui_first_metric(const struct ui *ui, enum tab tab);
bool ui_has_tab(const struct ui *ui, enum tab tab);
void ui_show_tab(struct ui *ui, int tab);
void ui_show_metric(struct ui *ui, enum metric metric);
void ui_go_back(struct ui *ui, int unused);
void ui_press(struct ui *ui, struct press press);

/* These give the search text of the screen that is shown, and tell whether a text matches it. */
struct buffer *ui_search(struct ui *ui);
bool ui_matches(struct ui *ui, const char *text);

void ui_on_click(struct ui *ui, struct rect area, action_fn *action, int argument);

/* ---- list.c ---- */

/* Makes this the list that keys and mouse move in, and scrolls it. `keys` may be NULL. It returns how many rows to
 * draw, starting at the list's top. */
int list_show(struct ui *ui, struct place *place, struct rect area, const uint32_t *keys, size_t count);

/* Marks the selected row. Call it after the rows are drawn. */
void list_mark(const struct place *place, struct rect area, size_t count);

/* Shows text, which scrolls and has no selection. The index of `place` is the first line in sight. */
void list_show_prose(struct ui *ui, struct place *place, struct rect area, const struct prose *prose);

/* ---- window.c: the part of time that charts show ---- */

struct period ui_window(const struct ui *ui);

/* The first is false for a run that ended within its first interval. Then only a metric whose samples have their time
 * has anything to chart, which the second tells. */
bool ui_has_checkpoints(const struct ui *ui);
bool ui_has_history(const struct ui *ui);

/* Lets a click on a column of `area`, which spans the window, zoom in there. */
void window_zoom_on_click(struct ui *ui, struct rect area);

/* Draws the horizontal line above a chart, with a name and a remark in it. */
void window_draw_rule(struct rect line, const char *name, const char *remark);

/* Cuts the space for a chart off the bottom of `area`. Its first line is for window_draw_rule(). The space is empty if
 * the terminal is too low or the user has hidden the chart, and is only that line if there is no history. */
struct rect window_take_chart(const struct ui *ui, struct rect *area);

/* ---- frame.c and meters.c ---- */

/* Draws what surrounds a screen, and gives what is left for it. */
struct rect frame_draw(struct ui *ui, struct rect area);
void meters_draw(struct ui *ui, struct rect line);

/* ---- figures.c ---- */

/* Takes a line off `area` to say what is being measured, and gives the profile. If there is nothing to show, it draws
 * the reason and gives NULL. */
const struct profile *figures_begin(struct ui *ui, struct rect *area, const char *view);
void draw_model_error(const struct ui *ui, struct rect area);

/* Appends one option of the view, unless `value` is NULL. */
void pen_filter(struct pen *pen, const char *kind, const char *value);

/* Appends what narrows the view: a process, a thread, a search. */
void pen_filters(struct pen *pen, const struct ui *ui);

/* Formats a figure for a table, with a mark if it is an estimate and a dot if it is 0. */
struct formatted format_figure(const struct profile *profile, enum metric metric, int64_t value);
void pen_figure(struct pen *pen, int width, const struct profile *profile, int64_t value);
void pen_share(struct pen *pen, int width, const struct profile *profile, int64_t value);

/* Gives "parser.c:41", "libc.so.6", "tid 7" or "". The caller frees it. */
char *describe_place(const struct group_label *label);
struct spot spot_of_function(const struct recording *recording, uint32_t function);
enum paint paint_of_function(struct ui *ui, uint32_t function);

enum {
    FIGURE_WIDTH = 10,
    SHARE_WIDTH = 7,
};

/* ---- shape_keys.c ---- */

void ui_shape_init(struct ui *ui);

/* Gives the recording the shape that the keys have asked for, if that has changed. */
void ui_shape_apply(struct ui *ui);
void pen_shape(struct pen *pen, const struct ui *ui);

/* ---- The screens ---- */

/* Gives the colour of a box in a flame graph. The function is 0 for the root. */
enum paint paint_of_frame(struct ui *ui, uint32_t function, const char *name);
void stack_chart_draw(struct ui *ui, struct rect area, const struct history *history, uint32_t thread,
                      struct period window);

void prose_add_locks(struct prose *prose, const struct recording *recording, const struct locks *locks);

void callers_open(struct ui *ui, int unused);
void source_open(struct ui *ui, int unused);
void picker_open(struct ui *ui, int picker);

/* Chooses a metric, a grouping, or the id of a process, thread or phase, as if the user had picked it. */
void ui_choose(struct ui *ui, enum picker picker, uint32_t key);

/* Reads what the program has written since the last call. True if there was any. */
bool output_catch_up(struct ui *ui);
void output_send(const struct ui *ui, const char *text);
void output_deinit(struct output_state *output);
