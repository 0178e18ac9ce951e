#include "tools.h"

#include "../libc.h"

#ifdef __linux__
static const struct {
  const char *name;
  int (*run)(char **);
  size_t least_arguments;
} tools[] = {
    // FILE...: prints `STAMP|FILE` for each file that exists. Any write changes a file's stamp.
    {"stamp", tool_stamp, 0},
    // FILE...: marks each as just used, and prints `SHA256|STAMP|FILE`.
    {"examine", tool_examine, 0},
    // FOLDER: prints `LAST_USE_NS SIZE NAME` for each file in it.
    {"list", tool_list, 1},
    // FOLDER: prints the free and the total bytes of its file system.
    {"space", tool_space, 1},
    // BYTES FILE: prints the end of the file.
    {"tail", tool_tail, 2},
    // Locks the file that is open as standard input, and prints `locked` or `busy`.
    {"lock", tool_lock, 0},
    // PID CORE...: confines the process to these cores.
    {"pin", tool_pin, 2},
    // NUMBER VARIABLE=VALUE [LOG]: sends the signal to the processes that have this in their
    // environment, or that write to LOG. After SIGKILL it waits until they are gone.
    {"signal", tool_signal, 2},
    // SECONDS FILE VARIABLE=VALUE: once FILE has not changed for so long, kills as `signal` does.
    {"guard", tool_guard, 3},
    // Prints the time in nanoseconds, on the clock that times inferences.
    {"clock", tool_clock, 0},
};
#endif

int tool_main(char **words) {
#ifdef __linux__
  size_t count = 0;
  while (words[count]) count++;
  for (size_t i = 0; i < COUNT(tools); i++)
    if (count > tools[i].least_arguments && same(words[0], tools[i].name))
      return tools[i].run(words + 1);
#endif
  dprintf(2, "farm-runner: no tool '%s' takes these arguments\n", words[0] ? words[0] : "");
  return 2;
}
