// What really runs: the interpreter's own execution plan, after the delegates have had their turn.
//
// Neither API gives that plan, and a delegate that falls back can still log success. But every
// delegate is given each subgraph. So the runner adds an observer: a delegate that takes no
// operator and keeps the subgraphs, so that they can be read after the inference.
#pragma once
#include "tflite.h"

// Gives the observer for a new interpreter. `asked` is the delegate under test, if the runner made
// it.
TfLiteDelegate *graph_observer(const TfLiteDelegate *asked);

TfLiteContext *graph_subgraph(int index);
// Whether a tensor gets its shape only during the inference: it is dynamic, or comes after one.
bool graph_may_grow(int subgraph, int tensor);

// Gives every tensor the shape [its subgraph, its index], until the shapes are restored.
void graph_label_tensors(void);
void graph_restore_shapes(void);

// Reports each operator of a subgraph, and of those that its loops and branches run.
void graph_report(int subgraph);
