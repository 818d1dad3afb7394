/* Decides whether the traced calls of a rule's function are all there. A function may have none because it was never
 * called, or because it was built without the hooks, and only the first of these is a zero. */
#pragma once

#include "analysis/budget/rule.h"
#include "analysis/standing.h"

/* Says for each module whether any call into it was traced. The others may have been built without the hooks. The
 * caller frees the result. */
struct error *traced_modules_find(const struct recording *recording, bool **out);

/* Makes `standing` partial if a function of the rule is not known to be instrumented, or was not timed throughout.
 * `functions` marks those that the rule matches. */
struct error *traced_weigh_rule(const struct recording *recording, const struct rule *rule, const bool *functions,
                                struct standing *standing);
