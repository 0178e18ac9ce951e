// The classic API's telemetry profiler, as a source of operators' times.
#pragma once
#include "libc.h"

// Gives the profiler to pass to TfLiteInterpreterOptionsSetTelemetryProfiler.
void *telemetry_profiler(void);
// The profiler adds to the profile only while it is on, which leaves out the warm-up.
void telemetry_switch(bool on);
