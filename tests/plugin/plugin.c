// An external delegate that can be told to go wrong. It takes real operators, and runs them with
// the kernels that it took them from, so it is exact until a fault is asked for.
// __init__.py lists the options.
#include "../../runners/tflite.h"

enum { FLOAT32 = 1, UINT8 = 3, INT16 = 7, INT8 = 9 };
enum { OP_CALL_ONCE = 129, MAX_TENSORS = 4, NAME_SIZE = 4096 };

static struct {
  char fault[32], skip[256], tensors[MAX_TENSORS][NAME_SIZE];
  int tensor_count;
  double gain, offset, delay_us, delay_factor, later_us, after_s;
} options;

typedef struct {
  TfLiteNode node;
  TfLiteRegistration kernel;
} Operator;

typedef struct {
  int count;
  Operator operators[];
} Partition;

static bool fault_is(const char *fault) { return same(options.fault, fault); }

static TfLiteIntArray *new_array(size_t capacity) {
  return calloc(1, sizeof(TfLiteIntArray) + capacity * sizeof(int));
}

static bool contains(const TfLiteIntArray *array, int value) {
  for (int i = 0; i < array->size; i++)
    if (array->data[i] == value) return true;
  return false;
}

static void *init(TfLiteContext *context, const char *buffer, size_t length) {
  (void)length;
  const TfLiteIntArray *taken = ((const TfLiteDelegateParams *)buffer)->nodes_to_replace;
  Partition *partition = calloc(1, sizeof *partition + (size_t)taken->size * sizeof(Operator));
  for (; partition->count < taken->size; partition->count++) {
    TfLiteNode *node;
    TfLiteRegistration *kernel;
    context->GetNodeAndRegistration(context, taken->data[partition->count], &node, &kernel);
    Operator *operator = &partition->operators[partition->count];
    operator->node = *node;
    operator->kernel.prepare = kernel->prepare;
    operator->kernel.invoke = kernel->invoke;
    // The runtime frees the temporaries of a node that was delegated, and ours must stay.
    node->temporaries = new_array(0);
  }
  return partition;
}

static void release(TfLiteContext *context, void *data) {
  (void)context;
  Partition *partition = data;
  for (int i = 0; i < partition->count; i++) free(partition->operators[i].node.temporaries);
  free(partition);
}

static void add_missing(TfLiteIntArray *to, const TfLiteIntArray *from, const TfLiteIntArray *but) {
  for (int i = 0; i < from->size; i++)
    if (!contains(but, from->data[i])) to->data[to->size++] = from->data[i];
}

static int prepare(TfLiteContext *context, TfLiteNode *node) {
  Partition *partition = node->user_data;
  Operator *end = partition->operators + partition->count;
  for (Operator *op = partition->operators; op < end; op++)
    if (op->kernel.prepare && op->kernel.prepare(context, &op->node) != TFLITE_OK) return 1;
  // What lies inside the partition gets memory only as the partition's temporaries.
  free(node->temporaries);
  node->temporaries = new_array(context->tensors_size);
  for (Operator *op = partition->operators; op < end; op++) {
    add_missing(node->temporaries, op->node.outputs, node->outputs);
    add_missing(node->temporaries, op->node.temporaries, node->outputs);
  }
  return TFLITE_OK;
}

static bool is_chosen(const TfLiteTensor *tensor) {
  for (int i = 0; i < options.tensor_count; i++)
    if (tensor->name && same(tensor->name, options.tensors[i])) return true;
  return !options.tensor_count;
}

// The offset is in units of a float, or in quarters of a quantised type's range.
static double skewed(double value, double zero, double low, double high) {
  value = (value - zero) * options.gain + zero + options.offset * (high - low) / 4;
  return value < low ? low : value > high ? high : value;
}

#define EACH(type) for (type *x = tensor->data, *end = x + tensor->bytes / sizeof *x; x < end; x++)

static void spoil(TfLiteTensor *tensor) {
  int zero = tensor->zero_point;
  if (tensor->type == FLOAT32) EACH(float) *x = (float)(*x * options.gain + options.offset);
  if (tensor->type == UINT8) EACH(uint8_t) *x = (uint8_t)skewed(*x, zero, 0, UINT8_MAX);
  if (tensor->type == INT8) EACH(int8_t) *x = (int8_t)skewed(*x, zero, INT8_MIN, INT8_MAX);
  if (tensor->type == INT16) EACH(int16_t) *x = (int16_t)skewed(*x, zero, INT16_MIN, INT16_MAX);
}

