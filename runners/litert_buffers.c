#include "litert_buffers.h"

#include "graph.h"
#include "system.h"

enum { HOST_MEMORY = 1, LOCK_READ = 0, LOCK_WRITE = 1 };
// The size of a buffer for an output of unknown size. Only the part that is written takes memory.
enum { UNKNOWN_SIZE = 64 << 20 };

typedef struct {
  unsigned rank : 7, has_strides : 1;
  int32_t dimensions[MAX_RANK];
  uint32_t strides[MAX_RANK];
} Layout;

typedef struct {
  int element_type;
  Layout layout;
} TensorType;

#define FUNCTIONS(F)                                                                          \
  F(int, LiteRtGetNumModelSignatures, void *, size_t *)                                       \
  F(int, LiteRtGetModelSignature, void *, size_t, void **)                                    \
  F(int, LiteRtGetSignatureKey, void *, const char **)                                        \
  F(int, LiteRtGetNumSignatureInputs, void *, size_t *)                                       \
  F(int, LiteRtGetSignatureInputTensorByIndex, void *, size_t, void **)                       \
  F(int, LiteRtGetNumSignatureOutputs, void *, size_t *)                                      \
  F(int, LiteRtGetSignatureOutputTensorByIndex, void *, size_t, void **)                      \
  F(int, LiteRtGetTensorIndex, void *, uint32_t *)                                            \
  F(int, LiteRtCompiledModelResizeInputTensorNonStrict, void *, size_t, size_t, const int *,  \
    size_t)                                                                                   \
  F(int, LiteRtGetCompiledModelInputTensorLayout, void *, size_t, size_t, Layout *)           \
  F(int, LiteRtGetCompiledModelOutputTensorLayouts, void *, size_t, size_t, Layout *, bool)   \
  F(int, LiteRtGetCompiledModelInputBufferRequirements, void *, size_t, size_t, void **)      \
  F(int, LiteRtGetCompiledModelOutputBufferRequirements, void *, size_t, size_t, void **)     \
  F(int, LiteRtCreateManagedTensorBufferFromRequirements, void *, const TensorType *, void *, \
    void **)                                                                                  \
  F(int, LiteRtCreateManagedTensorBuffer, void *, int, const TensorType *, size_t, void **)   \
  F(int, LiteRtDuplicateTensorBuffer, void *)                                                 \
  F(int, LiteRtGetTensorBufferType, void *, int *)                                            \
  F(int, LiteRtLockTensorBuffer, void *, void **, int)                                        \
  F(int, LiteRtUnlockTensorBuffer, void *)                                                    \
  F(void, LiteRtDestroyTensorBuffer, void *)

FUNCTIONS(DECLARE)

void buffers_attach(void *library){FUNCTIONS(REQUIRE)}

TfLiteTensor *buffers_tensor(const LiteRtCall *call, const Bindings *bindings, size_t position) {
  if (position >= bindings->count) fail(BAD_PLAN, "the model has no tensor number %zu", position);
  const TfLiteContext *subgraph = graph_subgraph(call->subgraph);
  size_t index = (size_t)bindings->tensors[position];
  if (index >= subgraph->tensors_size) fail(REFUSED, "the interpreter has no tensor %zu", index);
  return &subgraph->tensors[index];
}

// The runtime makes up one signature for a model that has none.
static void *find_signature(void *model, const char *wanted, size_t *index) {
  size_t count;
  CHECK(LiteRtGetNumModelSignatures, model, &count);
  for (*index = 0; *index < count; ++*index) {
    void *signature;
    const char *key;
    CHECK(LiteRtGetModelSignature, model, *index, &signature);
    CHECK(LiteRtGetSignatureKey, signature, &key);
    if (!wanted || same(key, wanted)) return signature;
  }
  fail(REFUSED, "the runtime cannot call the signature '%s'", wanted ? wanted : "");
}

static Bindings list_tensors(void *signature, int (*count)(void *, size_t *),
                             int (*tensor_at)(void *, size_t, void **)) {
  Bindings bindings;
  CHECK(count, signature, &bindings.count);
  bindings.buffers = allocate(bindings.count, sizeof(void *));
  bindings.tensors = allocate(bindings.count, sizeof(int));
  for (size_t i = 0; i < bindings.count; i++) {
    void *tensor;
    uint32_t index;
    CHECK(tensor_at, signature, i, &tensor);
    CHECK(LiteRtGetTensorIndex, tensor, &index);
    bindings.tensors[i] = (int)index;
  }
  return bindings;
}

