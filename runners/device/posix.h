// The system calls that the device tools use, on Linux and Android. As in ../libc.h, Android builds
// get declarations in place of headers, and only of what is the same in bionic and glibc.
#pragma once
#include "../libc.h"

#if __STDC_HOSTED__
#include <dirent.h>
#include <signal.h>
#include <sys/auxv.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/time.h>
#else

#define AT_HWCAP 16
#define LOCK_EX 2
#define LOCK_NB 4

typedef struct DIR DIR;
typedef struct {
  unsigned long bits[16];
} cpu_set_t;

struct dirent {
  char unused[19], d_name[256];
};

// arm64 and x86_64 differ only in the fields that are left out.
struct stat {
  uint64_t st_dev, st_ino, unused[4];
  int64_t st_size, block_counts[2];
  struct timespec st_atim, st_mtim, st_ctim;
  int64_t reserved[3];
};

struct statvfs {
  unsigned long f_bsize, f_frsize, f_blocks, f_bfree, f_bavail, unused[9];
};

extern DIR *opendir(const char *);
extern struct dirent *readdir(DIR *);
extern int closedir(DIR *);
extern int stat(const char *, struct stat *);
extern int statvfs(const char *, struct statvfs *);
extern int utimes(const char *, const void *);
extern int flock(int, int);
extern long write(int, const void *, size_t);
extern double strtod(const char *, char **);
extern int getpid(void);
extern int kill(int, int);
extern int usleep(unsigned);
extern int sched_setaffinity(int, size_t, const cpu_set_t *);
extern unsigned long getauxval(unsigned long);
#endif
