// The plan file: what to load, and the steps to take with it.
// docs/contributing/runner.md has the format.
#pragma once
#include "tflite.h"

enum { MAX_RANK = 8 };

typedef enum { CPU, XNNPACK, GPU, NNAPI, NPU, EXTERNAL } DelegateKind;

// A byte of the model that the LiteRT API's loader must see as zero.
typedef struct {
  size_t offset;
  bool restore;  // whether the byte is put back before the model is compiled
} Mask;

// Text that the plan leaves out is NULL.
typedef struct {
  const char *runtime, *api, *model;
  const char *gpu_library, *flex_library, *plugin;
  DelegateKind delegate;
  int threads;
  bool fp16;
  bool use_xnnpack;  // for the operators that the delegate leaves
  const char *backend, *preference, *accelerator;
  const char *cache_folder, *cache_token;
  const char **option_keys, **option_values;
  size_t option_count;
  Mask *masks;
  size_t mask_count;
  bool profile;  // set by the step that needs it, and so never in a timed launch
} Settings;

// An input or an output: its name in the signature, and its place among the subgraph's.
typedef struct {
  const char *name;
  int position;
} Port;

typedef struct {
  Port port;
  const char *file;
  size_t offset, size;
  int rank, shape[MAX_RANK];
} Input;

typedef struct {
  int subgraph;
  const char *signature;  // NULL in a model without any
  Input *inputs;
  Port *outputs;
  size_t input_count, output_count;
  const char *stream;  // the fields of its `stream` line, or NULL if it is a single frame
} Call;

typedef struct {
  int64_t warmup_ns, duration_ns;
  int64_t iterations;      // exactly so many; with 0, as many as fit in the duration
  int64_t max_iterations;  // ends the duration early, unless it is 0
  int64_t max_recorded;    // beyond about so many, only some inferences' times are recorded
  int64_t period_ns;       // between the ticks that start inferences; with 0 they run back to back
} Budget;

typedef enum { LOAD, CALL, FIRST, INVOKE, OUTPUTS, GRAPH, TIME, PROFILE, SUSTAIN } Action;

typedef struct {
  Action action;
  Call call;      // CALL
  int64_t count;  // INVOKE
  Budget budget;  // TIME, PROFILE, SUSTAIN
} Step;

typedef struct {
  char *text;  // owns every string above
  Settings settings;
  Step *steps;
  size_t step_count;
} Plan;

Plan plan_read(const char *path);
void plan_free(Plan *plan);

// Reads the input's bytes from its file, if they are as many as the tensor takes.
void input_read(const Input *input, const TfLiteTensor *tensor, void *destination);
// Whether the tensor already has the input's shape.
bool input_fits(const Input *input, const TfLiteTensor *tensor);
