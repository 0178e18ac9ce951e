// The LiteRT API: calls to a compiled model, through tensor buffers.
#include "engine.h"
#include "graph.h"
#include "litert_model.h"
#include "profile.h"
#include "system.h"

enum { HOST_MEMORY = 1, LOCK_READ = 0, LOCK_WRITE = 1 };
enum { EVENT_NODE = 2, EVENT_INNER = 4, EVENT_PROFILED_INNER = 8 };

typedef struct {
  unsigned rank : 7, has_strides : 1;
  int32_t dimensions[MAX_RANK];
  uint32_t strides[MAX_RANK];
} Layout;

typedef struct {
  int element_type;
  Layout layout;
} TensorType;

typedef struct {
  const char *name;
  int type;
  uint64_t start_us, time_us;
  size_t memory[6];
  uint64_t index, subgraph;
  int source;
} Event;

#define FUNCTIONS(F)                                                                              \
  F(int, LiteRtGetNumModelSignatures, void *, size_t *)                                           \
  F(int, LiteRtGetModelSignature, void *, size_t, void **)                                        \
  F(int, LiteRtGetModelSubgraph, void *, size_t, void **)                                         \
  F(int, LiteRtGetSignatureKey, void *, const char **)                                            \
  F(int, LiteRtGetSignatureSubgraph, void *, void **)                                             \
  F(int, LiteRtGetNumSignatureInputs, void *, size_t *)                                           \
  F(int, LiteRtGetSignatureInputName, void *, size_t, const char **)                              \
  F(int, LiteRtGetSignatureInputTensorByIndex, void *, size_t, void **)                           \
  F(int, LiteRtGetNumSignatureOutputs, void *, size_t *)                                          \
  F(int, LiteRtGetSignatureOutputName, void *, size_t, const char **)                             \
  F(int, LiteRtGetSignatureOutputTensorByIndex, void *, size_t, void **)                          \
  F(int, LiteRtGetTensorIndex, void *, uint32_t *)                                                \
  F(int, LiteRtCompiledModelResizeInputTensorNonStrict, void *, size_t, size_t, const int *, size_t) \
  F(int, LiteRtGetCompiledModelOutputTensorLayouts, void *, size_t, size_t, Layout *, bool)       \
  F(int, LiteRtGetCompiledModelInputBufferRequirements, void *, size_t, size_t, void **)          \
  F(int, LiteRtGetCompiledModelOutputBufferRequirements, void *, size_t, size_t, void **)         \
  F(int, LiteRtCreateManagedTensorBufferFromRequirements, void *, const TensorType *, void *, void **) \
  F(int, LiteRtCreateManagedTensorBuffer, void *, int, const TensorType *, size_t, void **)       \
  F(int, LiteRtGetTensorBufferType, void *, int *)                                                \
  F(int, LiteRtLockTensorBuffer, void *, void **, int)                                            \
  F(int, LiteRtUnlockTensorBuffer, void *)                                                        \
  F(void, LiteRtDestroyTensorBuffer, void *)                                                      \
  F(int, LiteRtRunCompiledModel, void *, size_t, size_t, void **, size_t, void **)                \
  F(int, LiteRtCompiledModelGetProfiler, void *, void **)                                         \
  F(int, LiteRtStartProfiler, void *)                                                             \
  F(int, LiteRtStopProfiler, void *)                                                              \
  F(int, LiteRtGetNumProfilerEvents, void *, int *)                                               \
  F(int, LiteRtGetProfilerEvents, void *, int, Event *)

FUNCTIONS(DECLARE)

// The inputs or the outputs of the prepared call, in the order that the runtime takes them.
typedef struct {
  size_t count;
  void **buffers;
  int *tensors;  // indices in the subgraph
} Bindings;

static const Settings *settings;
static LiteRtSession session;
static void *signature;
static size_t signature_index;
static int subgraph_index;
static Bindings inputs, outputs;
static bool outputs_are_remote;  // in a GPU's or an NPU's memory

static void attach(void *library, const Settings *wanted) {
  settings = wanted;
  litert_attach(library);
  FUNCTIONS(REQUIRE)
}

static void load(void) { session = litert_open(settings); }

static int subgraph_of(void *wanted_signature) {
  void *wanted, *candidate = NULL;
  CHECK(LiteRtGetSignatureSubgraph, wanted_signature, &wanted);
  int index = 0;
  for (;; index++) {
    CHECK(LiteRtGetModelSubgraph, session.model, (size_t)index, &candidate);
    if (candidate == wanted) return index;
  }
}

