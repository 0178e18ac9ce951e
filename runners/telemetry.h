// The classic API's telemetry profiler, as a source of operators' times.
#pragma once
#include "libc.h"

// For TfLiteInterpreterOptionsSetTelemetryProfiler.
void *telemetry_profiler(void);
// It adds to the profile only while it is on, which leaves out the warm-up.
void telemetry_switch(bool on);
