#include "timing.h"

#include "system.h"

enum {
  MAX_SAMPLES = 2000,  // of a launch sized by time, and of a window of warm-up
  MIN_SAMPLES = 3,     // for a median, unless they take OVERRUN times the duration
  OVERRUN = 4,
  WINDOWS = 40,        // into which the warm-up budget is divided
  STEADY_WINDOWS = 2,  // in a row that are not faster than the best before them...
  FASTER_PERCENT = 2,  // ...by this much
};

int64_t time_once(void (*invoke)(void)) {
  int64_t start = now_ns();
  invoke();
  return now_ns() - start;
}

static int ascending(const void *a, const void *b) {
  int64_t left = *(const int64_t *)a, right = *(const int64_t *)b;
  return (left > right) - (left < right);
}

// Windows are spans of time, not counts: a governor raises the clock after so many milliseconds,
// however many inferences those hold.
static int64_t window_median(void (*invoke)(void), int64_t duration_ns) {
  int64_t samples[MAX_SAMPLES], end = now_ns() + duration_ns;
  size_t count = 0;
  do samples[count++ % MAX_SAMPLES] = time_once(invoke);
  while (now_ns() < end);
  if (count > MAX_SAMPLES) count = MAX_SAMPLES;
  qsort(samples, count, sizeof *samples, ascending);
  return samples[count / 2];
}

static void report_times(const char *key, const int64_t *times, size_t count) {
  result_begin(key);
  for (size_t i = 0; i < count; i++) result_number(times[i]);
  result_end();
}

void warm_up(void (*invoke)(void), const Budget *budget, int64_t spent_ns) {
  int64_t medians[WINDOWS], best = INT64_MAX, end = now_ns() + budget->warmup_ns - spent_ns;
  size_t count = 0;
  for (int steady = 0; steady < STEADY_WINDOWS && count < WINDOWS && now_ns() < end;) {
    int64_t median = medians[count++] = window_median(invoke, budget->warmup_ns / WINDOWS);
    steady = median < best - best / 100 * FASTER_PERCENT ? 0 : steady + 1;
    if (median < best) best = median;
  }
  report_times("warmup", medians, count);
}

static bool time_is_up(const Budget *budget, size_t count, int64_t elapsed_ns) {
  if (budget->iterations) return false;
  return elapsed_ns >= budget->duration_ns * (count < MIN_SAMPLES ? OVERRUN : 1);
}

void measure(void (*invoke)(void), const Budget *budget) {
  size_t most = budget->iterations ? budget->iterations : MAX_SAMPLES, count = 0;
  int64_t *samples = allocate(most, sizeof *samples), elapsed_ns = 0;
  do elapsed_ns += samples[count++] = time_once(invoke);
  while (count < most && !time_is_up(budget, count, elapsed_ns));
  report_times("samples", samples, count);
  free(samples);
}
