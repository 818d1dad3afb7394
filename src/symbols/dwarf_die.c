#include "symbols/dwarf_die.h"

#include <stddef.h>

struct walk {
    Dwarf *dwarf;
    die_visitor *visit;
    void *context;
    bool has_failed;
};

/* Returns the address after the zero byte that ends the parent's children, or NULL if the walk did not get there.
 * LLVM writes no links to siblings, so without this address libdw would scan each subtree again to find the parent's
 * next sibling, once for every level above it. */
static char *walk_children(struct walk *walk, Dwarf_Die *parent, unsigned depth)
{
    Dwarf_Die die, next;
    int status = depth > DEEPEST_ENTRY ? 1 : dwarf_child(parent, &die);
    while (status == 0) {
        char *after = walk->visit(&die, depth, walk->context) ? walk_children(walk, &die, depth + 1) : NULL;
        if (after) {
            if (!dwarf_die_addr_die(walk->dwarf, after, &next) || next.cu != die.cu)
                return NULL;
            if (*after == 0)
                return after + 1;
        } else {
            status = dwarf_siblingof(&die, &next);
            if (status > 0)
                return next.addr ? (char *)next.addr + 1 : NULL;
        }
        die = next;
    }
    walk->has_failed |= status < 0;
    return NULL;
}

bool die_walk(Dwarf_Die *root, die_visitor *visit, void *context)
{
    struct walk walk = {.dwarf = dwarf_cu_getdwarf(root->cu), .visit = visit, .context = context};
    walk_children(&walk, root, 1);
    return !walk.has_failed;
}
