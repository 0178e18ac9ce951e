// The farm's benchmark binary: follows a plan with a runtime library, and writes what happened.
#include "delegates.h"
#include "device/tools.h"
#include "driver.h"
#include "engine.h"
#include "profile.h"
#include "stream.h"
#include "system.h"
#include "timing.h"

typedef struct {
  const Engine *engine;
  const Settings *settings;
  const Call *call;  // the last one prepared
  bool loaded;
  int64_t load_ns;  // loading, delegating and allocating, since the last `load` step
  int64_t first_ns;
} Launch;

// Chooses the API that the plan names, or else the first in the library that reaches the delegate.
static const Engine *choose_engine(void *library, const Settings *settings) {
  // The engines of other formats than TFLite.
  static const Engine *const named[] = {&onnxruntime_engine, &litert_lm_engine};
  for (size_t i = 0; i < COUNT(named); i++)
    if (same(settings->api, named[i]->name)) return named[i];
  bool classic = !same(settings->api, "litert") && dlsym(library, classic_engine.entry_point);
  bool litert = !same(settings->api, "classic") && dlsym(library, litert_engine.entry_point);
  if (classic && (!litert || delegate_is_classic(library, settings))) return &classic_engine;
  if (litert) return &litert_engine;
  if (same(settings->api, "auto"))
    fail(NO_RUNTIME, "%s has neither the classic TFLite API nor the LiteRT API", settings->runtime);
  fail(NO_RUNTIME, "%s does not have the %s API", settings->runtime, settings->api);
}

static void unload(Launch *launch) {
  if (!launch->loaded) return;
  report_stage("unload");
  launch->engine->unload();
  launch->loaded = false;
}

static void load(Launch *launch) {
  unload(launch);
  report_stage("load");
  launch->load_ns = time_once(launch->engine->load);
  launch->loaded = true;
}

static void prepare(Launch *launch, const Call *call) {
  report_stage("allocate");
  int64_t start = now_ns();
  launch->engine->prepare(launch->call = call);
  launch->load_ns += now_ns() - start;
  report_stage("inputs");
  launch->engine->fill(call);
}

static void invoke_first(Launch *launch) {
  report_number("load", launch->load_ns);
  report_stage("invoke");
  launch->first_ns = time_once(launch->engine->invoke);
  report_number("first", launch->first_ns);
}

static void time_with(const Launch *launch, void (*invoke)(void), const Budget *budget) {
  report_stage("warm-up");
  warm_up(launch->engine->invoke, budget, launch->first_ns);
  report_stage("timing");
  measure(invoke, budget);
}

static void report_graph(const Launch *launch) {
  report_process();  // This comes first, since querying the driver raises the peak memory.
  report_stage("graph");
  if (launch->engine->report_graph) launch->engine->report_graph(launch->call);
  if (launch->settings->delegate == GPU) driver_report();
}

static void take(Launch *launch, const Step *step) {
  const Engine *engine = launch->engine;
  switch (step->action) {
    case LOAD: load(launch); break;
    case CALL: prepare(launch, &step->call); break;
    case FIRST: invoke_first(launch); break;
    case GRAPH: report_graph(launch); break;
    case TIME: time_with(launch, engine->invoke, &step->budget); break;
    case SUSTAIN:
      report_stage("timing");
      sustain(engine->invoke, &step->budget);
      break;
    case INVOKE:
      report_stage("invoke");
      for (int64_t i = 0; i < step->count; i++) engine->invoke();
      break;
    case OUTPUTS:
      report_stage("outputs");
      if (launch->call->stream) stream_play(engine, launch->call);
      else engine->report_outputs(launch->call);
      break;
    case PROFILE:
      time_with(launch, engine->invoke_profiled, &step->budget);
      profile_report();
      break;
  }
}

int main(int argc, char **argv) {
  if (argc > 1 && same(argv[1], "--tool")) return tool_main(argv + 2);
  if (argc != 4) {
    dprintf(2, "usage: farm-runner PLAN RESULT OUTPUTS\n");
    return 2;
  }
  result_open(argv[2], argv[3]);
  report_stage("plan");
  Plan plan = plan_read(argv[1]);

  report_memory();
  report_stage("runtime");
  void *library = library_open(plan.settings.runtime, NO_RUNTIME);
  Launch launch = {.engine = choose_engine(library, &plan.settings), .settings = &plan.settings};
  report_text("api", launch.engine->name);
  launch.engine->attach(library, &plan.settings);

  for (size_t i = 0; i < plan.step_count; i++) take(&launch, &plan.steps[i]);
  unload(&launch);
  plan_free(&plan);
  result_close();
  return 0;
}
