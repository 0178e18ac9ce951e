#include "onnxruntime_session.h"

#include "onnxruntime_api.h"
#include "system.h"

enum { MAX_OPTIONS = 64 };

// The plan's options are named SCOPE/KEY. These are those of one scope, without it.
typedef struct {
  const char *keys[MAX_OPTIONS], *values[MAX_OPTIONS];
  size_t count;
} Options;

static Options options_in(const Settings *settings, const char *scope) {
  Options found = {0};
  for (size_t i = 0; i < settings->option_count; i++) {
    if (strncmp(settings->option_keys[i], scope, strlen(scope))) continue;
    if (found.count == MAX_OPTIONS) fail(REFUSED, "there are more than %d options", MAX_OPTIONS);
    found.keys[found.count] = settings->option_keys[i] + strlen(scope);
    found.values[found.count++] = settings->option_values[i];
  }
  return found;
}

static int number_in(const Settings *settings, const char *key) {
  Options found = options_in(settings, key);
  return found.count ? (int)strtoll(found.values[0], NULL, 10) : 0;
}

// The runtime looks for a relative path beside its own library, wherever a link has led to.
static const char *absolute(const char *name) {
  static char folder[4096], path[4608];
  if (!getcwd(folder, sizeof folder)) fail(BAD_PLAN, "the working folder has no path");
  snprintf(path, sizeof path, "%s/%s", folder, name);
  return path;
}

static void report_device(void *device) {
  void *hardware = ort.EpDevice_Device(device);
  Names keys, values;
  size_t count;
  ort.GetKeyValuePairs(ort.HardwareDevice_Metadata(hardware), &keys, &values, &count);
  result_begin("provider-device");
  result_number(ort.HardwareDevice_Type(hardware));
  result_text(ort.HardwareDevice_Vendor(hardware));
  for (size_t i = 0; i < count; i++) {
    result_text(keys[i]);
    result_text(values[i]);
  }
  result_end();
}

static size_t list_devices(void ***devices) {
  size_t count;
  ort_check(ort.GetEpDevices(ort.environment, devices, &count), "the devices cannot be listed");
  return count;
}

// The first device that the plug-in adds to the runtime's list, of the named provider if any.
static void *plugin_device(const Settings *settings) {
  static void *chosen;
  if (chosen) return chosen;
  if (!ort.RegisterExecutionProviderLibrary)
    fail(REFUSED, "a plug-in provider needs ONNX Runtime 1.22 or later");
  void **devices;
  size_t before = list_devices(&devices);
  ort_check(
      ort.RegisterExecutionProviderLibrary(ort.environment, "plugin", absolute(settings->plugin)),
      "the plug-in could not be loaded");
  for (size_t i = before, count = list_devices(&devices); i < count; i++) {
    if (settings->accelerator && !same(settings->accelerator, ort.EpDevice_EpName(devices[i])))
      continue;
    report_device(chosen = devices[i]);
    return chosen;
  }
  report_text("lacks", "device");
  fail(REFUSED, "%s offers no device%s%s", settings->plugin,
       settings->accelerator ? " of the provider " : "",
       settings->accelerator ? settings->accelerator : "");
}

static void add_provider(void *options, const Settings *settings) {
  const char *what = "the provider could not be added";
  Options own = options_in(settings, "provider/");
  if (settings->plugin) {
    void *device = plugin_device(settings);
    ort_check(ort.SessionOptionsAppendExecutionProvider_V2(options, ort.environment, &device, 1,
                                                           own.keys, own.values, own.count),
              what);
  } else if (settings->delegate == NNAPI) {
    OrtStatus (*append)(void *, uint32_t);
    *(void **)&append = dlsym(ort.library, "OrtSessionOptionsAppendExecutionProvider_Nnapi");
    if (!append) {
      report_text("lacks", "provider");
      fail(REFUSED, "this build of ONNX Runtime has no NNAPI provider");
    }
    ort_check(append(options, (uint32_t)number_in(settings, "nnapi-flags")), what);
  } else if (settings->backend) {
    ort_check(ort.SessionOptionsAppendExecutionProvider(options, settings->backend, own.keys,
                                                        own.values, own.count),
              what);
  }
}

void *session_create(const Settings *settings, const char *profile) {
  const char *what = "the session's options were refused";
  void *options, *session;
  ort_check(ort.CreateSessionOptions(&options), what);
  ort_check(ort.SetIntraOpNumThreads(options, settings->threads), what);
  ort_check(ort.SetSessionGraphOptimizationLevel(options, number_in(settings, "optimization")),
            what);
  Options entries = options_in(settings, "session/");
  for (size_t i = 0; i < entries.count; i++)
    ort_check(ort.AddSessionConfigEntry(options, entries.keys[i], entries.values[i]), what);
  Options libraries = options_in(settings, "operators/");
  for (size_t i = 0; i < libraries.count; i++) {
    if (!ort.RegisterCustomOpsLibrary_V2)
      fail(REFUSED, "a library of operators needs ONNX Runtime 1.14 or later");
    ort_check(ort.RegisterCustomOpsLibrary_V2(options, absolute(libraries.values[i])),
              "the library of operators could not be loaded");
  }
  if (profile) ort_check(ort.EnableProfiling(options, profile), what);
  add_provider(options, settings);
  ort_check(ort.CreateSession(ort.environment, settings->model, options, &session),
            "the runtime cannot load the model");
  ort.ReleaseSessionOptions(options);
  return session;
}
