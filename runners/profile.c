#include "profile.h"

#include "system.h"

typedef struct {
  char name[96];
  int64_t subgraph, index, time_ns;
  bool inner;
} Entry;

static Entry *entries;
static size_t entry_count;

static Entry *entry_like(const Entry *wanted) {
  static size_t last;  // every inference takes the same order, so the next is nearly always it
  for (size_t step = 1; step <= entry_count; step++) {
    Entry *entry = &entries[(last + step) % entry_count];
    if (entry->index == wanted->index && entry->subgraph == wanted->subgraph &&
        entry->inner == wanted->inner && same(entry->name, wanted->name)) {
      last = (size_t)(entry - entries);
      return entry;
    }
  }
  entries = resize(entries, entry_count + 1, sizeof *entries);
  last = entry_count++;
  entries[last] = *wanted;
  return &entries[last];
}

void profile_add(const char *name, int64_t subgraph, int64_t index, bool inner, int64_t time_ns) {
  Entry wanted = {.subgraph = subgraph, .index = index, .inner = inner};
  snprintf(wanted.name, sizeof wanted.name, "%s", name ? name : "");
  entry_like(&wanted)->time_ns += time_ns;
}

void profile_report(void) {
  for (const Entry *entry = entries; entry_count--; entry++) {
    result_begin(entry->inner ? "inner-time" : "node-time");
    result_number(entry->subgraph);
    result_number(entry->index);
    result_number(entry->time_ns);
    result_text(entry->name);
    result_end();
  }
  free(entries);
  entries = NULL;
  entry_count = 0;
}
