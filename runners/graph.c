#include "graph.h"

#include "system.h"

typedef struct {
  TfLiteContext *context;
  // The runtime takes these two out of the context when the delegate returns.
  int (*execution_plan)(TfLiteContext *, TfLiteIntArray **);
  int (*node)(TfLiteContext *, int, TfLiteNode **, TfLiteRegistration **);
  bool reported;
} Subgraph;

static Subgraph *subgraphs;
static int subgraph_count;

// Called for each subgraph in order, and again whenever a resize makes the runtime delegate anew.
static int observe(TfLiteContext *context, TfLiteDelegate *observer) {
  (void)observer;
  for (int i = 0; i < subgraph_count; i++)
    if (subgraphs[i].context == context) return TFLITE_OK;
  subgraphs = resize(subgraphs, (size_t)subgraph_count + 1, sizeof *subgraphs);
  subgraphs[subgraph_count++] =
      (Subgraph){context, context->GetExecutionPlan, context->GetNodeAndRegistration, false};
  return TFLITE_OK;
}

TfLiteDelegate *graph_observer(void) {
  static TfLiteDelegate observer = {.Prepare = observe, .flags = DELEGATE_ALLOWS_DYNAMIC_TENSORS};
  subgraph_count = 0;
  return &observer;
}

int graph_subgraph_of(const TfLiteTensor *tensor) {
  for (int i = 0; i < subgraph_count; i++) {
    const TfLiteContext *context = subgraphs[i].context;
    if ((uintptr_t)tensor - (uintptr_t)context->tensors < context->tensors_size * sizeof *tensor)
      return i;
  }
  return -1;
}

TfLiteTensor *graph_tensor(int subgraph, int index) {
  if (subgraph < 0 || subgraph >= subgraph_count) return NULL;
  TfLiteContext *context = subgraphs[subgraph].context;
  return (size_t)index < context->tensors_size ? &context->tensors[index] : NULL;
}

static void report_node(int subgraph, int index) {
  TfLiteNode *node;
  TfLiteRegistration *kernel;
  if (subgraphs[subgraph].node(subgraphs[subgraph].context, index, &node, &kernel) != TFLITE_OK)
    fail(REFUSED, "the runtime does not know its node %d", index);
  const TfLiteDelegateParams *partition = node->delegate ? node->builtin_data : NULL;
  result_begin(partition ? "partition" : "operator");
  result_number(subgraph);
  result_number(index);
  result_number(partition ? partition->nodes_to_replace->size : kernel->builtin_code);
  result_text(kernel->custom_name);
  result_end();
  if (kernel->builtin_code == OP_IF || kernel->builtin_code == OP_WHILE) {
    const int *callees = node->builtin_data;  // then and else, or condition and body
    graph_report(callees[0]);
    graph_report(callees[1]);
  }
}

void graph_report(int subgraph) {
  if (subgraph < 0 || subgraph >= subgraph_count || subgraphs[subgraph].reported) return;
  subgraphs[subgraph].reported = true;
  TfLiteIntArray *plan;
  if (subgraphs[subgraph].execution_plan(subgraphs[subgraph].context, &plan) != TFLITE_OK)
    fail(REFUSED, "the runtime does not show its execution plan");
  for (int i = 0; i < plan->size; i++) report_node(subgraph, plan->data[i]);
}
