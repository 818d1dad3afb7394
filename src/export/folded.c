/* Folded stacks, `root;...;leaf VALUE`, as flamegraph.pl and inferno read them. */
#include <inttypes.h>

#include "analysis/call_tree.h"
#include "base/escape.h"
#include "export/export.h"

/* The format has no escapes. A semicolon would split the frame, and "worker 3" at the end of a line would be read as
 * "worker" with two counts. */
static char *folded_name(const char *name)
{
    struct buffer text = {0};
    escape_terminal(&text, *name ? name : "?");
    for (char *at = strchr(text.data, ';'); at; at = strchr(at, ';'))
        *at = ':';
    char *space = strrchr(text.data, ' ');
    if (space && !space[1 + strspn(space + 1, "0123456789.")])
        *space = '_';
    return buffer_take(&text);
}

static void write_tree(const struct recording *recording, const struct call_tree *tree, FILE *out)
{
    CLEANUP(free) char **names = xcalloc(recording->function_count, sizeof *names);
    CLEANUP(free) size_t *lengths = xcalloc((size_t)tree->max_depth + 1, sizeof *lengths); /* of `path`, by depth */
    CLEANUP(buffer_deinit) struct buffer path = {0};

    for (uint32_t id = call_tree_next(tree, 0, true); id; id = call_tree_next(tree, id, true)) {
        const struct call_node *node = &tree->nodes[id];
        if (!names[node->function])
            names[node->function] = folded_name(call_node_name(tree, id));
        buffer_truncate(&path, lengths[node->depth - 1]);
        if (node->depth > 1)
            buffer_putc(&path, ';');
        buffer_puts(&path, names[node->function]);
        lengths[node->depth] = path.length;
        if (tree->selves[id].value) {
            fwrite(path.data, 1, path.length, out);
            fprintf(out, " %" PRId64 "\n", tree->selves[id].value);
        }
    }
    for (uint32_t function = 0; function < recording->function_count; function++)
        free(names[function]);
}

struct error *export_folded(const struct export_request *request, FILE *out)
{
    CLEANUP(profile_destroy) struct profile *profile = NULL;
    TRY(export_read_profile(request, &profile));
    CLEANUP(call_tree_destroy) struct call_tree *tree = call_tree_create(profile);
    write_tree(profile->recording, tree, out);
    return NULL;
}
