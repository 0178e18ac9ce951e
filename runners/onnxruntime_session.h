// Makes an ONNX Runtime session with the execution provider and the options that the plan names.
#pragma once
#include "plan.h"

// With `profile`, the runtime records each node's time for a file whose name starts with it.
void *session_create(const Settings *settings, const char *profile);
