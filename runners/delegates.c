#include "delegates.h"

#include "system.h"

// Options are returned by value and grow with each release, so each has room to spare.
typedef struct {
  int32_t num_threads;
  uint32_t words[127];
} XnnpackOptions;

typedef struct {
  int32_t is_precision_loss_allowed, inference_preference, inference_priority[3];
  int64_t experimental_flags;
  int32_t max_delegated_partitions;
  const char *serialization_dir, *model_token;
  char room[512];
} GpuOptions;

typedef struct {
  int execution_preference;
  const char *accelerator_name, *cache_dir, *model_token;
  int disallow_nnapi_cpu, allow_fp16;
  char room[512];
} NnapiOptions;

enum { XNNPACK_QUANTISED = 3, XNNPACK_FORCE_FP16 = 4 };
enum { GPU_FAST_SINGLE_ANSWER = 0, GPU_SUSTAINED_SPEED = 1 };
enum { GPU_AUTO = 0, GPU_MAX_PRECISION = 1, GPU_MIN_LATENCY = 2 };
enum { GPU_OPENCL_ONLY = 2, GPU_OPENGL_ONLY = 4, GPU_SERIALIZE = 8 };
enum { NNAPI_LOW_POWER = 0, NNAPI_FAST_SINGLE_ANSWER = 1, NNAPI_SUSTAINED_SPEED = 2 };

#define XNNPACK_FUNCTIONS(F)                                               \
  F(const char *, TfLiteVersion, void)                                     \
  F(XnnpackOptions, TfLiteXNNPackDelegateOptionsDefault, void)             \
  F(TfLiteDelegate *, TfLiteXNNPackDelegateCreate, const XnnpackOptions *) \
  F(void, TfLiteXNNPackDelegateDelete, TfLiteDelegate *)
#define GPU_FUNCTIONS(F)                                             \
  F(GpuOptions, TfLiteGpuDelegateOptionsV2Default, void)             \
  F(TfLiteDelegate *, TfLiteGpuDelegateV2Create, const GpuOptions *) \
  F(void, TfLiteGpuDelegateV2Delete, TfLiteDelegate *)
#define NNAPI_FUNCTIONS(F)                                             \
  F(NnapiOptions, TfLiteNnapiDelegateOptionsDefault, void)             \
  F(TfLiteDelegate *, TfLiteNnapiDelegateCreate, const NnapiOptions *) \
  F(void, TfLiteNnapiDelegateDelete, TfLiteDelegate *)
#define PLUGIN_FUNCTIONS(F)                                                                  \
  F(TfLiteDelegate *, tflite_plugin_create_delegate, const char **keys, const char **values, \
    size_t count, void (*report_error)(const char *))                                        \
  F(void, tflite_plugin_destroy_delegate, TfLiteDelegate *)
// Android's Flex library has only the JNI function, which ignores its arguments.
#define FLEX_FUNCTIONS(F)                                                                      \
  F(TfLiteDelegate *, Java_org_tensorflow_lite_flex_FlexDelegate_nativeCreateDelegate, void *, \
    void *)

XNNPACK_FUNCTIONS(DECLARE)
GPU_FUNCTIONS(DECLARE)
NNAPI_FUNCTIONS(DECLARE)
PLUGIN_FUNCTIONS(DECLARE)
FLEX_FUNCTIONS(DECLARE)

static bool is(const char *setting, const char *value) { return setting && same(setting, value); }

// Before 2.14 the options could be small enough to come back in registers, leaving ours unwritten.
static XnnpackOptions xnnpack_defaults(void) {
  const char *version = TfLiteVersion();
  if (strncmp(version, "2.", 2) == 0 && strtoll(version + 2, NULL, 10) < 14)
    return (XnnpackOptions){.words = {XNNPACK_QUANTISED}};
  return TfLiteXNNPackDelegateOptionsDefault();
}

static Delegate create_xnnpack(void *library, int threads, bool fp16) {
  XNNPACK_FUNCTIONS(REQUIRE_FOR_DELEGATE)
  XnnpackOptions options = xnnpack_defaults();
  options.num_threads = threads;
  // LiteRT 1.3 moved the flags to the next word, which is zero in older releases. Some flags are
  // set by default, so the word that is not zero holds them.
  uint32_t *flags = options.words[1] ? &options.words[1] : &options.words[0];
  if (fp16) *flags |= XNNPACK_FORCE_FP16;
  return (Delegate){TfLiteXNNPackDelegateCreate(&options), TfLiteXNNPackDelegateDelete};
}

