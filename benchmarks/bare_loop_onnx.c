// The least that can time an ONNX model: a loop around Run. Prints each inference's nanoseconds.
// Usage: bare_loop MODEL INPUT ITERATIONS, for a model from `image`, [1,3,N,N], to `logits`.
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

// Places in the struct OrtApi.
enum { CREATE_ENV = 3, CREATE_SESSION = 7, RUN = 9, CREATE_OPTIONS = 10, SET_THREADS = 24 };
enum { CREATE_TENSOR = 48, TENSOR_DATA = 51, GET_ALLOCATOR = 78, RELEASE_VALUE = 96 };
#define CALL(place, ...) ((void *(*)())api[place])(__VA_ARGS__)

const struct {
  void *const *(*GetApi)(uint32_t);
} *OrtGetApiBase(void);

static int64_t now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

int main(int argc, char **argv) {
  static float pixels[1 << 20];
  FILE *file = argc == 4 ? fopen(argv[2], "rb") : NULL;
  if (!file) return 2;
  size_t values = fread(pixels, sizeof *pixels, 1 << 20, file), one = 1;
  int64_t side = lround(sqrt(values / 3.0)), shape[] = {1, 3, side, side};

  void *const *api = OrtGetApiBase()->GetApi(12);
  void *environment, *options, *session, *allocator, *input;
  float *data;
  CALL(CREATE_ENV, 2, "bare", &environment);
  CALL(CREATE_OPTIONS, &options);
  CALL(SET_THREADS, options, 1);
  if (CALL(CREATE_SESSION, environment, argv[1], options, &session)) return 1;
  CALL(GET_ALLOCATOR, &allocator);
  CALL(CREATE_TENSOR, allocator, shape, (size_t)4, 1, &input);
  CALL(TENSOR_DATA, input, &data);
  for (size_t i = 0; i < values; i++) data[i] = pixels[i];

  const char *input_name = "image", *output_name = "logits";
  int count = atoi(argv[3]);
  int64_t *times = calloc((size_t)count, sizeof *times);
  for (int i = 0; i < count; i++) {
    void *output = NULL;
    int64_t start = now_ns();
    if (CALL(RUN, session, NULL, &input_name, &input, one, &output_name, one, &output)) return 1;
    CALL(RELEASE_VALUE, output);
    times[i] = now_ns() - start;
  }
  for (int i = 0; i < count; i++) printf("time %lld\n", (long long)times[i]);
  return 0;
}
