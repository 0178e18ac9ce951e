// The plan file: what to load, and the steps to take with it. docs/runner.md has the format.
#pragma once
#include "libc.h"

enum { MAX_RANK = 8 };

typedef enum { CPU, XNNPACK, GPU, NNAPI, NPU, EXTERNAL } DelegateKind;

// Text that the plan leaves out is NULL.
typedef struct {
  const char *runtime, *api, *model;
  const char *gpu_library, *flex_library, *plugin;
  DelegateKind delegate;
  int threads;
  bool fp16;
  const char *backend, *preference, *accelerator;
  const char *cache_folder, *cache_token;
  const char **option_keys, **option_values;
  size_t option_count;
  bool watch_graph, profile;  // set by the steps that need them, and so never in a timed launch
} Settings;

typedef struct {
  const char *name;
  const char *file;
  size_t offset, size;
  int rank, shape[MAX_RANK];
} Input;

// Without a signature, the inputs are those of the main subgraph, in its order.
typedef struct {
  const char *signature;
  Input *inputs;
  size_t input_count;
} Call;

typedef struct {
  int64_t warmup_ns, duration_ns;
  size_t iterations;  // 0: as many as fit in the duration
} Budget;

typedef enum { LOAD, CALL, FIRST, INVOKE, OUTPUTS, GRAPH, TIME, PROFILE } Action;

typedef struct {
  Action action;
  Call call;      // CALL
  int64_t count;  // INVOKE
  Budget budget;  // TIME, PROFILE
} Step;

typedef struct {
  char *text;  // owns every string above
  Settings settings;
  Step *steps;
  size_t step_count;
} Plan;

Plan plan_read(const char *path);
void plan_free(Plan *plan);

// Reads the input's `size` bytes from its file.
void input_read(const Input *input, void *destination);
bool input_has_shape(const Input *input, int rank, const int *shape);