// The runtime makes up a signature for a model that has none.
static void choose_signature(const char *wanted) {
  size_t count;
  CHECK(LiteRtGetNumModelSignatures, session.model, &count);
  for (signature_index = 0; signature_index < count; signature_index++) {
    const char *key;
    CHECK(LiteRtGetModelSignature, session.model, signature_index, &signature);
    CHECK(LiteRtGetSignatureKey, signature, &key);
    subgraph_index = subgraph_of(signature);
    if (wanted ? same(key, wanted) : subgraph_index == 0) return;
  }
  fail(REFUSED, "the runtime cannot call the signature '%s'", wanted ? wanted : "main");
}

static TfLiteTensor *tensor_of(const Bindings *bindings, size_t i) {
  TfLiteTensor *tensor = graph_tensor(subgraph_index, bindings->tensors[i]);
  if (!tensor) fail(REFUSED, "the runtime does not show its tensor %d", bindings->tensors[i]);
  return tensor;
}

static void unbind(Bindings *bindings) {
  for (size_t i = 0; i < bindings->count; i++)
    if (bindings->buffers[i]) LiteRtDestroyTensorBuffer(bindings->buffers[i]);
  free(bindings->buffers);
  free(bindings->tensors);
  *bindings = (Bindings){0};
}

static void bind(Bindings *bindings, int (*count)(void *, size_t *),
                 int (*tensor_at)(void *, size_t, void **)) {
  unbind(bindings);
  CHECK(count, signature, &bindings->count);
  bindings->buffers = allocate(bindings->count, sizeof(void *));
  bindings->tensors = allocate(bindings->count, sizeof(int));
  for (size_t i = 0; i < bindings->count; i++) {
    void *tensor;
    uint32_t index;
    CHECK(tensor_at, signature, i, &tensor);
    CHECK(LiteRtGetTensorIndex, tensor, &index);
    bindings->tensors[i] = (int)index;
  }
}

static const Input *input_at(const Call *call, size_t i) {
  if (!call->signature && i < call->input_count) return &call->inputs[i];
  const char *name;
  CHECK(LiteRtGetSignatureInputName, signature, i, &name);
  for (size_t j = 0; call->signature && j < call->input_count; j++)
    if (same(call->inputs[j].name, name)) return &call->inputs[j];
  fail(BAD_PLAN, "the plan has nothing for the input '%s'", name);
}

static TensorType type_of(const TfLiteTensor *tensor) {
  if (tensor->dims->size > MAX_RANK) fail(REFUSED, "'%s' has too many dimensions", tensor->name);
  TensorType type = {tensor->type, {.rank = (unsigned)tensor->dims->size & 127}};
  memcpy(type.layout.dimensions, tensor->dims->data, type.layout.rank * sizeof(int));
  return type;
}

static void *host_buffer(const TfLiteTensor *tensor, size_t size) {
  TensorType type = type_of(tensor);
  void *buffer;
  CHECK(LiteRtCreateManagedTensorBuffer, session.environment, HOST_MEMORY, &type, size, &buffer);
  return buffer;
}

static void *required_buffer(const TfLiteTensor *tensor, size_t i,
                             int (*requirements_of)(void *, size_t, size_t, void **)) {
  TensorType type = type_of(tensor);
  void *requirements, *buffer;
  CHECK(requirements_of, session.compiled, signature_index, i, &requirements);
  CHECK(LiteRtCreateManagedTensorBufferFromRequirements, session.environment, &type, requirements,
        &buffer);
  return buffer;
}

static void resize_inputs(const Call *call) {
  for (size_t i = 0; i < inputs.count; i++) {
    const Input *input = input_at(call, i);
    const TfLiteIntArray *dims = tensor_of(&inputs, i)->dims;
    if (!input_has_shape(input, dims->size, dims->data))
      CHECK(LiteRtCompiledModelResizeInputTensorNonStrict, session.compiled, signature_index, i,
            input->shape, (size_t)input->rank);
  }
}

static void allocate_tensors(void) {
  Layout *layouts = allocate(outputs.count, sizeof *layouts);
  CHECK(LiteRtGetCompiledModelOutputTensorLayouts, session.compiled, signature_index, outputs.count,
        layouts, true);
  free(layouts);
}

