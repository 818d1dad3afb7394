/* The results of a budget as JUnit XML, which CI systems show as tests. */
#pragma once

#include "analysis/budget/budget.h"

void junit_write(const struct judgement *judgements, size_t count, const struct recording *recording, FILE *out);