// After a compiler plug-in has run, or its result has come from the cache, the interpreter has a
// rewritten model in which tensors and subgraphs have other numbers. The API does not give those
// numbers, but it does give the shapes of the interpreter's inputs and outputs. So each tensor's
// shape is briefly replaced by its own numbers.
static void locate_inputs(void *compiled, LiteRtCall *call) {
  graph_label_tensors();
  for (size_t i = 0; i < call->inputs.count; i++) {
    Layout label;
    CHECK(LiteRtGetCompiledModelInputTensorLayout, compiled, call->signature_index, i, &label);
    call->subgraph = label.dimensions[0];
    call->inputs.tensors[i] = label.dimensions[1];
  }
  graph_restore_shapes();
}

// The tensors must be allocated already, or the runtime would allocate them by their labels.
static void locate_outputs(void *compiled, LiteRtCall *call) {
  Layout *labels = allocate(call->outputs.count, sizeof *labels);
  graph_label_tensors();
  CHECK(LiteRtGetCompiledModelOutputTensorLayouts, compiled, call->signature_index,
        call->outputs.count, labels, false);
  graph_restore_shapes();
  for (size_t i = 0; i < call->outputs.count; i++) {
    call->subgraph = labels[i].dimensions[0];
    call->outputs.tensors[i] = labels[i].dimensions[1];
  }
  free(labels);
}

static void allocate_tensors(void *compiled, const LiteRtCall *call, const Call *wanted) {
  for (size_t i = 0; i < wanted->input_count; i++) {
    const Input *input = &wanted->inputs[i];
    size_t position = (size_t)input->port.position;
    if (!input_fits(input, buffers_tensor(call, &call->inputs, position)))
      CHECK(LiteRtCompiledModelResizeInputTensorNonStrict, compiled, call->signature_index,
            position, input->shape, (size_t)input->rank);
  }
  // Asking for the outputs' shapes is the API's only way to allocate.
  Layout *layouts = allocate(call->outputs.count, sizeof *layouts);
  int status = LiteRtGetCompiledModelOutputTensorLayouts(compiled, call->signature_index,
                                                         call->outputs.count, layouts, true);
  litert_check(status, "the model could not be prepared");
  free(layouts);
}

static TensorType type_of(const TfLiteTensor *tensor) {
  if (tensor->dims->size > MAX_RANK) fail(REFUSED, "'%s' has too many dimensions", tensor->name);
  TensorType type = {tensor->type, {.rank = (unsigned)tensor->dims->size & 127}};
  memcpy(type.layout.dimensions, tensor->dims->data, type.layout.rank * sizeof(int));
  return type;
}

static void *host_buffer(const LiteRtSession *session, TensorType type, size_t size) {
  void *buffer;
  CHECK(LiteRtCreateManagedTensorBuffer, session->environment, HOST_MEMORY, &type, size, &buffer);
  return buffer;
}

static void *required_buffer(const LiteRtSession *session, const TfLiteTensor *tensor,
                             void *requirements) {
  TensorType type = type_of(tensor);
  void *buffer;
  CHECK(LiteRtCreateManagedTensorBufferFromRequirements, session->environment, &type, requirements,
        &buffer);
  return buffer;
}

static void *input_buffer(const LiteRtSession *session, const LiteRtCall *call,
                          const Input *input) {
  size_t position = (size_t)input->port.position;
  const TfLiteTensor *tensor = buffers_tensor(call, &call->inputs, position);
  if (tensor->type == TFLITE_STRING) return host_buffer(session, type_of(tensor), input->size);
  void *requirements;
  CHECK(LiteRtGetCompiledModelInputBufferRequirements, session->compiled, call->signature_index,
        position, &requirements);
  return required_buffer(session, tensor, requirements);
}

static void *existing_buffer(const Bindings *bindings, int tensor) {
  for (size_t i = 0; i < bindings->count; i++)
    if (bindings->tensors[i] == tensor) return bindings->buffers[i];
  return NULL;
}

static void *share(void *buffer) {
  CHECK(LiteRtDuplicateTensorBuffer, buffer);
  return buffer;
}

static void *placeholder(const LiteRtSession *session, LiteRtCall *call) {
  if (call->placeholder) return share(call->placeholder);
  return call->placeholder = host_buffer(session, (TensorType){.element_type = TFLITE_UINT8}, 1);
}

