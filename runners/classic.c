// The classic C API: TfLiteInterpreter and its signature runners.
#include "delegates.h"
#include "engine.h"
#include "graph.h"
#include "profile.h"
#include "system.h"
#include "telemetry.h"

#define FUNCTIONS(F)                                                                \
  F(const char *, TfLiteVersion, void)                                              \
  F(void *, TfLiteModelCreateFromFile, const char *)                                \
  F(void, TfLiteModelDelete, void *)                                                \
  F(void *, TfLiteInterpreterOptionsCreate, void)                                   \
  F(void, TfLiteInterpreterOptionsSetNumThreads, void *, int32_t)                   \
  F(void, TfLiteInterpreterOptionsAddDelegate, void *, TfLiteDelegate *)            \
  F(void, TfLiteInterpreterOptionsDelete, void *)                                   \
  F(void *, TfLiteInterpreterCreate, const void *, const void *)                    \
  F(void, TfLiteInterpreterDelete, void *)                                          \
  F(int32_t, TfLiteInterpreterGetInputTensorCount, const void *)                    \
  F(TfLiteTensor *, TfLiteInterpreterGetInputTensor, const void *, int32_t)         \
  F(int, TfLiteInterpreterResizeInputTensor, void *, int32_t, const int *, int32_t) \
  F(int, TfLiteInterpreterAllocateTensors, void *)                                  \
  F(int, TfLiteInterpreterInvoke, void *)                                           \
  F(int32_t, TfLiteInterpreterGetOutputTensorCount, const void *)                   \
  F(const TfLiteTensor *, TfLiteInterpreterGetOutputTensor, const void *, int32_t)
// Old or trimmed libraries lack these.
#define OPTIONAL_FUNCTIONS(F)                                                                \
  F(void, TfLiteInterpreterOptionsSetTelemetryProfiler, void *, void *)                      \
  F(void *, TfLiteInterpreterGetSignatureRunner, const void *, const char *)                 \
  F(TfLiteTensor *, TfLiteSignatureRunnerGetInputTensor, void *, const char *)               \
  F(int, TfLiteSignatureRunnerResizeInputTensor, void *, const char *, const int *, int32_t) \
  F(int, TfLiteSignatureRunnerAllocateTensors, void *)                                       \
  F(int, TfLiteSignatureRunnerInvoke, void *)                                                \
  F(const TfLiteTensor *, TfLiteSignatureRunnerGetOutputTensor, const void *, const char *)  \
  F(void, TfLiteSignatureRunnerDelete, void *)

FUNCTIONS(DECLARE)
OPTIONAL_FUNCTIONS(DECLARE)

static void *runtime;
static const Settings *settings;
static void *model, *interpreter;
static void *signature;  // NULL: the interpreter's own functions, which run the main subgraph
static int subgraph;
static Delegate delegate, flex, leftovers;

static void attach(void *library, const Settings *wanted) {
  runtime = library;
  settings = wanted;
  FUNCTIONS(REQUIRE)
  OPTIONAL_FUNCTIONS(LOOK_UP)
  report_text("version", TfLiteVersion());
}

static void create_interpreter(bool use_xnnpack) {
  flex = delegate_create_flex(settings);
  delegate = delegate_create(runtime, settings);
  if (use_xnnpack) leftovers = delegate_create_for_leftovers(runtime, settings);
  void *options = TfLiteInterpreterOptionsCreate();
  TfLiteInterpreterOptionsSetNumThreads(options, settings->threads);
  TfLiteInterpreterOptionsAddDelegate(options, graph_observer(delegate.handle));
  if (flex.handle) TfLiteInterpreterOptionsAddDelegate(options, flex.handle);
  if (delegate.handle) TfLiteInterpreterOptionsAddDelegate(options, delegate.handle);
  if (leftovers.handle) TfLiteInterpreterOptionsAddDelegate(options, leftovers.handle);
  if (settings->profile && TfLiteInterpreterOptionsSetTelemetryProfiler)
    TfLiteInterpreterOptionsSetTelemetryProfiler(options, telemetry_profiler());
  interpreter = TfLiteInterpreterCreate(model, options);
  TfLiteInterpreterOptionsDelete(options);
}

static void destroy_delegates(void) {
  delegate_destroy(&leftovers);
  delegate_destroy(&delegate);
  delegate_destroy(&flex);
}

static void load(void) {
  model = TfLiteModelCreateFromFile(settings->model);
  if (!model) fail(REFUSED, "the runtime cannot read the model");
  create_interpreter(settings->use_xnnpack);
  // An app goes on without XNNPACK if that refuses the graph, but this API gives up on any refusal.
  if (!interpreter && leftovers.handle) {
    destroy_delegates();
    create_interpreter(false);
  }
  if (!interpreter) fail(REFUSED, "the interpreter could not be created");
  if (settings->use_xnnpack && !leftovers.handle) report_text("not-applied", "use_xnnpack");
}

