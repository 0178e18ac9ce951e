#include "system.h"

#ifdef __APPLE__
#include <mach/mach.h>
#define CLOCK CLOCK_UPTIME_RAW  // its monotonic clock counts only microseconds
#else
#define CLOCK CLOCK_MONOTONIC
#endif

int64_t now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK, &now);
  return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

void sleep_until(int64_t time_ns) {
  int64_t left_ns = time_ns - now_ns();
  if (left_ns > 0) nanosleep(&(struct timespec){left_ns / 1000000000, left_ns % 1000000000}, NULL);
}

#ifdef __APPLE__
void report_process(void) {
  mach_task_basic_info_data_t info;
  mach_msg_type_number_t count = MACH_TASK_BASIC_INFO_COUNT;
  if (task_info(mach_task_self(), MACH_TASK_BASIC_INFO, (task_info_t)&info, &count) == KERN_SUCCESS)
    report_number("peak-memory", (int64_t)info.resident_size_max);
}

void report_memory(void) {}
#else
// This does not use getrusage, because its peak starts from that of the process that launched this
// one.
void report_process(void) {
  FILE *status = fopen("/proc/self/status", "r");
  if (!status) return;
  char line[1024];
  while (fgets(line, sizeof line, status)) {
    char *rest = line;
    const char *key = strsep(&rest, "\t");
    if (!rest) continue;
    if (same(key, "VmHWM:")) report_number("peak-memory", strtoll(rest, NULL, 10) * 1024);
    if (same(key, "Cpus_allowed_list:")) report_text("cpus", strsep(&rest, "\n"));
  }
  fclose(status);
}

void report_memory(void) {
  FILE *info = fopen("/proc/meminfo", "r");
  if (!info) return;
  char line[256];
  while (fgets(line, sizeof line, info)) {
    char *rest = line;
    const char *key = strsep(&rest, ":");
    if (rest && (same(key, "MemTotal") || same(key, "MemAvailable")))
      report_number("memory", strtoll(rest, NULL, 10) * 1024);
  }
  fclose(info);
}
#endif

static void *checked(void *memory) {
  if (!memory) fail(BAD_PLAN, "the runner ran out of memory");
  return memory;
}

void *allocate(size_t count, size_t size) { return checked(calloc(count ? count : 1, size)); }

void *resize(void *items, size_t count, size_t size) {
  return checked(realloc(items, count * size));
}

static FILE *file_open(const char *path) {
  FILE *file = fopen(path, "rb");
  if (!file) fail(BAD_PLAN, "cannot open %s", path);
  return file;
}

void file_read_range(const char *path, size_t offset, size_t size, void *destination) {
  FILE *file = file_open(path);
  if (fseek(file, (long)offset, SEEK_SET) || (size && fread(destination, 1, size, file) != size))
    fail(BAD_PLAN, "%s is cut short", path);
  fclose(file);
}

char *file_read(const char *path, size_t *size) {
  FILE *file = file_open(path);
  fseek(file, 0, SEEK_END);
  *size = (size_t)ftell(file);
  fclose(file);
  char *content = allocate(*size + 1, 1);
  file_read_range(path, 0, *size, content);
  return content;
}

void *library_open(const char *name, Failure failure) {
  char path[512];
  snprintf(path, sizeof path, "./%s", name);
  void *library = dlopen(path, RTLD_NOW);
  if (!library) fail(failure, "cannot load %s: %s", name, dlerror());
  return library;
}

void *library_require(void *library, const char *symbol, Failure failure) {
  void *address = dlsym(library, symbol);
  if (!address) fail(failure, "the library has no function %s", symbol);
  return address;
}
