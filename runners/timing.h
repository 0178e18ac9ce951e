// Warm-up and the timed loops.
#pragma once
#include "plan.h"

int64_t time_once(void (*invoke)(void));

// Invokes until times stop falling or the budget ends. The first inference, which took `spent_ns`,
// counts against the budget, so a slow model gets no further warm-up. A paced launch warms up at
// its pace for the whole budget, so that the governor has settled when timing begins.
void warm_up(void (*invoke)(void), const Budget *budget, int64_t spent_ns);

// Invokes for the budget's iterations or duration, and reports each time.
void measure(void (*invoke)(void), const Budget *budget);

// Invokes until the budget's duration has passed or SIGTERM comes, and reports each time together
// with the moment at which the inference started.
void sustain(void (*invoke)(void), const Budget *budget);