static Delegate create_gpu(void *runtime, const Settings *settings) {
  if (!delegate_is_classic(runtime, settings))
    fail(REFUSED, "the runtime has no GPU delegate; add libtensorflowlite_gpu_jni.so to it");
  void *library = settings->gpu_library ? library_open(settings->gpu_library, REFUSED) : runtime;
  GPU_FUNCTIONS(REQUIRE_FOR_DELEGATE)
  GpuOptions options = TfLiteGpuDelegateOptionsV2Default();
  options.is_precision_loss_allowed = settings->fp16;
  options.inference_priority[0] = settings->fp16 ? GPU_MIN_LATENCY : GPU_MAX_PRECISION;
  options.inference_priority[1] = options.inference_priority[2] = GPU_AUTO;
  if (is(settings->preference, "fast")) options.inference_preference = GPU_FAST_SINGLE_ANSWER;
  if (is(settings->preference, "sustained")) options.inference_preference = GPU_SUSTAINED_SPEED;
  if (is(settings->backend, "opencl")) options.experimental_flags |= GPU_OPENCL_ONLY;
  if (is(settings->backend, "opengl")) options.experimental_flags |= GPU_OPENGL_ONLY;
  if (settings->cache_folder) options.experimental_flags |= GPU_SERIALIZE;
  options.serialization_dir = settings->cache_folder;
  options.model_token = settings->cache_token;
  return (Delegate){TfLiteGpuDelegateV2Create(&options), TfLiteGpuDelegateV2Delete};
}

static Delegate create_nnapi(void *library, const Settings *settings) {
  if (!library || !dlsym(library, "TfLiteNnapiDelegateCreate"))
    fail(REFUSED, "the runtime has no NNAPI delegate; Android's builds before LiteRT 2 have it");
  NNAPI_FUNCTIONS(REQUIRE_FOR_DELEGATE)
  NnapiOptions options = TfLiteNnapiDelegateOptionsDefault();
  options.accelerator_name = settings->accelerator;
  options.allow_fp16 = settings->fp16;
  // NNAPI's own CPU code would otherwise take the graph and be mistaken for an accelerator.
  options.disallow_nnapi_cpu = !is(settings->accelerator, "nnapi-reference");
  if (is(settings->preference, "low-power")) options.execution_preference = NNAPI_LOW_POWER;
  if (is(settings->preference, "fast")) options.execution_preference = NNAPI_FAST_SINGLE_ANSWER;
  if (is(settings->preference, "sustained")) options.execution_preference = NNAPI_SUSTAINED_SPEED;
  options.cache_dir = settings->cache_folder;
  options.model_token = settings->cache_token;
  return (Delegate){TfLiteNnapiDelegateCreate(&options), TfLiteNnapiDelegateDelete};
}

static void log_error(const char *message) { dprintf(2, "ERROR: %s\n", message); }

static Delegate create_external(const Settings *settings) {
  if (!settings->plugin) fail(BAD_PLAN, "an external delegate needs a plug-in");
  void *library = library_open(settings->plugin, REFUSED);
  PLUGIN_FUNCTIONS(REQUIRE_FOR_DELEGATE)
  TfLiteDelegate *handle = tflite_plugin_create_delegate(
      settings->option_keys, settings->option_values, settings->option_count, log_error);
  return (Delegate){handle, tflite_plugin_destroy_delegate};
}

Delegate delegate_create(void *runtime, const Settings *settings) {
  Delegate delegate = {0};
  switch (settings->delegate) {
    case CPU: return delegate;
    case XNNPACK: delegate = create_xnnpack(runtime, settings->threads, settings->fp16); break;
    case GPU: delegate = create_gpu(runtime, settings); break;
    case NNAPI: delegate = create_nnapi(runtime, settings); break;
    case EXTERNAL: delegate = create_external(settings); break;
    case NPU: fail(REFUSED, "an NPU needs the LiteRT API, of LiteRT 2.1.6 or later");
  }
  if (!delegate.handle) fail(REFUSED, "the delegate could not be created");
  return delegate;
}

Delegate delegate_create_for_leftovers(void *runtime, const Settings *settings) {
  if (!dlsym(runtime, "TfLiteXNNPackDelegateCreate")) return (Delegate){0};
  return create_xnnpack(runtime, settings->threads, false);
}

// The desktop's library returns a C++ unique_ptr. Like any large struct, it comes back in memory.
typedef struct {
  void *words[8];
} UniquePointer;

// libstdc++ puts the deleter first and libc++ puts it second. The deleter is the word that points
// into a library.
static Delegate take_ownership(UniquePointer pointer) {
  Dl_info unused;
  bool deleter_first = dladdr(pointer.words[0], &unused);
  Delegate delegate = {.handle = pointer.words[deleter_first]};
  *(void **)&delegate.destroy = pointer.words[!deleter_first];
  return delegate;
}

Delegate delegate_create_flex(const Settings *settings) {
  if (!settings->flex_library) return (Delegate){0};
  void *library = library_open(settings->flex_library, REFUSED);
  UniquePointer (*acquire)(void);
  *(void **)&acquire = dlsym(library, "TF_AcquireFlexDelegate");
  if (acquire) return take_ownership(acquire());
  FLEX_FUNCTIONS(REQUIRE_FOR_DELEGATE)
  return (Delegate){
      .handle = Java_org_tensorflow_lite_flex_FlexDelegate_nativeCreateDelegate(NULL, NULL)};
}

void delegate_destroy(Delegate *delegate) {
  if (delegate->handle && delegate->destroy) delegate->destroy(delegate->handle);
  *delegate = (Delegate){0};
}

bool delegate_is_classic(void *runtime, const Settings *settings) {
  if (settings->delegate == GPU)
    return settings->gpu_library || dlsym(runtime, "TfLiteGpuDelegateV2Create");
  return settings->delegate != NPU;
}
