#include "profile.h"

#include "system.h"

typedef struct {
  char name[96];
  int64_t index, time_ns;
  bool inner;
} Entry;

// Every inference runs the same operators in the same order, so the order tells them apart.
static Entry *entries;
static size_t entry_count, next;
static int profiled_subgraph;

void profile_begin(int subgraph) {
  profiled_subgraph = subgraph;
  next = 0;
}

void profile_add(const char *name, int64_t subgraph, int64_t index, bool inner, int64_t time_ns) {
  if (subgraph != profiled_subgraph) return;
  if (next == entry_count) {
    entries = resize(entries, ++entry_count, sizeof *entries);
    entries[next] = (Entry){.index = index, .inner = inner};
    snprintf(entries[next].name, sizeof entries[next].name, "%s", name ? name : "");
  }
  entries[next++].time_ns += time_ns;
}

void profile_report(void) {
  for (size_t i = 0; i < entry_count; i++) {
    result_begin("time");
    result_text(entries[i].inner ? "inner" : "node");
    result_number(entries[i].index);
    result_number(entries[i].time_ns);
    result_text(entries[i].name);
    result_end();
  }
  free(entries);
  entries = NULL;
  entry_count = 0;
}
