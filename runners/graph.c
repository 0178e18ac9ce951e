#include "graph.h"

#include "system.h"

typedef struct {
  int rank, subgraph, index;  // laid out as a TfLiteIntArray of two numbers
  TfLiteIntArray *shape;
} Label;

typedef struct {
  TfLiteContext *context;
  // The runtime takes these two out of the context when the delegate returns.
  int (*execution_plan)(TfLiteContext *, TfLiteIntArray **);
  int (*node)(TfLiteContext *, int, TfLiteNode **, TfLiteRegistration **);
  bool reported;
  Label *labels;
} Subgraph;

static Subgraph *subgraphs;
static int subgraph_count;
static const TfLiteDelegate *asked_delegate;

// Called for each subgraph in order, and again whenever a resize makes the runtime delegate anew.
static int observe(TfLiteContext *context, TfLiteDelegate *observer) {
  (void)observer;
  for (int i = 0; i < subgraph_count; i++)
    if (subgraphs[i].context == context) return TFLITE_OK;
  subgraphs = resize(subgraphs, (size_t)subgraph_count + 1, sizeof *subgraphs);
  subgraphs[subgraph_count++] =
      (Subgraph){context, context->GetExecutionPlan, context->GetNodeAndRegistration, false, NULL};
  return TFLITE_OK;
}

TfLiteDelegate *graph_observer(const TfLiteDelegate *asked) {
  static TfLiteDelegate observer = {.Prepare = observe, .flags = DELEGATE_ALLOWS_DYNAMIC_TENSORS};
  subgraph_count = 0;
  asked_delegate = asked;
  return &observer;
}

TfLiteContext *graph_subgraph(int index) {
  if (index >= subgraph_count) fail(REFUSED, "the runtime does not show its subgraph %d", index);
  return subgraphs[index].context;
}

void graph_label_tensors(void) {
  for (int i = 0; i < subgraph_count; i++) {
    TfLiteContext *context = subgraphs[i].context;
    Label *labels = allocate(context->tensors_size, sizeof *labels);
    for (size_t index = 0; index < context->tensors_size; index++) {
      labels[index] = (Label){2, i, (int)index, context->tensors[index].dims};
      context->tensors[index].dims = (TfLiteIntArray *)&labels[index];
    }
    subgraphs[i].labels = labels;
  }
}

void graph_restore_shapes(void) {
  for (int i = 0; i < subgraph_count; i++) {
    TfLiteContext *context = subgraphs[i].context;
    for (size_t index = 0; index < context->tensors_size; index++)
      context->tensors[index].dims = subgraphs[i].labels[index].shape;
    free(subgraphs[i].labels);
  }
}

static const TfLiteIntArray *execution_plan(int subgraph) {
  TfLiteContext *context = graph_subgraph(subgraph);
  TfLiteIntArray *plan;
  if (subgraphs[subgraph].execution_plan(context, &plan) != TFLITE_OK)
    fail(REFUSED, "the runtime does not show its execution plan");
  return plan;
}

static const TfLiteNode *node_at(int subgraph, int index, TfLiteRegistration **kernel) {
  TfLiteNode *node;
  if (subgraphs[subgraph].node(subgraphs[subgraph].context, index, &node, kernel) != TFLITE_OK)
    fail(REFUSED, "the runtime does not show its node %d", index);
  return node;
}

// A RESHAPE whose shape is computed does not mark its output as dynamic until it is invoked.
static bool is_late_reshape(const TfLiteTensor *tensors, const TfLiteNode *node,
                            const TfLiteRegistration *kernel) {
  if (kernel->builtin_code != OP_RESHAPE || node->inputs->size < 2 || node->inputs->data[1] < 0)
    return false;
  int shape = tensors[node->inputs->data[1]].allocation_type;
  return shape != ALLOCATION_CONSTANT && shape != ALLOCATION_PERSISTENT_CONSTANT;
}

bool graph_may_grow(int subgraph, int wanted) {
  const TfLiteTensor *tensors = graph_subgraph(subgraph)->tensors;
  const TfLiteIntArray *plan = execution_plan(subgraph);
  bool after_dynamic = false;
  for (int i = 0; i < plan->size; i++) {
    TfLiteRegistration *kernel;
    const TfLiteNode *node = node_at(subgraph, plan->data[i], &kernel);
    const TfLiteIntArray *outputs = node->outputs;
    bool makes_dynamic = false;
    after_dynamic |= is_late_reshape(tensors, node, kernel);
    for (const int *made = outputs->data; made < outputs->data + outputs->size; made++) {
      bool dynamic = *made >= 0 && tensors[*made].allocation_type == ALLOCATION_DYNAMIC;
      if (*made == wanted) return dynamic || after_dynamic;
      makes_dynamic |= dynamic && tensors[*made].type != TFLITE_RESOURCE;
    }
    after_dynamic |= makes_dynamic;
  }
  return false;
}

// `runs_in` is the node that does the operator's work: itself, or a delegate's partition.
static void report_operator(int subgraph, int index, int runs_in) {
  TfLiteRegistration *kernel, *worker;
  node_at(subgraph, index, &kernel);
  const TfLiteDelegate *delegate = node_at(subgraph, runs_in, &worker)->delegate;
  result_begin("operator");
  result_number(subgraph);
  result_number(kernel->builtin_code);
  result_text(kernel->custom_name);
  result_number(runs_in);
  result_text(!delegate ? "cpu" : delegate == asked_delegate ? "asked" : "other");
  result_text(delegate ? worker->custom_name : "");
  result_end();
}

static const TfLiteIntArray *replaced_nodes(const TfLiteNode *partition) {
  if (!partition->delegate->Prepare && partition->delegate->opaque_delegate_builder)
    return ((const TfLiteOpaqueDelegateParams *)partition->builtin_data)->nodes_to_replace;
  return ((const TfLiteDelegateParams *)partition->builtin_data)->nodes_to_replace;
}

static void report_subgraph(int subgraph);

static void report_node(int subgraph, int index) {
  TfLiteRegistration *kernel;
  const TfLiteNode *node = node_at(subgraph, index, &kernel);
  if (node->delegate) {
    const TfLiteIntArray *taken = replaced_nodes(node);
    for (int i = 0; i < taken->size; i++) report_operator(subgraph, taken->data[i], index);
    return;
  }
  report_operator(subgraph, index, index);
  if (kernel->builtin_code == OP_IF || kernel->builtin_code == OP_WHILE) {
    const int *callees = node->builtin_data;  // then and else, or condition and body
    report_subgraph(callees[0]);
    report_subgraph(callees[1]);
  }
}

static void report_subgraph(int subgraph) {
  if (subgraph < 0 || subgraph >= subgraph_count || subgraphs[subgraph].reported) return;
  subgraphs[subgraph].reported = true;
  const TfLiteIntArray *plan = execution_plan(subgraph);
  for (int i = 0; i < plan->size; i++) report_node(subgraph, plan->data[i]);
}

void graph_report(int subgraph) {
  report_number("graph", subgraph);
  report_subgraph(subgraph);
}
