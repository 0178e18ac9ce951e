// The part of the C library that the runner uses.
//
// Android builds have no NDK and so no headers: they get these declarations, from which the build
// also makes the stub libraries to link against. Add only what is the same in bionic and glibc
// (no errno, no stderr), since the tests run the Android binary on both.
#pragma once

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if __STDC_HOSTED__
#include <dlfcn.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#else

#define CLOCK_MONOTONIC 1
#define RTLD_NOW 2
#define RTLD_NOLOAD 4
#define SEEK_SET 0
#define SEEK_END 2
#define SIGTERM 15

typedef struct FILE FILE;
struct timespec {
  long tv_sec, tv_nsec;
};

typedef struct {
  const void *fields[4];
} Dl_info;

extern int dladdr(const void *, Dl_info *);
extern void *dlopen(const char *, int);
extern void *dlsym(void *, const char *);
extern char *dlerror(void);

extern _Noreturn void __libc_init(void *, void (*)(void), int (*)(int, char **), const void *);
extern _Noreturn void _exit(int);
extern char *getcwd(char *, size_t);
extern int clock_gettime(int, struct timespec *);
extern int nanosleep(const struct timespec *, struct timespec *);
typedef void (*SignalHandler)(int);
extern SignalHandler signal(int, SignalHandler);

extern void *calloc(size_t, size_t);
extern void *realloc(void *, size_t);
extern void free(void *);
extern void qsort(void *, size_t, size_t, int (*)(const void *, const void *));
extern long long strtoll(const char *, char **, int);

extern void *memcpy(void *, const void *, size_t);
extern void *memset(void *, int, size_t);
extern int memcmp(const void *, const void *, size_t);
extern int strcmp(const char *, const char *);
extern int strncmp(const char *, const char *, size_t);
extern size_t strlen(const char *);
extern char *strsep(char **, const char *);

extern FILE *fopen(const char *, const char *);
extern int fclose(FILE *);
extern int fflush(FILE *);
extern int ferror(FILE *);
extern int fseek(FILE *, long, int);
extern long ftell(FILE *);
extern char *fgets(char *, int, FILE *);
extern size_t fread(void *, size_t, size_t, FILE *);
extern size_t fwrite(const void *, size_t, size_t, FILE *);
extern int fprintf(FILE *, const char *, ...);
extern int dprintf(int, const char *, ...);
extern int snprintf(char *, size_t, const char *, ...);
extern int vsnprintf(char *, size_t, const char *, va_list);
#endif

#define COUNT(array) (sizeof(array) / sizeof *(array))

static inline bool same(const char *a, const char *b) { return strcmp(a, b) == 0; }
