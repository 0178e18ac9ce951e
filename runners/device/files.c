// The tools that look at files.
#include "tools.h"

#ifdef __linux__
#include "posix.h"
#include "sha256.h"

static long long nanoseconds(struct timespec time) {
  return time.tv_sec * 1000000000LL + time.tv_nsec;
}

// Unlike the time of the last write, the time of the last change cannot be set back.
static void print_stamp(const char *prefix, const char *path, const struct stat *file) {
  dprintf(1, "%s%lld %llu %lld|%s\n", prefix, (long long)file->st_size,
          (unsigned long long)file->st_ino, nanoseconds(file->st_ctim), path);
}

int tool_stamp(char **paths) {
  struct stat file;
  for (; *paths; paths++)
    if (!stat(*paths, &file)) print_stamp("", *paths, &file);
  return 0;
}

int tool_examine(char **paths) {
  for (; *paths; paths++) {
    // The stamp is read first, so that a write during the hashing is noticed later.
    struct stat file;
    utimes(*paths, NULL);
    if (stat(*paths, &file)) continue;
    char hash[SHA256_DIGITS + 1], prefix[sizeof hash + 1];
    snprintf(prefix, sizeof prefix, "%s|", sha256_of_file(*paths, hash) ? hash : "");
    print_stamp(prefix, *paths, &file);
  }
  return 0;
}

int tool_list(char **arguments) {
  DIR *folder = opendir(arguments[0]);
  if (!folder) return 1;
  for (struct dirent *entry; (entry = readdir(folder));) {
    char path[1024];
    struct stat file;
    snprintf(path, sizeof path, "%s/%s", arguments[0], entry->d_name);
    if (entry->d_name[0] == '.' || stat(path, &file)) continue;
    dprintf(1, "%lld %lld %s\n", nanoseconds(file.st_mtim), (long long)file.st_size, entry->d_name);
  }
  closedir(folder);
  return 0;
}

int tool_space(char **arguments) {
  struct statvfs disk;
  if (statvfs(arguments[0], &disk)) return 1;
  unsigned long long block = disk.f_frsize;
  dprintf(1, "%llu %llu\n", block * disk.f_bavail, block * disk.f_blocks);
  return 0;
}

int tool_tail(char **arguments) {
  FILE *file = fopen(arguments[1], "rb");
  if (!file) return 1;
  long most = (long)strtoll(arguments[0], NULL, 10);
  fseek(file, 0, SEEK_END);
  long size = ftell(file);
  fseek(file, size > most ? size - most : 0, SEEK_SET);
  char buffer[1 << 14];
  bool whole = true;
  for (size_t count; whole && (count = fread(buffer, 1, sizeof buffer, file));)
    whole = write(1, buffer, count) == (long)count;
  fclose(file);
  return !whole;
}

// The lock belongs to the open file, so it outlasts this process for as long as the caller's does.
int tool_lock(char **arguments) {
  (void)arguments;
  dprintf(1, "%s\n", flock(0, LOCK_EX | LOCK_NB) ? "busy" : "locked");
  return 0;
}
#endif
