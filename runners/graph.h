// What really runs: the interpreter's own execution plan, after the delegates have had their turn.
//
// Neither API shows it, logs lie or are missing, and a delegate that falls back says nothing. But
// every delegate is shown each subgraph. So the runner adds one that takes no operator, keeps what
// it is shown, and looks again after the inference.
#pragma once
#include "tflite.h"

// The observer, for a new interpreter. `asked` is the delegate under test, if the runner made it.
TfLiteDelegate *graph_observer(const TfLiteDelegate *asked);

TfLiteContext *graph_subgraph(int index);
// Whether a tensor gets its shape only during the inference: it is dynamic, or comes after one.
bool graph_may_grow(int subgraph, int tensor);

// Gives every tensor the shape [its subgraph, its index], until the shapes are restored.
void graph_label_tensors(void);
void graph_restore_shapes(void);

// Reports each operator of a subgraph, and of those that its loops and branches run.
void graph_report(int subgraph);
