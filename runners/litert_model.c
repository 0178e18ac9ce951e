#include "litert_model.h"

#include "delegates.h"
#include "graph.h"
#include "system.h"

enum { HARDWARE_CPU = 1, HARDWARE_GPU = 2, HARDWARE_NPU = 4 };
enum { COMPILER_PLUGIN_DIR = 0, DISPATCH_DIR = 1, COMPILER_CACHE_DIR = 18, RUNTIME_DIR = 22 };
enum { ACCELERATORS_TO_REGISTER = 24 };
enum { ANY_INTEGER = 2, ANY_TEXT = 8 };
enum { GPU_FP16 = 1, GPU_FP32 = 2, GPU_OPENCL = 1, GPU_OPENGL = 3 };
enum { XNNPACK_QUANTISED_AND_FP16 = 7 };

typedef struct {
  int tag;
  struct {
    int type;
    union {
      int64_t integer;
      const char *text;
    };
  } value;
} EnvironmentOption;

#define FUNCTIONS(F)                                                                        \
  F(int, LiteRtCreateEnvironment, int, const EnvironmentOption *, void **)                  \
  F(void, LiteRtDestroyEnvironment, void *)                                                 \
  F(int, LiteRtCreateModelFromFile, void *environment, const char *, void **)               \
  F(int, LiteRtCreateModelFromBuffer, void *environment, const void *, size_t, void **)     \
  F(void, LiteRtDestroyModel, void *)                                                       \
  F(int, LiteRtCreateOptions, void **)                                                      \
  F(void, LiteRtDestroyOptions, void *)                                                     \
  F(int, LiteRtSetOptionsHardwareAccelerators, void *, int)                                 \
  F(int, LiteRtCreateOpaqueOptions, const char *, void *, void (*)(void *), void **)        \
  F(int, LiteRtAddOpaqueOptions, void *, void *)                                            \
  F(int, LiteRtCreateCompiledModel, void *environment, void *model, void *options, void **) \
  F(void, LiteRtDestroyCompiledModel, void *)
// These make a TfLiteDelegate into an accelerator.
#define ACCELERATOR_FUNCTIONS(F)                                                              \
  F(int, LiteRtCreateAccelerator, void **)                                                    \
  F(int, LiteRtSetAcceleratorGetName, void *, int (*)(void *, const char **))                 \
  F(int, LiteRtSetAcceleratorGetVersion, void *, int (*)(void *, int *))                      \
  F(int, LiteRtSetAcceleratorGetHardwareSupport, void *, int (*)(void *, int *))              \
  F(int, LiteRtSetDelegateFunction, void *, int (*)(void *, void *, void *, void *, void **)) \
  F(int, LiteRtRegisterAccelerator, void *environment, void *, void *data, void (*)(void *))  \
  F(int, LiteRtWrapDelegate, TfLiteDelegate *, void (*)(TfLiteDelegate *), void **)
#define OPTIONAL_FUNCTIONS(F) F(int, LiteRtGetRuntimeAbiVersion, const char **)

FUNCTIONS(DECLARE)
ACCELERATOR_FUNCTIONS(DECLARE)
OPTIONAL_FUNCTIONS(DECLARE)

static Delegate external, flex;

// The delegates that the runner adds, each as an accelerator of its own.
static struct {
  void *accelerator;
  TfLiteDelegate *delegate;
} added[3];
static size_t added_count;

void litert_check(int status, const char *failure) {
  if (status) fail(REFUSED, "%s (LiteRT status %d)", failure, status);
}

void litert_attach(void *library) {
  // 2.1.6 changed the arguments of some functions but not their names. It also added this function.
  if (!dlsym(library, "LiteRtCreateModelFromFd"))
    fail(NO_RUNTIME, "the library is older than LiteRT 2.1.6, whose API is the first supported");
  FUNCTIONS(REQUIRE)
  ACCELERATOR_FUNCTIONS(REQUIRE)
  OPTIONAL_FUNCTIONS(LOOK_UP)
  const char *abi = NULL;
  if (LiteRtGetRuntimeAbiVersion) CHECK(LiteRtGetRuntimeAbiVersion, &abi);
  char version[64];
  if (abi) snprintf(version, sizeof version, "LiteRT 2 (ABI %s)", abi);
  report_text("version", abi ? version : "LiteRT 2");
}

