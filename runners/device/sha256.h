// SHA-256, as FIPS 180-4 defines it. Android 7 has no program for it, and no library that we may use.
#pragma once
#include "../libc.h"

enum { SHA256_DIGITS = 64 };

// Writes the hash in hexadecimal, with a closing zero. Returns false if the file cannot be read.
bool sha256_of_file(const char *path, char *digits);
