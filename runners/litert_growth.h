// Outputs whose shape is computed during the inference, which the LiteRT API cannot give.
//
// Before it runs, it moves each output into a buffer of fixed size, unless the output is constant.
// So these outputs are marked as constant until the first operator runs, and keep the interpreter's
// own memory. The API's check for cancellation is the one callback that comes at that moment.
#pragma once
#include "litert_buffers.h"

void growth_mark_constant(const LiteRtCall *call);
// Undoes the marks. It has the type of a check for cancellation, and never cancels.
bool growth_restore(void *unused);
