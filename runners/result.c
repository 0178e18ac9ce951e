#include "result.h"

enum { VERSION = 1, EXIT_FAILED = 1, EXIT_CANNOT_WRITE = 3 };

static FILE *result, *outputs;
static void (*diversion)(const TfLiteTensor *tensor, const void *data);

static void check_written(bool written) {
  if (written) return;
  dprintf(2, "ERROR: the runner cannot write its result. Is the disk full?\n");
  _exit(EXIT_CANNOT_WRITE);
}

static void flush(FILE *file) { check_written(fflush(file) == 0 && !ferror(file)); }

void result_open(const char *path, const char *outputs_path) {
  result = fopen(path, "wb");
  outputs = fopen(outputs_path, "wb");
  check_written(result && outputs);
  report_number("farm-result", VERSION);
}

void result_close(void) {
  result_begin("end");
  result_end();
  check_written(fclose(outputs) == 0 && fclose(result) == 0);
}

void result_begin(const char *key) { fprintf(result, "%s", key); }

void result_text(const char *text) {
  fprintf(result, "\t");
  for (const unsigned char *c = (const unsigned char *)text; c && *c; c++)
    fprintf(result, *c < ' ' || *c == '%' ? "%%%02X" : "%c", *c);
}

void result_number(int64_t number) { fprintf(result, "\t%lld", (long long)number); }

void result_end(void) {
  fprintf(result, "\n");
  flush(result);
}

void report_text(const char *key, const char *text) {
  result_begin(key);
  result_text(text);
  result_end();
}

void report_number(const char *key, int64_t number) {
  result_begin(key);
  result_number(number);
  result_end();
}

void report_stage(const char *stage) { report_text("stage", stage); }

void result_divert_outputs(void (*take)(const TfLiteTensor *tensor, const void *data)) {
  diversion = take;
}

void report_output(const char *name, const TfLiteTensor *tensor, const void *data) {
  if (tensor->bytes && !data) fail(REFUSED, "output '%s' was never written", name);
  if (diversion) {
    diversion(tensor, data);
    return;
  }
  if (tensor->bytes) fwrite(data, 1, tensor->bytes, outputs);
  flush(outputs);
  result_begin("output");
  result_text(name);
  result_number(tensor->type);
  fprintf(result, "\t%.17g", (double)tensor->scale);
  result_number(tensor->zero_point);
  result_number((int64_t)tensor->bytes);
  for (int i = 0; tensor->dims && i < tensor->dims->size; i++) result_number(tensor->dims->data[i]);
  result_end();
}

void fail(Failure failure, const char *format, ...) {
  static const char *const words[] = {"bad-plan", "no-runtime", "refused"};
  char message[1024];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  result_begin("failed");
  result_text(words[failure]);
  result_text(message);
  result_end();
  // A runtime that has just failed is in no state to run its destructors.
  _exit(EXIT_FAILED);
}
