// The layouts through which TFLite talks to delegates, as far as the runner and the tests' plug-in
// read them. Delegates are built apart from the runtime, so upstream only ever appends to these.
#pragma once
#include "libc.h"

enum { TFLITE_OK = 0 };
enum { TFLITE_UINT8 = 3, TFLITE_STRING = 5, TFLITE_RESOURCE = 14 };
enum { OP_RESHAPE = 22, OP_CUSTOM = 32, OP_DELEGATE = 51, OP_IF = 118, OP_WHILE = 119 };
enum {
  ALLOCATION_CONSTANT = 1,
  ALLOCATION_ARENA = 2,
  ALLOCATION_DYNAMIC = 4,
  ALLOCATION_PERSISTENT_CONSTANT = 5,  // computed once, while the graph is prepared
  ALLOCATION_NONE = 8,
};
enum { DELEGATE_ALLOWS_DYNAMIC_TENSORS = 1 };

typedef struct TfLiteContext TfLiteContext;
typedef struct TfLiteDelegate TfLiteDelegate;

typedef struct {
  int size;
  int data[];
} TfLiteIntArray;

typedef struct {
  int type;
  void *data;
  TfLiteIntArray *dims;
  float scale;
  int32_t zero_point;
  int allocation_type;
  size_t bytes;
  const void *allocation;
  const char *name;
  void *unread[6];  // tensors lie in an array, so the size matters
} TfLiteTensor;

typedef struct {
  TfLiteIntArray *inputs, *outputs, *intermediates, *temporaries;
  void *user_data, *builtin_data;
  const void *custom_initial_data;
  int custom_initial_data_size;
  TfLiteDelegate *delegate;
  bool might_have_side_effect;
} TfLiteNode;

typedef struct {
  void *(*init)(TfLiteContext *, const char *buffer, size_t length);
  void (*free)(TfLiteContext *, void *buffer);
  int (*prepare)(TfLiteContext *, TfLiteNode *);
  int (*invoke)(TfLiteContext *, TfLiteNode *);
  const void *profiling_string;
  int32_t builtin_code;
  const char *custom_name;
  int version;
  void *unread[3];
} TfLiteRegistration;

// The `builtin_data` of a node that a delegate made.
typedef struct {
  TfLiteDelegate *delegate;
  TfLiteIntArray *nodes_to_replace, *input_tensors, *output_tensors;
} TfLiteDelegateParams;

// The `builtin_data` of a node whose delegate was built on the opaque API, as LiteRT's for NPUs is.
typedef struct {
  TfLiteDelegate *delegate;
  void *delegate_data;
  TfLiteIntArray *nodes_to_replace, *input_tensors, *output_tensors;
} TfLiteOpaqueDelegateParams;

// A subgraph.
struct TfLiteContext {
  size_t tensors_size;
  int (*GetExecutionPlan)(TfLiteContext *, TfLiteIntArray **);
  TfLiteTensor *tensors;
  void *impl;
  int (*ResizeTensor)(TfLiteContext *, TfLiteTensor *, TfLiteIntArray *);
  void (*ReportError)(TfLiteContext *, const char *, ...);
  const void *AddTensors;
  int (*GetNodeAndRegistration)(TfLiteContext *, int, TfLiteNode **, TfLiteRegistration **);
  int (*ReplaceNodeSubsetsWithDelegateKernels)(TfLiteContext *, TfLiteRegistration,
                                               const TfLiteIntArray *, TfLiteDelegate *);
};

struct TfLiteDelegate {
  void *data;
  int (*Prepare)(TfLiteContext *, TfLiteDelegate *);
  const void *buffer_handle_functions[3];
  int64_t flags;
  void *opaque_delegate_builder;
};