static void *output_buffer(const LiteRtSession *session, LiteRtCall *call, size_t position) {
  int index = call->outputs.tensors[position];
  // A tensor that is listed twice would use only the last of two buffers.
  void *shared = existing_buffer(&call->inputs, index);
  if (!shared) shared = existing_buffer(&call->outputs, index);
  if (shared) return share(shared);
  const TfLiteTensor *tensor = buffers_tensor(call, &call->outputs, position);
  if (tensor->type == TFLITE_STRING) return host_buffer(session, type_of(tensor), UNKNOWN_SIZE);
  if (graph_may_grow(call->subgraph, index)) {
    call->may_grow = true;
    if (call->allow_growth) return placeholder(session, call);
  }
  void *requirements;
  CHECK(LiteRtGetCompiledModelOutputBufferRequirements, session->compiled, call->signature_index,
        position, &requirements);
  return required_buffer(session, tensor, requirements);
}

static bool is_remote(void *buffer) {
  int type;
  CHECK(LiteRtGetTensorBufferType, buffer, &type);
  return type != HOST_MEMORY;
}

LiteRtCall buffers_create(const LiteRtSession *session, const Call *wanted, bool allow_growth) {
  LiteRtCall call = {.subgraph = wanted->subgraph, .allow_growth = allow_growth};
  void *signature = find_signature(session->model, wanted->signature, &call.signature_index);
  call.inputs =
      list_tensors(signature, LiteRtGetNumSignatureInputs, LiteRtGetSignatureInputTensorByIndex);
  call.outputs =
      list_tensors(signature, LiteRtGetNumSignatureOutputs, LiteRtGetSignatureOutputTensorByIndex);
  if (session->may_be_rewritten) locate_inputs(session->compiled, &call);
  allocate_tensors(session->compiled, &call, wanted);
  if (session->may_be_rewritten) locate_outputs(session->compiled, &call);
  for (size_t i = 0; i < wanted->input_count; i++) {
    const Input *input = &wanted->inputs[i];
    call.inputs.buffers[input->port.position] = input_buffer(session, &call, input);
  }
  for (size_t i = 0; i < call.inputs.count; i++)
    if (!call.inputs.buffers[i]) fail(BAD_PLAN, "the plan has nothing for input number %zu", i);
  for (size_t i = 0; i < call.outputs.count; i++) {
    call.outputs.buffers[i] = output_buffer(session, &call, i);
    call.remote |= is_remote(call.outputs.buffers[i]);
  }
  return call;
}

static void release(Bindings *bindings) {
  for (size_t i = 0; i < bindings->count; i++)
    if (bindings->buffers[i]) LiteRtDestroyTensorBuffer(bindings->buffers[i]);
  free(bindings->buffers);
  free(bindings->tensors);
}

void buffers_destroy(LiteRtCall *call) {
  release(&call->inputs);
  release(&call->outputs);
  *call = (LiteRtCall){0};
}

static void *lock(void *buffer, int mode) {
  void *memory;
  CHECK(LiteRtLockTensorBuffer, buffer, &memory, mode);
  return memory;
}

void buffers_write(const LiteRtCall *call, const Input *input) {
  const TfLiteTensor *tensor = buffers_tensor(call, &call->inputs, (size_t)input->port.position);
  void *buffer = call->inputs.buffers[input->port.position];
  input_read(input, tensor, lock(buffer, LOCK_WRITE));
  CHECK(LiteRtUnlockTensorBuffer, buffer);
}

// On the CPU the tensor points to its buffer, or to where the runtime moved it to when it grew.
void buffers_report(const LiteRtCall *call, const Port *output) {
  const TfLiteTensor *tensor = buffers_tensor(call, &call->outputs, (size_t)output->position);
  void *buffer = call->outputs.buffers[output->position];
  const void *content = lock(buffer, LOCK_READ);
  report_output(output->name, tensor, is_remote(buffer) || !tensor->data ? content : tensor->data);
  CHECK(LiteRtUnlockTensorBuffer, buffer);
}

void buffers_await(const LiteRtCall *call) {
  for (size_t i = 0; call->remote && i < call->outputs.count; i++) {
    lock(call->outputs.buffers[i], LOCK_READ);
    CHECK(LiteRtUnlockTensorBuffer, call->outputs.buffers[i]);
  }
}
