/* What an Android executable needs of bionic beyond glibc, and the lab's simulated slowness. */

struct timespec {
  long seconds, nanoseconds;
};

extern void exit(int);
extern int open(const char *, int, ...);
extern long read(int, void *, unsigned long);
extern int close(int);
extern int strcmp(const char *, const char *);
extern double atof(const char *);
extern void *dlsym(void *, const char *);

#define RTLD_NEXT ((void *)-1)
#define BILLION 1000000000L

static double slowness = 1;
static int is_tool;

void __libc_init(long *stack, void *unused, int (*main)(int, char **, char **)) {
  char text[32] = {0};
  int file = open("/lab/slowness", 0);
  if (read(file, text, sizeof text - 1) > 0) slowness = atof(text);
  close(file);

  int argc = (int)stack[0];
  char **argv = (char **)(stack + 1);
  is_tool = argc > 1 && !strcmp(argv[1], "--tool");
  exit(main(argc, argv, argv + argc + 1));
}

/* qemu emulates arm64's SHA-256 instructions more slowly than the code that does without them,
   so they are hidden from the runner's tools. */
unsigned long getauxval(unsigned long key) {
  unsigned long (*real)(unsigned long) = dlsym(RTLD_NEXT, "getauxval");
  return is_tool && key == 16 /* AT_HWCAP */ ? real(key) & ~(1UL << 6) : real(key);
}

/* A slow phone's clock runs fast, which is exact and costs the test no time. */
int clock_gettime(int clock, struct timespec *time) {
  static int (*real)(int, struct timespec *);
  if (!real) real = dlsym(RTLD_NEXT, "clock_gettime");
  int failed = real(clock, time);
  if (!failed && clock != 0 /* the time of day */ && slowness != 1) {
    long scaled = (long)(slowness * (time->seconds * BILLION + time->nanoseconds));
    *time = (struct timespec){scaled / BILLION, scaled % BILLION};
  }
  return failed;
}
