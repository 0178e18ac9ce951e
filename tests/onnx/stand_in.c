// Stands in for a build of ONNX Runtime that has providers which no test machine has, or that
// computes wrongly. It hands every call to the real library, which REAL_RUNTIME names.
//
// The XNNPACK, QNN and NNAPI providers are accepted, log their options and take no node.
// FAULT=Tanh:Atan replaces one word in the model by another of the same length, as it is loaded.
// OLD_RELEASE makes it claim to be that release, so that the newer functions are not used.
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CREATE_SESSION = 7, FROM_ARRAY = 8, APPEND_PROVIDER = 216, FUNCTIONS = 413 };
enum { MAX_MODEL_BYTES = 1 << 22 };

typedef struct {
  void *const *(*GetApi)(uint32_t);
  const char *(*GetVersionString)(void);
} Base;

static const Base *real;
static void *table[FUNCTIONS];

static void *create_session(void *environment, const char *path, void *options, void **session) {
  static char model[MAX_MODEL_BYTES];
  FILE *file = fopen(path, "rb");
  size_t size = fread(model, 1, sizeof model, file), length = strlen(getenv("FAULT")) / 2;
  fclose(file);
  for (size_t at = 0; at + length <= size; at++)
    if (!memcmp(model + at, getenv("FAULT"), length))
      memcpy(model + at, getenv("FAULT") + length + 1, length);
  void *(*from_array)(void *, const void *, size_t, void *, void **) = table[FROM_ARRAY];
  return from_array(environment, model, size, options, session);
}

static void *append_provider(void *options, const char *name, char **keys, char **values,
                             size_t count) {
  for (size_t i = 0; i < count; i++) fprintf(stderr, "%s %s=%s\n", name, keys[i], values[i]);
  return NULL;
}

void *OrtSessionOptionsAppendExecutionProvider_Nnapi(void *options, uint32_t flags) {
  fprintf(stderr, "NNAPI flags=%u\n", flags);
  return NULL;
}

static void *const *get_api(uint32_t version) {
  memcpy(table, real->GetApi(version), sizeof table);
  table[APPEND_PROVIDER] = append_provider;
  if (getenv("FAULT")) table[CREATE_SESSION] = create_session;
  return table;
}

static const char *get_version(void) {
  return getenv("OLD_RELEASE") ? getenv("OLD_RELEASE") : real->GetVersionString();
}

const Base *OrtGetApiBase(void) {
  static const Base base = {get_api, get_version};
  const Base *(*get_base)(void) = dlsym(dlopen(getenv("REAL_RUNTIME"), RTLD_NOW), "OrtGetApiBase");
  real = get_base();
  return &base;
}
