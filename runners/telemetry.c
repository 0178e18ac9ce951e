#include "telemetry.h"

#include "profile.h"
#include "system.h"

typedef struct Telemetry Telemetry;
struct Telemetry {
  void *data;
  void (*event)(Telemetry *, const char *, uint64_t);
  void (*operator_event)(Telemetry *, const char *, int64_t, int64_t, uint64_t);
  void (*settings)(Telemetry *, const char *, const void *);
  uint32_t (*begin_node)(Telemetry *, const char *name, int64_t index, int64_t subgraph);
  void (*end_node)(Telemetry *, uint32_t handle);
  void (*inner)(Telemetry *, const char *name, uint64_t time_us, int64_t index, int64_t subgraph);
};

// Nodes nest, as a loop's body does in the loop.
static struct {
  const char *name;
  int64_t index, subgraph, start_ns;
  bool has_inner;  // its delegate times what is inside, so the node itself would count twice
} running[64];
static uint32_t depth;
static bool profiling;

static uint32_t begin_node(Telemetry *self, const char *name, int64_t index, int64_t subgraph) {
  (void)self;
  if (!profiling || depth == COUNT(running)) return 0;
  running[depth].name = name;
  running[depth].index = index;
  running[depth].subgraph = subgraph;
  running[depth].has_inner = false;
  running[depth].start_ns = now_ns();
  return ++depth;
}

static void end_node(Telemetry *self, uint32_t handle) {
  (void)self;
  if (!handle || handle > depth) return;
  depth = handle - 1;
  if (running[depth].has_inner) return;
  profile_add(running[depth].name, running[depth].subgraph, running[depth].index, false,
              now_ns() - running[depth].start_ns);
}

static void inner(Telemetry *self, const char *name, uint64_t time_us, int64_t index,
                  int64_t subgraph) {
  (void)self;
  if (depth && running[depth - 1].subgraph == subgraph) running[depth - 1].has_inner = true;
  if (profiling) profile_add(name, subgraph, index, true, (int64_t)time_us * 1000);
}

static void ignore_event(Telemetry *self, const char *name, uint64_t status) {
  (void)self, (void)name, (void)status;
}

static void ignore_operator_event(Telemetry *self, const char *name, int64_t index,
                                  int64_t subgraph, uint64_t status) {
  (void)self, (void)name, (void)index, (void)subgraph, (void)status;
}

static void ignore_settings(Telemetry *self, const char *name, const void *values) {
  (void)self, (void)name, (void)values;
}

void *telemetry_profiler(void) {
  static Telemetry profiler = {
      NULL, ignore_event, ignore_operator_event, ignore_settings, begin_node, end_node, inner};
  return &profiler;
}

void telemetry_switch(bool on) { profiling = on; }
