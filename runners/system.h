// What the runner needs of the operating system.
#pragma once
#include "result.h"

int64_t now_ns(void);
// Returns at that time on the same clock, or sooner if a signal comes.
void sleep_until(int64_t time_ns);

// Reports the process's peak memory, and the CPUs that it may run on.
void report_process(void);
// Reports the device's total and available memory, where the system tells them.
void report_memory(void);

// These end the process when memory runs out. `allocate` gives zeros.
void *allocate(size_t count, size_t size);
void *resize(void *items, size_t count, size_t size);

// The whole of a file, followed by a zero byte.
char *file_read(const char *path, size_t *size);
void file_read_range(const char *path, size_t offset, size_t size, void *destination);

// Loads a library of the working folder, or fails with the loader's reason.
void *library_open(const char *name, Failure failure);
void *library_require(void *library, const char *symbol, Failure failure);

// A runtime's functions are listed as F(result, name, parameters...). Each becomes a pointer with
// the upstream name, so that calls read as they would with the upstream headers.
#define DECLARE(result, name, ...) static result (*name)(__VA_ARGS__);
#define REQUIRE(result, name, ...) *(void **)&name = library_require(library, #name, NO_RUNTIME);
#define REQUIRE_FOR_DELEGATE(result, name, ...) \
  *(void **)&name = library_require(library, #name, REFUSED);
#define LOOK_UP(result, name, ...) *(void **)&name = dlsym(library, #name);
