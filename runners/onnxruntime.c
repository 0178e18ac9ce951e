// The engine for ONNX Runtime. As in an app, every inference allocates its own outputs.
#include "engine.h"
#include "onnxruntime_api.h"
#include "onnxruntime_session.h"
#include "system.h"

#define PROFILE_PREFIX "farm-profile"

enum { ONNX_STRING = 8 };
// The runtime's profile has a line for every node of every inference, so it is ended early.
enum { MOST_PROFILED_INFERENCES = 21 };

// The result file's number and the size of an element, for each of ONNX's element types.
static const struct {
  int number;
  size_t size;
} types[] = {{0, 0}, {1, 4}, {3, 1},  {9, 1},  {17, 2}, {7, 2},  {2, 4}, {4, 8},
             {5, 0}, {6, 1}, {10, 2}, {11, 8}, {16, 4}, {13, 8}, {8, 8}, {12, 16}};

typedef struct {
  const char **names;
  void **values;
  size_t count;
} Bindings;

static const Settings *settings;
static void *session;
static Bindings inputs, outputs;
static int inferences_to_profile;

static void attach(void *library, const Settings *wanted) {
  settings = wanted;
  ort_attach(library);
}

static void load(void) {
  session = session_create(settings, settings->profile ? PROFILE_PREFIX : NULL);
  inferences_to_profile = settings->profile ? MOST_PROFILED_INFERENCES : 0;
}

static void release_values(Bindings *bindings) {
  for (size_t i = 0; i < bindings->count; i++) {
    if (bindings->values[i]) ort.ReleaseValue(bindings->values[i]);
    bindings->values[i] = NULL;
  }
}

static void reset(Bindings *bindings, size_t count) {
  release_values(bindings);
  free(bindings->names);
  free(bindings->values);
  *bindings = (Bindings){allocate(count, sizeof(char *)), allocate(count, sizeof(void *)), count};
}

static void *bound(const Bindings *bindings, const char *name) {
  for (size_t i = 0; i < bindings->count; i++)
    if (same(bindings->names[i], name) && bindings->values[i]) return bindings->values[i];
  fail(BAD_PLAN, "the call has no tensor '%s'", name);
}

static int input_type(const char *wanted) {
  const char *what = "the model's inputs cannot be read";
  size_t count;
  ort_check(ort.SessionGetInputCount(session, &count), what);
  for (size_t i = 0; i < count; i++) {
    char *name;
    ort_check(ort.SessionGetInputName(session, i, ort.allocator, &name), what);
    bool found = same(name, wanted);
    ort_check(ort.AllocatorFree(ort.allocator, name), what);
    if (!found) continue;
    void *info, *tensor_info;
    int type = 0;
    ort_check(ort.SessionGetInputTypeInfo(session, i, &info), what);
    ort_check(ort.CastTypeInfoToTensorInfo(info, &tensor_info), what);
    if (tensor_info) ort_check(ort.GetTensorElementType(tensor_info, &type), what);
    ort.ReleaseTypeInfo(info);
    return type;
  }
  fail(BAD_PLAN, "the model has no input '%s'", wanted);
}

static void prepare(const Call *call) {
  reset(&inputs, call->input_count);
  reset(&outputs, call->output_count);
  for (size_t i = 0; i < call->output_count; i++) outputs.names[i] = call->outputs[i].name;
  for (size_t i = 0; i < call->input_count; i++) {
    const Input *input = &call->inputs[i];
    int64_t shape[MAX_RANK];
    for (int axis = 0; axis < input->rank; axis++) shape[axis] = input->shape[axis];
    inputs.names[i] = input->port.name;
    ort_check(ort.CreateTensorAsOrtValue(ort.allocator, shape, (size_t)input->rank,
                                         input_type(input->port.name), &inputs.values[i]),
              "an input could not be allocated");
  }
}

// Describes a value in the terms of the result file. The caller frees its `dims`.
static TfLiteTensor describe(void *value, const char *name, size_t *elements) {
  const char *what = "a tensor cannot be read";
  void *info;
  int type;
  size_t rank;
  ort_check(ort.GetTensorTypeAndShape(value, &info), what);
  ort_check(ort.GetTensorElementType(info, &type), what);
  ort_check(ort.GetDimensionsCount(info, &rank), what);
  int64_t *shape = allocate(rank, sizeof *shape);
  ort_check(ort.GetDimensions(info, shape, rank), what);
  ort.ReleaseTensorTypeAndShapeInfo(info);
  if (type <= 0 || (size_t)type >= COUNT(types))
    fail(REFUSED, "'%s' has ONNX's type %d, which the runner does not know", name, type);

  TfLiteTensor tensor = {.type = types[type].number, .dims = allocate(rank + 1, sizeof(int))};
  tensor.dims->size = (int)rank;
  *elements = 1;
  for (size_t i = 0; i < rank; i++) *elements *= (size_t)(tensor.dims->data[i] = (int)shape[i]);
  free(shape);
  tensor.bytes = *elements * types[type].size;
  if (type != ONNX_STRING) ort_check(ort.GetTensorMutableData(value, &tensor.data), what);
  return tensor;
}

