// Outputs whose shape depends on the data, which the LiteRT API cannot give.
//
// Before it runs, it moves each output into a buffer of fixed size, unless the output is constant.
// So these outputs pass for constants until the first operator, and keep the interpreter's own
// memory. The API's check for cancellation is the one callback that comes at that moment.
#pragma once
#include "litert_buffers.h"

void growth_disguise(const LiteRtCall *call);
// Has the type of a check for cancellation, and never cancels.
bool growth_reveal(void *unused);