static int hardware(const Settings *settings) {
  if (settings->delegate == GPU) return HARDWARE_CPU | HARDWARE_GPU;
  if (settings->delegate == NPU) return HARDWARE_CPU | HARDWARE_NPU;
  return HARDWARE_CPU;
}

static EnvironmentOption folder(int tag, const char *path) {
  return (EnvironmentOption){tag, {ANY_TEXT, {.text = path}}};
}

static void *create_environment(const Settings *settings) {
  // Left to itself, the runtime would load every accelerator, and they would count as memory.
  EnvironmentOption options[5] = {
      {ACCELERATORS_TO_REGISTER, {ANY_INTEGER, {.integer = hardware(settings)}}},
      folder(RUNTIME_DIR, "."),
  };
  int count = 2;
  if (settings->delegate == NPU) {
    options[count++] = folder(DISPATCH_DIR, ".");
    options[count++] = folder(COMPILER_PLUGIN_DIR, ".");
    if (settings->cache_folder)
      options[count++] = folder(COMPILER_CACHE_DIR, settings->cache_folder);
  }
  void *environment;
  CHECK(LiteRtCreateEnvironment, count, options, &environment);
  return environment;
}

static int accelerator_name(void *accelerator, const char **name) {
  (void)accelerator;
  *name = "FarmRunner";
  return 0;
}

static int accelerator_version(void *accelerator, int *major_minor_patch) {
  (void)accelerator;
  memcpy(major_minor_patch, (int[]){1, 0, 0}, 3 * sizeof(int));
  return 0;
}

static int accelerator_hardware(void *accelerator, int *supported) {
  (void)accelerator;
  *supported = HARDWARE_CPU;
  return 0;
}

static void keep_delegate(TfLiteDelegate *delegate) { (void)delegate; }

static int accelerator_delegate(void *context, void *environment, void *accelerator, void *options,
                                void **wrapper) {
  (void)context, (void)environment, (void)options;
  size_t i = 0;
  while (added[i].accelerator != accelerator) i++;
  return LiteRtWrapDelegate(added[i].delegate, keep_delegate, wrapper);
}

static void add_delegate(void *environment, TfLiteDelegate *delegate) {
  if (!delegate) return;
  void *accelerator;
  CHECK(LiteRtCreateAccelerator, &accelerator);
  CHECK(LiteRtSetAcceleratorGetName, accelerator, accelerator_name);
  CHECK(LiteRtSetAcceleratorGetVersion, accelerator, accelerator_version);
  CHECK(LiteRtSetAcceleratorGetHardwareSupport, accelerator, accelerator_hardware);
  CHECK(LiteRtSetDelegateFunction, accelerator, accelerator_delegate);
  CHECK(LiteRtRegisterAccelerator, environment, accelerator, NULL, NULL);
  added[added_count].accelerator = accelerator;
  added[added_count++].delegate = delegate;
}

enum { TOML_SIZE = 512 };

__attribute__((format(printf, 2, 3))) static void append(char *toml, const char *format, ...) {
  size_t used = strlen(toml);
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(toml + used, TOML_SIZE - used, format, arguments);
  va_end(arguments);
}

static void add_options(void *options, const char *identifier, const char *toml) {
  void *opaque, *copy = memcpy(allocate(strlen(toml) + 1, 1), toml, strlen(toml));
  CHECK(LiteRtCreateOpaqueOptions, identifier, copy, free, &opaque);
  CHECK(LiteRtAddOpaqueOptions, options, opaque);
}