static void prepare(const Call *call) {
  choose_signature(call->signature);
  bind(&inputs, LiteRtGetNumSignatureInputs, LiteRtGetSignatureInputTensorByIndex);
  bind(&outputs, LiteRtGetNumSignatureOutputs, LiteRtGetSignatureOutputTensorByIndex);
  resize_inputs(call);
  allocate_tensors();
  for (size_t i = 0; i < inputs.count; i++) {
    const TfLiteTensor *tensor = tensor_of(&inputs, i);
    inputs.buffers[i] = tensor->type == TFLITE_STRING
        ? host_buffer(tensor, input_at(call, i)->size)
        : required_buffer(tensor, i, LiteRtGetCompiledModelInputBufferRequirements);
  }
  outputs_are_remote = false;
  for (size_t i = 0; i < outputs.count; i++) {
    const TfLiteTensor *tensor = tensor_of(&outputs, i);
    outputs.buffers[i] = tensor->type == TFLITE_STRING || tensor->allocation_type == ALLOCATION_DYNAMIC
        ? host_buffer(tensor, 1 << 24)
        : required_buffer(tensor, i, LiteRtGetCompiledModelOutputBufferRequirements);
    int type;
    CHECK(LiteRtGetTensorBufferType, outputs.buffers[i], &type);
    outputs_are_remote |= type != HOST_MEMORY;
  }
}

static void *lock(void *buffer, int mode) {
  void *memory;
  CHECK(LiteRtLockTensorBuffer, buffer, &memory, mode);
  return memory;
}

static void fill(const Call *call) {
  for (size_t i = 0; i < inputs.count; i++) {
    const Input *input = input_at(call, i);
    const TfLiteTensor *tensor = tensor_of(&inputs, i);
    if (tensor->type != TFLITE_STRING && tensor->bytes != input->size)
      fail(BAD_PLAN, "input '%s' takes %zu bytes, not %zu", input->name, tensor->bytes, input->size);
    input_read(input, lock(inputs.buffers[i], LOCK_WRITE));
    CHECK(LiteRtUnlockTensorBuffer, inputs.buffers[i]);
  }
}

static void invoke(void) {
  CHECK(LiteRtRunCompiledModel, session.compiled, signature_index, inputs.count, inputs.buffers,
        outputs.count, outputs.buffers);
  // A GPU has only been given the work. Reading its outputs is what waits for it.
  for (size_t i = 0; outputs_are_remote && i < outputs.count; i++) {
    lock(outputs.buffers[i], LOCK_READ);
    CHECK(LiteRtUnlockTensorBuffer, outputs.buffers[i]);
  }
}

static void invoke_profiled(void) {
  void *profiler;
  int count;
  CHECK(LiteRtCompiledModelGetProfiler, session.compiled, &profiler);
  CHECK(LiteRtStartProfiler, profiler);
  invoke();
  CHECK(LiteRtStopProfiler, profiler);
  CHECK(LiteRtGetNumProfilerEvents, profiler, &count);
  Event *events = allocate((size_t)count, sizeof *events);
  if (count) CHECK(LiteRtGetProfilerEvents, profiler, count, events);
  for (const Event *event = events; event < events + count; event++)
    if (event->type & (EVENT_NODE | EVENT_INNER | EVENT_PROFILED_INNER))
      profile_add(event->name, (int64_t)event->subgraph, (int64_t)event->index,
                  event->type != EVENT_NODE, (int64_t)event->time_us * 1000);
  free(events);
}

static void report_outputs(void) {
  for (size_t i = 0; i < outputs.count; i++) {
    Output output = output_of(tensor_of(&outputs, i));
    CHECK(LiteRtGetSignatureOutputName, signature, i, &output.name);
    output.data = lock(outputs.buffers[i], LOCK_READ);
    report_output(&output);
    CHECK(LiteRtUnlockTensorBuffer, outputs.buffers[i]);
  }
}

static int subgraph(void) { return subgraph_index; }

static void unload(void) {
  unbind(&inputs);
  unbind(&outputs);
  litert_close(&session);
}

const Engine litert_engine = {
    .name = "litert",
    .telltale = "LiteRtCreateCompiledModel",
    .attach = attach,
    .load = load,
    .prepare = prepare,
    .fill = fill,
    .invoke = invoke,
    .report_outputs = report_outputs,
    .subgraph = subgraph,
    .invoke_profiled = invoke_profiled,
    .unload = unload,
};
