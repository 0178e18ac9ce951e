// The least that can time a model: a loop around the runtime, which is linked and called directly.
// Built with -DCLASSIC or without. Prints each inference's nanoseconds.
// Usage: bare_loop MODEL INPUT ITERATIONS, for a model with one float input and one output.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#ifdef CLASSIC
void *TfLiteModelCreateFromFile(const char *), *TfLiteInterpreterOptionsCreate(void);
void TfLiteInterpreterOptionsSetNumThreads(void *, int);
void *TfLiteInterpreterCreate(void *, void *), *TfLiteInterpreterGetInputTensor(void *, int);
int TfLiteInterpreterAllocateTensors(void *), TfLiteInterpreterInvoke(void *);
void *TfLiteTensorData(void *);

static void *interpreter;

static void *load(const char *path) {
  void *options = TfLiteInterpreterOptionsCreate();
  TfLiteInterpreterOptionsSetNumThreads(options, 1);
  interpreter = TfLiteInterpreterCreate(TfLiteModelCreateFromFile(path), options);
  TfLiteInterpreterAllocateTensors(interpreter);
  return TfLiteTensorData(TfLiteInterpreterGetInputTensor(interpreter, 0));
}

static int invoke(void) { return TfLiteInterpreterInvoke(interpreter); }
#else
int LiteRtCreateEnvironment(int, void *, void **), LiteRtCreateOptions(void **);
int LiteRtCreateModelFromFile(void *, const char *, void **);
int LiteRtSetOptionsHardwareAccelerators(void *, int);
int LiteRtCreateCompiledModel(void *, void *, void *, void **);
int LiteRtGetModelSignature(void *, size_t, void **), LiteRtGetRankedTensorType(void *, void *);
int LiteRtGetSignatureInputTensorByIndex(void *, size_t, void **);
int LiteRtGetSignatureOutputTensorByIndex(void *, size_t, void **);
int LiteRtCreateTensorBufferFromHostMemory(void *, void *, size_t, void *, void **);
int LiteRtRunCompiledModel(void *, size_t, size_t, void **, size_t, void **);

enum { CAPACITY = 1 << 24 };
static _Alignas(64) char input_memory[CAPACITY], output_memory[CAPACITY];
static void *compiled, *input, *output;

static void *buffer_for(void *tensor, void *memory) {
  int32_t type[32];
  void *buffer;
  LiteRtGetRankedTensorType(tensor, type);
  LiteRtCreateTensorBufferFromHostMemory(type, memory, CAPACITY, NULL, &buffer);
  return buffer;
}

static void *load(const char *path) {
  void *environment, *model, *options, *signature, *tensor;
  LiteRtCreateEnvironment(0, NULL, &environment);
  LiteRtCreateModelFromFile(environment, path, &model);
  LiteRtCreateOptions(&options);
  LiteRtSetOptionsHardwareAccelerators(options, 1);
  LiteRtCreateCompiledModel(environment, model, options, &compiled);
  LiteRtGetModelSignature(model, 0, &signature);
  LiteRtGetSignatureInputTensorByIndex(signature, 0, &tensor);
  input = buffer_for(tensor, input_memory);
  LiteRtGetSignatureOutputTensorByIndex(signature, 0, &tensor);
  output = buffer_for(tensor, output_memory);
  return input_memory;
}

static int invoke(void) { return LiteRtRunCompiledModel(compiled, 0, 1, &input, 1, &output); }
#endif

static int64_t now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

int main(int argc, char **argv) {
  FILE *file = argc == 4 ? fopen(argv[2], "rb") : NULL;
  if (!file) return 2;
  char *to = load(argv[1]);
  for (int byte; (byte = getc(file)) != EOF;) *to++ = (char)byte;
  int count = atoi(argv[3]);
  int64_t *times = calloc((size_t)count, sizeof *times);
  for (int i = 0; i < count; i++) {
    int64_t start = now_ns();
    if (invoke()) return 1;
    times[i] = now_ns() - start;
  }
  for (int i = 0; i < count; i++) printf("time %lld\n", (long long)times[i]);
  return 0;
}
