// The tensor buffers through which a call of the LiteRT API takes inputs and gives outputs.
#pragma once
#include "litert_model.h"

typedef struct {
  size_t count;
  void **buffers;  // in the subgraph's order
  int *tensors;    // their indices in the subgraph
} Bindings;

typedef struct {
  size_t signature_index;
  int subgraph;
  bool allow_growth;
  bool may_grow;  // some output gets its shape only during the inference
  Bindings inputs, outputs;
  void *placeholder;  // the buffer of every output that may grow, if there are any
  bool remote;        // some outputs are in an accelerator's memory
} LiteRtCall;

void buffers_attach(void *library);

// Gives the inputs their shapes, allocates, and makes the buffers that the delegates ask for.
LiteRtCall buffers_create(const LiteRtSession *session, const Call *call, bool allow_growth);
void buffers_destroy(LiteRtCall *call);

TfLiteTensor *buffers_tensor(const LiteRtCall *call, const Bindings *bindings, size_t position);
void buffers_write(const LiteRtCall *call, const Input *input);
void buffers_report(const LiteRtCall *call, const Port *output);
// Waits for an asynchronous accelerator to finish, by locking its outputs.
void buffers_await(const LiteRtCall *call);
