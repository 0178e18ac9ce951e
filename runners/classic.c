// The classic C API: TfLiteInterpreter and its signature runners.
#include "delegates.h"
#include "engine.h"
#include "graph.h"
#include "profile.h"
#include "system.h"

typedef struct Telemetry Telemetry;
struct Telemetry {
  void *data;
  void (*event)(Telemetry *, const char *, uint64_t);
  void (*operator_event)(Telemetry *, const char *, int64_t, int64_t, uint64_t);
  void (*settings)(Telemetry *, const char *, const void *);
  uint32_t (*begin_node)(Telemetry *, const char *name, int64_t index, int64_t subgraph);
  void (*end_node)(Telemetry *, uint32_t handle);
  void (*inner)(Telemetry *, const char *name, uint64_t time_us, int64_t index, int64_t subgraph);
};

#define FUNCTIONS(F)                                                             \
  F(const char *, TfLiteVersion, void)                                           \
  F(void *, TfLiteModelCreateFromFile, const char *)                             \
  F(void, TfLiteModelDelete, void *)                                             \
  F(void *, TfLiteInterpreterOptionsCreate, void)                                \
  F(void, TfLiteInterpreterOptionsSetNumThreads, void *, int32_t)                \
  F(void, TfLiteInterpreterOptionsAddDelegate, void *, TfLiteDelegate *)         \
  F(void, TfLiteInterpreterOptionsDelete, void *)                                \
  F(void *, TfLiteInterpreterCreate, const void *, const void *)                 \
  F(void, TfLiteInterpreterDelete, void *)                                       \
  F(int32_t, TfLiteInterpreterGetInputTensorCount, const void *)                 \
  F(TfLiteTensor *, TfLiteInterpreterGetInputTensor, const void *, int32_t)      \
  F(int, TfLiteInterpreterResizeInputTensor, void *, int32_t, const int *, int32_t) \
  F(int, TfLiteInterpreterAllocateTensors, void *)                               \
  F(int, TfLiteInterpreterInvoke, void *)                                        \
  F(int32_t, TfLiteInterpreterGetOutputTensorCount, const void *)                \
  F(const TfLiteTensor *, TfLiteInterpreterGetOutputTensor, const void *, int32_t)
// Old or trimmed libraries lack these.
#define OPTIONAL_FUNCTIONS(F)                                                             \
  F(void, TfLiteInterpreterOptionsSetTelemetryProfiler, void *, Telemetry *)              \
  F(void *, TfLiteInterpreterGetSignatureRunner, const void *, const char *)              \
  F(TfLiteTensor *, TfLiteSignatureRunnerGetInputTensor, void *, const char *)            \
  F(int, TfLiteSignatureRunnerResizeInputTensor, void *, const char *, const int *, int32_t) \
  F(int, TfLiteSignatureRunnerAllocateTensors, void *)                                    \
  F(int, TfLiteSignatureRunnerInvoke, void *)                                             \
  F(size_t, TfLiteSignatureRunnerGetOutputCount, const void *)                            \
  F(const char *, TfLiteSignatureRunnerGetOutputName, const void *, int32_t)              \
  F(const TfLiteTensor *, TfLiteSignatureRunnerGetOutputTensor, const void *, const char *) \
  F(void, TfLiteSignatureRunnerDelete, void *)

FUNCTIONS(DECLARE)
OPTIONAL_FUNCTIONS(DECLARE)

static void *runtime;
static const Settings *settings;
static void *model, *interpreter;
static void *signature;  // NULL: the main subgraph
static Delegate delegate, flex;

// Nodes nest, as a loop's body does in the loop.
static struct {
  const char *name;
  int64_t index, subgraph, start_ns;
} running[64];
static uint32_t depth;
static bool profiling;

static uint32_t begin_node(Telemetry *self, const char *name, int64_t index, int64_t subgraph) {
  (void)self;
  if (!profiling || depth == COUNT(running)) return 0;
  running[depth].name = name;
  running[depth].index = index;
  running[depth].subgraph = subgraph;
  running[depth].start_ns = now_ns();
  return ++depth;
}

static void end_node(Telemetry *self, uint32_t handle) {
  (void)self;
  if (!handle || handle > depth) return;
  depth = handle - 1;
  profile_add(running[depth].name, running[depth].subgraph, running[depth].index, false,
              now_ns() - running[depth].start_ns);
}

static void inner(Telemetry *self, const char *name, uint64_t time_us, int64_t index,
                  int64_t subgraph) {
  (void)self;
  if (profiling) profile_add(name, subgraph, index, true, (int64_t)time_us * 1000);
}

static void ignore_event(Telemetry *self, const char *name, uint64_t status) {
  (void)self, (void)name, (void)status;
}

static void ignore_operator_event(Telemetry *self, const char *name, int64_t index,
                                  int64_t subgraph, uint64_t status) {
  (void)self, (void)name, (void)index, (void)subgraph, (void)status;
}

static void ignore_settings(Telemetry *self, const char *name, const void *values) {
  (void)self, (void)name, (void)values;
}

static Telemetry telemetry = {
    NULL, ignore_event, ignore_operator_event, ignore_settings, begin_node, end_node, inner};

static void attach(void *library, const Settings *wanted) {
  runtime = library;
  settings = wanted;
  FUNCTIONS(REQUIRE)
  OPTIONAL_FUNCTIONS(LOOK_UP)
  report_text("version", TfLiteVersion());
}

