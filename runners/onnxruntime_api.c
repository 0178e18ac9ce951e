#include "onnxruntime_api.h"

#include "system.h"

enum { OLDEST_VERSION = 12, LOG_WARNING = 2 };

typedef struct {
  void *const *(*GetApi)(uint32_t version);
  const char *(*GetVersionString)(void);
} OrtApiBase;

Ort ort;

void ort_check(OrtStatus status, const char *what) {
  if (status) fail(REFUSED, "%s: %s", what, ort.GetErrorMessage(status));
}

// The runtime's own logger writes to logcat on Android, and in colour elsewhere.
static void log_message(void *context, int severity, const char *category, const char *id,
                        const char *location, const char *message) {
  (void)context, (void)category, (void)id, (void)location;
  dprintf(2, "%s: %s\n", severity > LOG_WARNING ? "ERROR" : "WARNING", message);
}

void ort_attach(void *library) {
  const OrtApiBase *(*get_base)(void);
  *(void **)&get_base = library_require(library, "OrtGetApiBase", NO_RUNTIME);
  const char *release = get_base()->GetVersionString();
  report_text("version", release);

  // Release 1.N has version N of the API.
  char *minor;
  long long major = strtoll(release, &minor, 10);
  long long version = major == 1 && *minor ? strtoll(minor + 1, NULL, 10) : 0;
  void *const *table = version >= OLDEST_VERSION ? get_base()->GetApi((uint32_t)version) : NULL;
  if (!table)
    fail(NO_RUNTIME, "ONNX Runtime is %s, and farm needs 1.%d or a later 1.x", release,
         OLDEST_VERSION);
#define ORT_LOOK_UP(place, since, result, name, ...) \
  *(void **)&ort.name = version >= since ? table[place] : NULL;
  ORT_FUNCTIONS(ORT_LOOK_UP)

  ort.library = library;
  const char *what = "the runtime could not start";
  ort_check(ort.CreateEnvWithCustomLogger(log_message, NULL, LOG_WARNING, "farm", &ort.environment),
            what);
  ort_check(ort.DisableTelemetryEvents(ort.environment), what);
  ort_check(ort.GetAllocatorWithDefaultOptions(&ort.allocator), what);
}
