// The time of each operator, summed over the inferences of a profiled launch.
#pragma once
#include "libc.h"

// `inner` is for an operator that a delegate times inside its partition, by its own numbering.
void profile_add(const char *name, int64_t subgraph, int64_t index, bool inner, int64_t time_ns);
void profile_report(void);