// Files hold strings as TFLite does: their count, the offset of each and of the end, and the text.
static void fill_strings(void *value, const Input *input, size_t count) {
  char *content = allocate(input->size + 1, 1);
  file_read_range(input->file, input->offset, input->size, content);
  const uint32_t *offsets = (const uint32_t *)(void *)content + 1;
  for (size_t i = 0; i < count; i++) {
    if (input->size < 4 * (count + 2) || offsets[i] > offsets[i + 1] ||
        offsets[i + 1] > input->size)
      fail(BAD_PLAN, "input '%s' does not hold %zu strings", input->port.name, count);
    char *end = content + offsets[i + 1], next = *end;
    *end = '\0';
    ort_check(ort.FillStringTensorElement(value, content + offsets[i], i), "a string was refused");
    *end = next;
  }
  free(content);
}

static void *packed_strings(void *value, size_t count, size_t *size) {
  const char *what = "a string cannot be read";
  size_t header = 4 * (count + 2), text, *starts = allocate(count, sizeof *starts);
  ort_check(ort.GetStringTensorDataLength(value, &text), what);
  uint32_t *content = allocate(*size = header + text, 1);
  if (count)
    ort_check(ort.GetStringTensorContent(value, content + count + 2, text, starts, count), what);
  content[0] = (uint32_t)count;
  for (size_t i = 0; i < count; i++) content[i + 1] = (uint32_t)(header + starts[i]);
  content[count + 1] = (uint32_t)*size;
  free(starts);
  return content;
}

static void fill(const Call *call) {
  for (const Input *input = call->inputs; input < call->inputs + call->input_count; input++) {
    size_t count;
    void *value = bound(&inputs, input->port.name);
    TfLiteTensor tensor = describe(value, input->port.name, &count);
    if (tensor.type == TFLITE_STRING) fill_strings(value, input, count);
    else input_read(input, &tensor, tensor.data);
    free(tensor.dims);
  }
}

static void report_outputs(const Call *call) {
  for (const Port *port = call->outputs; port < call->outputs + call->output_count; port++) {
    size_t count;
    void *value = bound(&outputs, port->name);
    TfLiteTensor tensor = describe(value, port->name, &count);
    void *text = tensor.type == TFLITE_STRING ? packed_strings(value, count, &tensor.bytes) : NULL;
    report_output(port->name, &tensor, text ? text : tensor.data);
    free(text);
    free(tensor.dims);
  }
}

static void end_profile(void) {
  char *path;
  ort_check(ort.SessionEndProfiling(session, ort.allocator, &path), "the profile was not written");
  ort_check(ort.AllocatorFree(ort.allocator, path), "the profile was not written");
  inferences_to_profile = 0;
}

static void invoke(void) {
  release_values(&outputs);
  ort_check(ort.Run(session, NULL, inputs.names, inputs.values, inputs.count, outputs.names,
                    outputs.count, outputs.values),
            "the inference failed");
  if (inferences_to_profile && !--inferences_to_profile) end_profile();
}

static void report_assignment(void) {
  const char *what = "the runtime does not show what took its nodes";
  void **parts, **nodes;
  size_t part_count, node_count;
  const char *provider, *type;
  ort_check(ort.Session_GetEpGraphAssignmentInfo(session, &parts, &part_count), what);
  for (size_t i = 0; i < part_count; i++) {
    ort_check(ort.EpAssignedSubgraph_GetEpName(parts[i], &provider), what);
    ort_check(ort.EpAssignedSubgraph_GetNodes(parts[i], &nodes, &node_count), what);
    for (size_t j = 0; j < node_count; j++) {
      ort_check(ort.EpAssignedNode_GetOperatorType(nodes[j], &type), what);
      result_begin("assigned");
      result_number((int64_t)i);
      result_text(provider);
      result_text(type);
      result_end();
    }
  }
}

static void report_graph(const Call *call) {
  (void)call;
  if (inferences_to_profile) end_profile();
  if (ort.Session_GetEpGraphAssignmentInfo) {
    report_assignment();
  } else if (settings->delegate != CPU && !settings->profile) {
    // Before 1.24 only a profile names each node's provider. It is taken in a session of its own,
    // now that all else has been measured.
    release_values(&outputs);
    ort.ReleaseSession(session);
    session = session_create(settings, PROFILE_PREFIX);
    inferences_to_profile = 1;
    invoke();
  }
}

static void unload(void) {
  reset(&inputs, 0);
  reset(&outputs, 0);
  ort.ReleaseSession(session);
}

const Engine onnxruntime_engine = {
    .name = "onnxruntime",
    .entry_point = "OrtGetApiBase",
    .attach = attach,
    .load = load,
    .prepare = prepare,
    .fill = fill,
    .invoke = invoke,
    .report_outputs = report_outputs,
    .invoke_profiled = invoke,
    .report_graph = report_graph,
    .unload = unload,
};
