// Stands in for two of Android's libraries that no package has: the classic GPU delegate, as the
// faulty plug-in that logs its options, and Flex, with FlexIdentity as its only operator.
// $GPU_SKIP is the plug-in's `skip`, and $GPU_LOG replaces the line that names the back end.
#include "plugin.c"

typedef struct {
  int32_t precision_loss, preference, priorities[3];
  int64_t flags;
  int32_t max_partitions;
  const char *cache_folder, *cache_token;
} GpuOptions;

GpuOptions TfLiteGpuDelegateOptionsV2Default(void) {
  return (GpuOptions){.priorities = {1}, .flags = 1, .max_partitions = 1};
}

TfLiteDelegate *TfLiteGpuDelegateV2Create(const GpuOptions *gpu) {
  dprintf(2, "loss=%d preference=%d priority=%d flags=%d partitions=%d cache=%s\n",
          gpu->precision_loss, gpu->preference, gpu->priorities[0], (int)gpu->flags,
          gpu->max_partitions, gpu->cache_folder ? gpu->cache_folder : "none");
  const char *log = getenv("GPU_LOG");
  if (log) dprintf(2, "%s\n", log);
  else dprintf(2, "INFO: Initialized %s-based API.\n", gpu->flags & 4 ? "OpenGL" : "OpenCL");
  char *skip = getenv("GPU_SKIP");
  return tflite_plugin_create_delegate((char *[]){"skip"}, &skip, skip ? 1 : 0, NULL);
}

void TfLiteGpuDelegateV2Delete(TfLiteDelegate *delegate) { free(delegate); }

static int copy(TfLiteContext *context, TfLiteNode *node) {
  const TfLiteTensor *input = &context->tensors[node->inputs->data[0]];
  memcpy(context->tensors[node->outputs->data[0]].data, input->data, input->bytes);
  return TFLITE_OK;
}

static int take_flex(TfLiteContext *context, TfLiteDelegate *delegate) {
  TfLiteIntArray *plan;
  context->GetExecutionPlan(context, &plan);
  TfLiteIntArray *taken = new_array((size_t)plan->size);
  for (int i = 0; i < plan->size; i++) {
    TfLiteNode *node;
    TfLiteRegistration *kernel;
    context->GetNodeAndRegistration(context, plan->data[i], &node, &kernel);
    if (kernel->builtin_code == OP_CUSTOM && same(kernel->custom_name, "FlexIdentity"))
      taken->data[taken->size++] = plan->data[i];
  }
  TfLiteRegistration kernel = {.invoke = copy, .custom_name = "TfLiteFlexDelegate"};
  int status = context->ReplaceNodeSubsetsWithDelegateKernels(context, kernel, taken, delegate);
  free(taken);
  return status;
}

TfLiteDelegate *Java_org_tensorflow_lite_flex_FlexDelegate_nativeCreateDelegate(void) {
  static TfLiteDelegate flex = {.Prepare = take_flex, .flags = DELEGATE_ALLOWS_DYNAMIC_TENSORS};
  return &flex;
}