static void release_signature(void) {
  if (signature) TfLiteSignatureRunnerDelete(signature);
  signature = NULL;
}

static void choose_signature(const Call *call) {
  release_signature();
  subgraph = call->subgraph;
  if (call->signature && TfLiteInterpreterGetSignatureRunner)
    signature = TfLiteInterpreterGetSignatureRunner(interpreter, call->signature);
  if (!signature && subgraph != 0)
    fail(REFUSED, "TFLite %s cannot call the signature '%s'", TfLiteVersion(), call->signature);
}

static TfLiteTensor *input_tensor(const Port *port) {
  TfLiteTensor *tensor = NULL;
  if (signature) tensor = TfLiteSignatureRunnerGetInputTensor(signature, port->name);
  else if (port->position < TfLiteInterpreterGetInputTensorCount(interpreter))
    tensor = TfLiteInterpreterGetInputTensor(interpreter, port->position);
  if (!tensor) fail(BAD_PLAN, "the model has no input '%s'", port->name);
  return tensor;
}

static const TfLiteTensor *output_tensor(const Port *port) {
  const TfLiteTensor *tensor = NULL;
  if (signature) tensor = TfLiteSignatureRunnerGetOutputTensor(signature, port->name);
  else if (port->position < TfLiteInterpreterGetOutputTensorCount(interpreter))
    tensor = TfLiteInterpreterGetOutputTensor(interpreter, port->position);
  if (!tensor) fail(BAD_PLAN, "the model has no output '%s'", port->name);
  return tensor;
}

static int resize_input(const Port *port, const int *shape, int rank) {
  return signature ? TfLiteSignatureRunnerResizeInputTensor(signature, port->name, shape, rank)
                   : TfLiteInterpreterResizeInputTensor(interpreter, port->position, shape, rank);
}

static void prepare(const Call *call) {
  choose_signature(call);
  for (size_t i = 0; i < call->input_count; i++) {
    const Input *input = &call->inputs[i];
    if (input_fits(input, input_tensor(&input->port))) continue;
    if (resize_input(&input->port, input->shape, input->rank) != TFLITE_OK)
      fail(REFUSED, "input '%s' cannot be resized", input->port.name);
  }
  int status = signature ? TfLiteSignatureRunnerAllocateTensors(signature)
                         : TfLiteInterpreterAllocateTensors(interpreter);
  if (status != TFLITE_OK) fail(REFUSED, "the model could not be prepared");
}

static void fill(const Call *call) {
  for (size_t i = 0; i < call->input_count; i++) {
    const Input *input = &call->inputs[i];
    TfLiteTensor *tensor = input_tensor(&input->port);
    // The API has no function to write strings. Their tensor owns a buffer from malloc.
    if (tensor->type == TFLITE_STRING && tensor->allocation_type == ALLOCATION_DYNAMIC) {
      free(tensor->data);
      tensor->data = allocate(input->size, 1);
      tensor->bytes = input->size;
    }
    // The runtime gives no memory to an input that nothing reads, and a constant's is read-only.
    if (tensor->data && tensor->allocation_type != ALLOCATION_CONSTANT)
      input_read(input, tensor, tensor->data);
  }
}

static void invoke(void) {
  int status =
      signature ? TfLiteSignatureRunnerInvoke(signature) : TfLiteInterpreterInvoke(interpreter);
  if (status != TFLITE_OK) fail(REFUSED, "the inference failed");
}

static void invoke_profiled(void) {
  profile_begin(subgraph);
  telemetry_switch(true);
  invoke();
  telemetry_switch(false);
}

static void report_outputs(const Call *call) {
  for (size_t i = 0; i < call->output_count; i++) {
    const TfLiteTensor *tensor = output_tensor(&call->outputs[i]);
    report_output(call->outputs[i].name, tensor, tensor->data);
  }
}

static void report_graph(const Call *call) { graph_report(call->subgraph); }

static void unload(void) {
  release_signature();
  TfLiteInterpreterDelete(interpreter);
  destroy_delegates();
  TfLiteModelDelete(model);
}

const Engine classic_engine = {
    .name = "classic",
    .entry_point = "TfLiteInterpreterCreate",
    .attach = attach,
    .load = load,
    .prepare = prepare,
    .fill = fill,
    .invoke = invoke,
    .report_outputs = report_outputs,
    .invoke_profiled = invoke_profiled,
    .report_graph = report_graph,
    .unload = unload,
};
