#include "symbols/dwarf_die.h"

#include <stddef.h>

/* Returns where the parent's next sibling would begin, or NULL if that was not learnt. LLVM writes no sibling links, so
 * asking libdw would scan each subtree again, once for every level above it. */
static char *walk_children(Dwarf_Die *parent, unsigned depth, die_visitor *visit, void *context)
{
    Dwarf_Die die;
    if (depth > DEEPEST_ENTRY || dwarf_child(parent, &die) != 0)
        return NULL;
    while (dwarf_tag(&die) != 0) { /* a list ends with one zero byte */
        Dwarf_Die next = {.cu = die.cu};
        if (visit(&die, depth, context))
            next.addr = walk_children(&die, depth + 1, visit, context);
        if (!next.addr && (dwarf_siblingof(&die, &next) < 0 || !next.addr))
            return NULL;
        die = (Dwarf_Die){.addr = next.addr, .cu = die.cu};
    }
    return (char *)die.addr + 1;
}

void die_walk(Dwarf_Die *root, die_visitor *visit, void *context)
{
    walk_children(root, 1, visit, context);
}
