// The time of each operator, summed over the inferences of a profiled launch.
#pragma once
#include "libc.h"

// Starts an inference. Other subgraphs are left out: a loop's time includes its body's.
void profile_begin(int subgraph);
// `inner` is for an operator that a delegate times itself, under its own name and number.
void profile_add(const char *name, int64_t subgraph, int64_t index, bool inner, int64_t time_ns);
void profile_report(void);
