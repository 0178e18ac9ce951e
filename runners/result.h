// The result file: lines of tab-separated fields, each on disk as soon as it is complete, so that
// a crash leaves the stage that was reached. Tensors' bytes go to a second file.
#pragma once
#include "tflite.h"

typedef enum {
  BAD_PLAN,    // the controller's fault, or the device's
  NO_RUNTIME,  // the library cannot be used for any model
  REFUSED,     // the runtime or the delegate will not run this one
} Failure;

void result_open(const char *path, const char *outputs_path);
void result_close(void);

// A line is begun with its key, given fields, and ended.
void result_begin(const char *key);
void result_text(const char *text);
void result_number(int64_t number);
void result_end(void);

void report_text(const char *key, const char *text);
void report_number(const char *key, int64_t number);
// `data` is the tensor's own, or a copy if that is on an accelerator.
void report_output(const char *name, const TfLiteTensor *tensor, const void *data);
// Until this is called again with NULL, `report_output` hands each tensor to `take` instead.
void result_divert_outputs(void (*take)(const TfLiteTensor *tensor, const void *data));
void report_stage(const char *stage);

// Records the reason and ends the process.
__attribute__((format(printf, 2, 3))) _Noreturn void fail(Failure failure, const char *format, ...);
