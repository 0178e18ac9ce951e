#include "timing.h"

#include "system.h"

enum {
  BATCH = 2048,        // Times are written out in batches, so memory does not grow with a launch.
  MIN_SAMPLES = 3,     // A launch takes at least so many, for a median...
  OVERRUN = 4,         // ...unless that takes so many times its duration.
  WINDOWS = 40,        // The warm-up budget is divided into so many windows.
  STEADY_WINDOWS = 2,  // Warm-up ends after so many in a row that do not beat the best...
  FASTER_PERCENT = 2,  // ...by this much.
};

typedef struct {
  const Budget *budget;
  bool sustained;
  int64_t began_ns, ended_ns;  // when the loop began, and when its last inference ended
  int64_t busy_ns;             // the sum of the inferences' times
  int64_t inferences, recorded;
  int64_t ticks;    // that have passed; the next inference waits for the tick with this number
  int64_t on_time;  // ticks whose inference ended before the next tick
  int64_t last_start_ns;
  size_t batched;
  int64_t times[BATCH], steps[BATCH];  // a step is the time from the last recorded start
} Loop;

static volatile int interrupted;

int64_t time_once(void (*invoke)(void)) {
  int64_t start = now_ns();
  invoke();
  return now_ns() - start;
}

static void report_times(const char *key, const int64_t *times, size_t count) {
  result_begin(key);
  for (size_t i = 0; i < count; i++) result_number(times[i]);
  result_end();
}

static void write_batch(Loop *loop) {
  report_times("samples", loop->times, loop->batched);
  if (loop->sustained) report_times("starts", loop->steps, loop->batched);
  loop->batched = 0;
}

// A burst counts only the time spent in inferences. Other loops go by the clock.
static int64_t elapsed_ns(const Loop *loop) {
  if (loop->budget->period_ns) return loop->ticks * loop->budget->period_ns;
  return loop->sustained ? loop->ended_ns - loop->began_ns : loop->busy_ns;
}

// The record may fill only as fast as the launch goes on, so that a launch with more inferences
// than fit is sampled evenly from start to end. This is decided before the inference is timed.
static bool has_room(const Loop *loop) {
  const Budget *budget = loop->budget;
  double done = budget->iterations ? (double)loop->inferences / (double)budget->iterations
                                   : (double)elapsed_ns(loop) / (double)budget->duration_ns;
  return loop->recorded < BATCH || (double)(loop->recorded - BATCH) < done * budget->max_recorded;
}

static void record(Loop *loop, int64_t start_ns, int64_t time_ns) {
  loop->times[loop->batched] = time_ns;
  loop->steps[loop->batched++] = start_ns - loop->last_start_ns;
  loop->last_start_ns = start_ns;
  loop->recorded++;
  if (loop->batched == BATCH) write_batch(loop);
}

static bool is_over(const Loop *loop) {
  const Budget *budget = loop->budget;
  if (interrupted) return true;
  if (budget->iterations) return loop->inferences == budget->iterations;
  if (loop->inferences == budget->max_iterations) return true;
  bool too_few = loop->inferences < MIN_SAMPLES && !loop->sustained;
  return elapsed_ns(loop) >= budget->duration_ns * (too_few ? OVERRUN : 1);
}

// As with a camera's frames, the ticks that pass during an inference are skipped.
static void pass_ticks(Loop *loop) {
  int64_t next = (loop->ended_ns - loop->began_ns) / loop->budget->period_ns + 1;
  if (next == loop->ticks + 1) loop->on_time++;
  loop->ticks = next;
}

static void run(Loop *loop, void (*invoke)(void), bool recording) {
  int64_t period_ns = loop->budget->period_ns;
  loop->began_ns = loop->ended_ns = loop->last_start_ns = now_ns();
  do {
    int64_t tick_ns = loop->began_ns + loop->ticks * period_ns;
    while (period_ns && !interrupted && now_ns() < tick_ns) sleep_until(tick_ns);
    if (interrupted && loop->inferences) break;
    bool wanted = recording && has_room(loop);
    int64_t start_ns = now_ns();
    invoke();
    loop->ended_ns = now_ns();
    loop->busy_ns += loop->ended_ns - start_ns;
    loop->inferences++;
    if (period_ns) pass_ticks(loop);
    if (wanted) record(loop, start_ns, loop->ended_ns - start_ns);
  } while (!is_over(loop));
}

static void run_and_report(Loop *loop, void (*invoke)(void)) {
  run(loop, invoke, true);
  write_batch(loop);
  report_number("inferences", loop->inferences);
  if (loop->budget->period_ns) report_times("ticks", (int64_t[]){loop->ticks, loop->on_time}, 2);
}

void measure(void (*invoke)(void), const Budget *budget) {
  run_and_report(&(Loop){.budget = budget}, invoke);
}

static void interrupt(int number) {
  (void)number;
  interrupted = 1;
}

void sustain(void (*invoke)(void), const Budget *budget) {
  signal(SIGTERM, interrupt);
  Loop loop = {.budget = budget, .sustained = true};
  run_and_report(&loop, invoke);
  report_times("span", (int64_t[]){loop.began_ns, loop.ended_ns, interrupted}, 3);
}

static int ascending(const void *a, const void *b) {
  int64_t left = *(const int64_t *)a, right = *(const int64_t *)b;
  return (left > right) - (left < right);
}

// A window is a span of time rather than a count, because a governor raises the clock after some
// milliseconds, however many inferences those hold. The median is of the window's last batch.
static int64_t window_median(void (*invoke)(void), int64_t duration_ns) {
  int64_t samples[BATCH], end = now_ns() + duration_ns;
  size_t count = 0;
  do samples[count++ % BATCH] = time_once(invoke);
  while (now_ns() < end);
  if (count > BATCH) count = BATCH;
  qsort(samples, count, sizeof *samples, ascending);
  return samples[count / 2];
}

static void warm_up_paced(void (*invoke)(void), int64_t duration_ns, int64_t period_ns) {
  if (duration_ns <= 0) return;
  Budget budget = {.duration_ns = duration_ns, .period_ns = period_ns};
  Loop loop = {.budget = &budget, .sustained = true};
  run(&loop, invoke, false);
  sleep_until(loop.began_ns + loop.ticks * period_ns);
}

void warm_up(void (*invoke)(void), const Budget *budget, int64_t spent_ns) {
  if (budget->period_ns) {
    warm_up_paced(invoke, budget->warmup_ns - spent_ns, budget->period_ns);
    return;
  }
  int64_t medians[WINDOWS], best = INT64_MAX, end = now_ns() + budget->warmup_ns - spent_ns;
  size_t count = 0;
  for (int steady = 0; steady < STEADY_WINDOWS && count < WINDOWS && now_ns() < end;) {
    int64_t median = medians[count++] = window_median(invoke, budget->warmup_ns / WINDOWS);
    steady = median < best - best / 100 * FASTER_PERCENT ? 0 : steady + 1;
    if (median < best) best = median;
  }
  report_times("warmup", medians, count);
}