static void load(void) {
  model = TfLiteModelCreateFromFile(settings->model);
  if (!model) fail(REFUSED, "the runtime cannot read the model");
  flex = delegate_create_flex(settings);
  delegate = delegate_create(runtime, settings);
  void *options = TfLiteInterpreterOptionsCreate();
  TfLiteInterpreterOptionsSetNumThreads(options, settings->threads);
  if (settings->watch_graph) TfLiteInterpreterOptionsAddDelegate(options, graph_observer());
  if (flex.handle) TfLiteInterpreterOptionsAddDelegate(options, flex.handle);
  if (delegate.handle) TfLiteInterpreterOptionsAddDelegate(options, delegate.handle);
  if (settings->profile && TfLiteInterpreterOptionsSetTelemetryProfiler)
    TfLiteInterpreterOptionsSetTelemetryProfiler(options, &telemetry);
  interpreter = TfLiteInterpreterCreate(model, options);
  TfLiteInterpreterOptionsDelete(options);
  if (!interpreter) fail(REFUSED, "the interpreter could not be created");
}

static void choose_signature(const char *key) {
  if (signature) TfLiteSignatureRunnerDelete(signature);
  signature = NULL;
  if (!key) return;
  if (!TfLiteInterpreterGetSignatureRunner)
    fail(REFUSED, "TFLite %s cannot call a signature by name", TfLiteVersion());
  signature = TfLiteInterpreterGetSignatureRunner(interpreter, key);
  if (!signature) fail(REFUSED, "the runtime cannot call the signature '%s'", key);
}

static TfLiteTensor *input_tensor(const Call *call, int32_t i) {
  TfLiteTensor *tensor = NULL;
  if (signature) tensor = TfLiteSignatureRunnerGetInputTensor(signature, call->inputs[i].name);
  else if (i < TfLiteInterpreterGetInputTensorCount(interpreter))
    tensor = TfLiteInterpreterGetInputTensor(interpreter, i);
  if (!tensor) fail(BAD_PLAN, "the model has no input '%s'", call->inputs[i].name);
  return tensor;
}

static void resize_input(const Call *call, int32_t i) {
  const Input *input = &call->inputs[i];
  const TfLiteIntArray *dims = input_tensor(call, i)->dims;
  if (dims && input_has_shape(input, dims->size, dims->data)) return;
  int status =
      signature
          ? TfLiteSignatureRunnerResizeInputTensor(signature, input->name, input->shape, input->rank)
          : TfLiteInterpreterResizeInputTensor(interpreter, i, input->shape, input->rank);
  if (status != TFLITE_OK) fail(REFUSED, "input '%s' cannot be resized", input->name);
}

static void prepare(const Call *call) {
  choose_signature(call->signature);
  for (int32_t i = 0; i < (int32_t)call->input_count; i++) resize_input(call, i);
  int status = signature ? TfLiteSignatureRunnerAllocateTensors(signature)
                         : TfLiteInterpreterAllocateTensors(interpreter);
  if (status != TFLITE_OK) fail(REFUSED, "tensors could not be allocated");
}

static void fill(const Call *call) {
  for (int32_t i = 0; i < (int32_t)call->input_count; i++) {
    const Input *input = &call->inputs[i];
    TfLiteTensor *tensor = input_tensor(call, i);
    // The API has no function to write strings. Their tensor owns a buffer from malloc.
    if (tensor->type == TFLITE_STRING && tensor->allocation_type == ALLOCATION_DYNAMIC) {
      free(tensor->data);
      tensor->data = allocate(input->size, 1);
      tensor->bytes = input->size;
    }
    if (tensor->bytes != input->size)
      fail(BAD_PLAN, "input '%s' takes %zu bytes, not %zu", input->name, tensor->bytes, input->size);
    // The runtime gives no memory to an input that nothing reads, and a constant's is read-only.
    if (tensor->data && tensor->allocation_type != ALLOCATION_CONSTANT)
      input_read(input, tensor->data);
  }
}

static void invoke(void) {
  int status =
      signature ? TfLiteSignatureRunnerInvoke(signature) : TfLiteInterpreterInvoke(interpreter);
  if (status != TFLITE_OK) fail(REFUSED, "the inference failed");
}

static void invoke_profiled(void) {
  profiling = true;
  invoke();
  profiling = false;
}

static int32_t output_count(void) {
  return signature ? (int32_t)TfLiteSignatureRunnerGetOutputCount(signature)
                   : TfLiteInterpreterGetOutputTensorCount(interpreter);
}

static const TfLiteTensor *output_tensor(int32_t i) {
  if (!signature) return TfLiteInterpreterGetOutputTensor(interpreter, i);
  return TfLiteSignatureRunnerGetOutputTensor(signature,
                                              TfLiteSignatureRunnerGetOutputName(signature, i));
}

static void report_outputs(void) {
  for (int32_t i = 0; i < output_count(); i++) {
    const TfLiteTensor *tensor = output_tensor(i);
    Output output = output_of(tensor);
    if (signature) output.name = TfLiteSignatureRunnerGetOutputName(signature, i);
    report_output(&output);
  }
}

static int subgraph(void) { return output_count() ? graph_subgraph_of(output_tensor(0)) : 0; }

static void unload(void) {
  choose_signature(NULL);
  TfLiteInterpreterDelete(interpreter);
  delegate_destroy(&delegate);
  delegate_destroy(&flex);
  TfLiteModelDelete(model);
}

const Engine classic_engine = {
    .name = "classic",
    .telltale = "TfLiteInterpreterCreate",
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
