// Warm-up and the timed loop.
#pragma once
#include "plan.h"

int64_t time_once(void (*invoke)(void));

// Invokes until times stop falling or the budget ends. The first inference, which took `spent_ns`,
// counts against the budget, so a slow model gets no more.
void warm_up(void (*invoke)(void), const Budget *budget, int64_t spent_ns);

// Invokes for the budget's iterations or duration, and reports each time.
void measure(void (*invoke)(void), const Budget *budget);
