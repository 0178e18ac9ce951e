// What the NDK's crtbegin_dynamic.o would provide: the entry point, and the note that marks an
// executable as Android's.
#include "../device/posix.h"

int main(int, char **);

__attribute__((used)) static _Noreturn void enter(void *stack) {
  static const void *no_constructors[8];
  __libc_init(stack, NULL, main, no_constructors);
}

// Many of Google's runtimes call this function, which Android has only from 8 on. There too it
// ignores the locale.
double strtod_l(const char *text, char **end, void *locale) {
  (void)locale;
  return strtod(text, end);
}

#if defined(__aarch64__)
__asm__(".text\n.globl _start\n_start:\n mov x29, #0\n mov x30, #0\n mov x0, sp\n b enter\n");
#elif defined(__x86_64__)
__asm__(
    ".text\n.globl _start\n_start:\n xor %ebp, %ebp\n mov %rsp, %rdi\n and $-16, %rsp\n"
    " call enter\n");
#endif

__attribute__((used, section(".note.android.ident"), aligned(4))) static const struct {
  int32_t name_size, description_size, type;
  char name[8];
  int32_t api_level;
} note = {8, 4, 1, "Android", __ANDROID_API__};