static int misbehave(TfLiteContext *context, TfLiteTensor *tensor) {
  if (fault_is("wrong")) spoil(tensor);
  if (fault_is("zeros")) memset(tensor->data, 0, tensor->bytes);
  if (fault_is("nan")) memset(tensor->data, 0xFF, tensor->bytes);
  if (fault_is("exit")) exit(7);
  if (fault_is("abort")) {
    dprintf(2, "faulty plug-in: aborting at %s\n", tensor->name);
    abort();
  }
  while (fault_is("hang")) pause();
  if (fault_is("error")) context->ReportError(context, "faulty plug-in: cannot compute");
  return fault_is("error");
}

static double seconds_since_first_call(void) {
  static double first_s;
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  double now_s = (double)now.tv_sec + (double)now.tv_nsec / 1e9;
  if (!first_s) first_s = now_s;
  return now_s - first_s;
}

static int invoke(TfLiteContext *context, TfLiteNode *node) {
  Partition *partition = node->user_data;
  for (Operator *op = partition->operators; op < partition->operators + partition->count; op++) {
    if (op->kernel.invoke(context, &op->node) != TFLITE_OK) return 1;
    for (int i = 0; i < op->node.outputs->size; i++) {
      TfLiteTensor *output = &context->tensors[op->node.outputs->data[i]];
      if (is_chosen(output) && misbehave(context, output)) return 1;
    }
  }
  if (options.after_s && seconds_since_first_call() >= options.after_s)
    options.delay_us = options.later_us;
  if (options.delay_us >= 1) usleep((useconds_t)options.delay_us);
  options.delay_us *= options.delay_factor;
  return TFLITE_OK;
}

static bool takes(int code) {
  char listed[16];
  snprintf(listed, sizeof listed, ",%d,", code);
  return !same(options.skip, ",all,") && !strstr(options.skip, listed) && code != OP_CUSTOM &&
         code != OP_DELEGATE && code != OP_IF && code != OP_WHILE && code != OP_CALL_ONCE;
}

static int take_operators(TfLiteContext *context, TfLiteDelegate *delegate) {
  if (fault_is("abort-at-load")) abort();
  if (fault_is("refuse")) {
    context->ReportError(context, "faulty plug-in: this model is not for me");
    return 1;
  }
  TfLiteIntArray *plan;
  context->GetExecutionPlan(context, &plan);
  TfLiteIntArray *taken = new_array((size_t)plan->size);
  for (int i = 0; i < plan->size; i++) {
    TfLiteNode *node;
    TfLiteRegistration *kernel;
    context->GetNodeAndRegistration(context, plan->data[i], &node, &kernel);
    if (takes(kernel->builtin_code)) taken->data[taken->size++] = plan->data[i];
  }
  TfLiteRegistration kernel = {init, release, prepare, invoke, .custom_name = "FaultyPlugin"};
  int status = context->ReplaceNodeSubsetsWithDelegateKernels(context, kernel, taken, delegate);
  free(taken);
  return status;
}

static bool set_option(const char *key, const char *value) {
  if (same(key, "fault")) snprintf(options.fault, sizeof options.fault, "%s", value);
  else if (same(key, "skip")) snprintf(options.skip, sizeof options.skip, ",%s,", value);
  else if (same(key, "gain")) options.gain = strtod(value, NULL);
  else if (same(key, "offset")) options.offset = strtod(value, NULL);
  else if (same(key, "delay_us")) options.delay_us = strtod(value, NULL);
  else if (same(key, "delay_factor")) options.delay_factor = strtod(value, NULL);
  else if (same(key, "later_us")) options.later_us = strtod(value, NULL);
  else if (same(key, "after_s")) options.after_s = strtod(value, NULL);
  else if (strncmp(key, "tensor", 6) == 0 && options.tensor_count < MAX_TENSORS)
    snprintf(options.tensors[options.tensor_count++], NAME_SIZE, "%s", value);
  else return false;
  return true;
}

TfLiteDelegate *tflite_plugin_create_delegate(char **keys, char **values, size_t count,
                                              void (*report_error)(const char *)) {
  memset(&options, 0, sizeof options);
  options.gain = -0.5;
  options.offset = 0.5;
  options.delay_factor = 1;
  for (size_t i = 0; i < count; i++) {
    if (set_option(keys[i], values[i])) continue;
    report_error("faulty plug-in: unknown option");
    return NULL;
  }
  TfLiteDelegate *delegate = calloc(1, sizeof *delegate);
  delegate->Prepare = take_operators;
  return delegate;
}

void tflite_plugin_destroy_delegate(TfLiteDelegate *delegate) { free(delegate); }
