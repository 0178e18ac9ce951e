// The tools that act on processes.
#include "tools.h"

#ifdef __linux__
#include "../system.h"
#include "posix.h"

enum { KILL = 9, MOST_ROUNDS = 200, ROUND_US = 10000, SECOND_US = 1000000 };

int tool_pin(char **arguments) {
  unsigned char mask[sizeof(cpu_set_t)] = {0};  // our processors are all little-endian
  for (char **word = arguments + 1; *word; word++) {
    size_t core = (size_t)strtoll(*word, NULL, 10);
    if (core / 8 < sizeof mask) mask[core / 8] |= 1 << core % 8;
  }
  cpu_set_t cores;
  memcpy(&cores, mask, sizeof cores);
  return sched_setaffinity((int)strtoll(arguments[0], NULL, 10), sizeof cores, &cores) != 0;
}

static bool has_variable(int pid, const char *variable) {
  char path[64];
  snprintf(path, sizeof path, "/proc/%d/environ", pid);
  FILE *environment = fopen(path, "rb");
  if (!environment) return false;
  const char *expected = variable;  // the rest of it, or NULL once this entry has differed
  bool found = false;
  for (char next; !found && fread(&next, 1, 1, environment);) {
    found = expected && !next && !*expected;
    if (!next)
      expected = variable;
    else if (expected)
      expected = next == *expected ? expected + 1 : NULL;
  }
  fclose(environment);
  return found;
}

static bool writes_to(int pid, const char *log) {
  char path[64];
  struct stat output, wanted;
  snprintf(path, sizeof path, "/proc/%d/fd/1", pid);
  if (!log || stat(path, &output) || stat(log, &wanted)) return false;
  return output.st_dev == wanted.st_dev && output.st_ino == wanted.st_ino;
}

// Returns whether there was any such process.
static bool signal_matching(int number, const char *variable, const char *log) {
  DIR *processes = opendir("/proc");
  if (!processes) return false;
  bool any = false;
  for (struct dirent *entry; (entry = readdir(processes));) {
    int pid = (int)strtoll(entry->d_name, NULL, 10);
    if (pid <= 0 || pid == getpid()) continue;
    if (has_variable(pid, variable) || writes_to(pid, log)) any |= !kill(pid, number);
  }
  closedir(processes);
  return any;
}

static int kill_matching(const char *variable, const char *log) {
  // A process may start another just before it is killed.
  for (int round = 0; round < MOST_ROUNDS; round++) {
    if (!signal_matching(KILL, variable, log)) return 0;
    usleep(ROUND_US);
  }
  return 1;
}

int tool_signal(char **arguments) {
  int number = (int)strtoll(arguments[0], NULL, 10);
  if (number == KILL) return kill_matching(arguments[1], arguments[2]);
  signal_matching(number, arguments[1], arguments[2]);
  return 0;
}

int tool_guard(char **arguments) {
  struct stat file;
  long changed_s = 0;
  for (long long silent_s = 0; silent_s < strtoll(arguments[0], NULL, 10); silent_s++) {
    if (!stat(arguments[1], &file) && file.st_ctim.tv_sec != changed_s) {
      changed_s = file.st_ctim.tv_sec;
      silent_s = 0;
    }
    usleep(SECOND_US);
  }
  return kill_matching(arguments[2], NULL);
}

int tool_clock(char **arguments) {
  (void)arguments;
  dprintf(1, "%lld\n", (long long)now_ns());
  return 0;
}
#endif
