// Work that the controller needs done on a phone or a board: `farm-runner --tool NAME ARGUMENT...`.
// The device's own `stat`, `grep`, `flock` and the like differ from one release to the next, and
// some are missing. These behave the same everywhere.
#pragma once

// Runs the tool that the first of the NULL-terminated `words` names, and returns its exit code.
int tool_main(char **words);

// Each tool takes its NULL-terminated arguments. They are described in the table in tools.c.
int tool_stamp(char **paths);
int tool_examine(char **paths);
int tool_list(char **arguments);
int tool_space(char **arguments);
int tool_tail(char **arguments);
int tool_lock(char **arguments);
int tool_pin(char **arguments);
int tool_signal(char **arguments);
int tool_guard(char **arguments);
int tool_clock(char **arguments);
