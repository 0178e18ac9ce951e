#include "litert_growth.h"

#include "system.h"

typedef struct {
  TfLiteTensor *tensor;
  int allocation_type;
  void *data;
} Original;

static Original *originals;
static size_t original_count;

void growth_mark_constant(const LiteRtCall *call) {
  static char nothing[1];
  originals = allocate(call->outputs.count, sizeof *originals);
  for (size_t i = 0; i < call->outputs.count; i++) {
    TfLiteTensor *tensor = buffers_tensor(call, &call->outputs, i);
    if (call->outputs.buffers[i] != call->placeholder) continue;
    if (tensor->allocation_type == ALLOCATION_CONSTANT) continue;
    // Expecting a buffer, the runtime may have told the interpreter to plan no memory for it.
    if (tensor->allocation_type == ALLOCATION_NONE) tensor->allocation_type = ALLOCATION_ARENA;
    originals[original_count++] = (Original){tensor, tensor->allocation_type, tensor->data};
    tensor->allocation_type = ALLOCATION_CONSTANT;
    tensor->data = nothing;
  }
}

bool growth_restore(void *unused) {
  (void)unused;
  for (size_t i = 0; i < original_count; i++) {
    originals[i].tensor->allocation_type = originals[i].allocation_type;
    originals[i].tensor->data = originals[i].data;
  }
  free(originals);
  originals = NULL;
  original_count = 0;
  return false;
}
