/* Compares the CPU samples with the kernel's own clocks, which shows whether sampling missed a part of the program. */
#pragma once

#include "analysis/profile.h"

/* These figures are of the selected processes, over the whole recording. Times may be UNKNOWN. */
struct cpu_coverage {
    int64_t by_kernel;          /* all CPU time, by the kernel's clocks */
    int64_t watched;            /* the part of it during which sampling was on */
    int64_t in_program;         /* in the samples of the program's stacks */
    int64_t in_runtime;         /* in the samples that fell in Sonde's own work */
    int64_t highest_rate;       /* in samples a second, as asked for */
    uint32_t unsampled_threads; /* threads that were busy and have no sample */
};

/* `cpu` is a profile of the whole of each selected process. If it is NULL, only the clocks are read. */
struct cpu_coverage cpu_coverage_of(const struct filter *filter, const struct profile *cpu);

/* Does the same for a profile of any selection. If that is narrower than whole processes, the rest is read too. */
struct error *cpu_coverage_read(const struct filter *filter, const struct profile *cpu, struct cpu_coverage *out);

/* Gives the percentage of the watched time that is in samples, or NaN if that is not known. */
double coverage_percent(const struct cpu_coverage *coverage);

/* Gives the watched time that is in no sample. */
int64_t coverage_missed(const struct cpu_coverage *coverage);

/* A gap is a missed part of the CPU time that is large enough to warn of. */
struct coverage_gap {
    const char *kind, *remedy;
    char *message;
};

/* Each of these fills in `out` and returns true if it finds such a gap. */
bool coverage_find_missed_time(const struct cpu_coverage *coverage, struct coverage_gap *out);
bool coverage_find_unsampled_threads(const struct cpu_coverage *coverage, struct coverage_gap *out);

void coverage_gap_deinit(struct coverage_gap *gap);
DEFINE_DEINIT(coverage_gap_deinit, struct coverage_gap)
