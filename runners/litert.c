// The LiteRT API: calls to a compiled model.
#include "engine.h"
#include "graph.h"
#include "litert_growth.h"
#include "profile.h"
#include "system.h"

enum { EVENT_NODE = 2, EVENT_INNER = 4 | 8 };

typedef struct {
  const char *name;
  int type;
  uint64_t start_us, time_us;
  size_t memory[6];
  uint64_t index, subgraph;
  int source;
} Event;

#define FUNCTIONS(F)                                                                   \
  F(int, LiteRtRunCompiledModel, void *, size_t, size_t, void **, size_t, void **)     \
  F(int, LiteRtSetCompiledModelCancellationFunction, void *, void *, bool (*)(void *)) \
  F(int, LiteRtCompiledModelGetProfiler, void *, void **)                              \
  F(int, LiteRtStartProfiler, void *)                                                  \
  F(int, LiteRtStopProfiler, void *)                                                   \
  F(int, LiteRtGetNumProfilerEvents, void *, int *)                                    \
  F(int, LiteRtGetProfilerEvents, void *, int, Event *)

FUNCTIONS(DECLARE)

static const Settings *settings;
static LiteRtSession session;
static LiteRtCall prepared;

static void attach(void *library, const Settings *wanted) {
  settings = wanted;
  litert_attach(library);
  buffers_attach(library);
  FUNCTIONS(REQUIRE)
}

static void load(void) { session = litert_open(settings); }

static void prepare(const Call *call) {
  buffers_destroy(&prepared);
  // Whoever asks for this API by name gets its limits too, as an app would.
  prepared = buffers_create(&session, call, same(settings->api, "auto"));
  if (prepared.may_grow) report_text("beyond-api", "growing-outputs");
  if (prepared.placeholder)
    CHECK(LiteRtSetCompiledModelCancellationFunction, session.compiled, &prepared, growth_restore);
}

static void fill(const Call *call) {
  for (size_t i = 0; i < call->input_count; i++) buffers_write(&prepared, &call->inputs[i]);
}

static void invoke(void) {
  if (prepared.placeholder) growth_mark_constant(&prepared);
  int status = LiteRtRunCompiledModel(session.compiled, prepared.signature_index,
                                      prepared.inputs.count, prepared.inputs.buffers,
                                      prepared.outputs.count, prepared.outputs.buffers);
  litert_check(status, "the inference failed");
  buffers_await(&prepared);
}

static void invoke_profiled(void) {
  void *profiler;
  int count;
  CHECK(LiteRtCompiledModelGetProfiler, session.compiled, &profiler);
  CHECK(LiteRtStartProfiler, profiler);
  invoke();
  CHECK(LiteRtStopProfiler, profiler);
  CHECK(LiteRtGetNumProfilerEvents, profiler, &count);
  Event *events = allocate((size_t)count, sizeof *events);
  if (count) CHECK(LiteRtGetProfilerEvents, profiler, count, events);
  profile_begin(prepared.subgraph);
  for (const Event *event = events; event < events + count; event++)
    if (event->type & (EVENT_NODE | EVENT_INNER))
      profile_add(event->name, (int64_t)event->subgraph, (int64_t)event->index,
                  event->type != EVENT_NODE, (int64_t)event->time_us * 1000);
  free(events);
}

static void report_outputs(const Call *call) {
  for (size_t i = 0; i < call->output_count; i++) buffers_report(&prepared, &call->outputs[i]);
}

static void report_graph(const Call *call) {
  (void)call;
  graph_report(prepared.subgraph);
}

static void unload(void) {
  buffers_destroy(&prepared);
  litert_close(&session);
}

const Engine litert_engine = {
    .name = "litert",
    .entry_point = "LiteRtCreateCompiledModel",
    .attach = attach,
    .load = load,
    .prepare = prepare,
    .fill = fill,
    .invoke = invoke,
    .report_outputs = report_outputs,
    .invoke_profiled = invoke_profiled,
    .report_graph = report_graph,
    .unload = unload,
};