static void add_cpu_options(void *options, const Settings *settings) {
  // This API would apply XNNPACK before a plug-in, which must see the whole graph.
  bool plain =
      settings->delegate == EXTERNAL || !(settings->delegate == XNNPACK || settings->use_xnnpack);
  char toml[TOML_SIZE] = "";
  append(toml, "num_threads = %d\n", settings->threads);
  append(toml, "kernel_mode = \"%s\"\n", plain ? "builtin" : "xnnpack");
  if (settings->delegate == XNNPACK && settings->fp16)
    append(toml, "flags = %d\n", XNNPACK_QUANTISED_AND_FP16);
  // Each release reads one of these names, and silently ignores the other.
  add_options(options, "cpu_options", toml);
  add_options(options, "xnnpack", toml);
}

static void add_gpu_options(void *options, const Settings *settings) {
  char toml[TOML_SIZE] = "";
  append(toml, "precision = %d\n", settings->fp16 ? GPU_FP16 : GPU_FP32);
  if (settings->backend)
    append(toml, "backend = %d\n", same(settings->backend, "opencl") ? GPU_OPENCL : GPU_OPENGL);
  if (settings->cache_folder) {
    append(toml, "serialization_dir = \"%s\"\n", settings->cache_folder);
    append(toml, "model_cache_key = \"%s\"\n", settings->cache_token);
    append(toml, "serialize_program_cache = true\n");
  }
  add_options(options, "gpu_options", toml);
}

static void *create_options(const Settings *settings) {
  void *options;
  CHECK(LiteRtCreateOptions, &options);
  CHECK(LiteRtSetOptionsHardwareAccelerators, options, hardware(settings));
  add_cpu_options(options, settings);
  if (settings->delegate == GPU) add_gpu_options(options, settings);
  // An NPU's options are the identifier of a vendor and the TOML for its libraries.
  for (size_t i = 0; settings->delegate == NPU && i < settings->option_count; i++)
    add_options(options, settings->option_keys[i], settings->option_values[i]);
  if (settings->profile)
    add_options(options, "runtime_options_string", "enable_profiling = true\n");
  return options;
}

// The loader refuses features, such as variable tensors, that the interpreter behind it can run.
// They are hidden while it reads. It does not copy the bytes, so the interpreter sees them again.
static int read_masked_model(LiteRtSession *session, const Settings *settings) {
  size_t size;
  char *content = session->content = file_read(settings->model, &size);
  const Mask *end = settings->masks + settings->mask_count;
  for (const Mask *mask = settings->masks; mask < end; mask++)
    if (mask->offset < size) content[mask->offset] = 0;
  int status = LiteRtCreateModelFromBuffer(session->environment, content, size, &session->model);
  for (const Mask *mask = settings->masks; mask < end; mask++)
    if (mask->restore) file_read_range(settings->model, mask->offset, 1, content + mask->offset);
  return status;
}

LiteRtSession litert_open(const Settings *settings) {
  if (settings->delegate == NNAPI || settings->delegate == EXTERNAL)
    external = delegate_create(NULL, settings);
  flex = delegate_create_flex(settings);
  LiteRtSession session = {.environment = create_environment(settings),
                           .may_be_rewritten = settings->delegate == NPU};
  added_count = 0;
  add_delegate(session.environment, flex.handle);
  add_delegate(session.environment, external.handle);
  add_delegate(session.environment, graph_observer(external.handle));
  int status = settings->mask_count ? read_masked_model(&session, settings)
                                    : LiteRtCreateModelFromFile(session.environment,
                                                                settings->model, &session.model);
  litert_check(status, "the runtime cannot read the model");
  session.options = create_options(settings);
  status = LiteRtCreateCompiledModel(session.environment, session.model, session.options,
                                     &session.compiled);
  litert_check(status, "the model could not be compiled");
  return session;
}

void litert_close(LiteRtSession *session) {
  LiteRtDestroyCompiledModel(session->compiled);
  delegate_destroy(&external);
  delegate_destroy(&flex);
  LiteRtDestroyOptions(session->options);
  LiteRtDestroyModel(session->model);
  LiteRtDestroyEnvironment(session->environment);
  free(session->content);
}
