#include "sha256.h"

#ifdef __linux__
#include "posix.h"

enum { BLOCK = 64, LENGTH_BYTES = 8, ROUNDS = 64 };

// The fractions of the square roots of the first 8 primes, and of the cube roots of the first 64.
static const uint32_t INITIAL[8] = {
    0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19,
};
static const uint32_t CONSTANTS[ROUNDS] = {
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2,
};

static uint32_t rotate(uint32_t word, int bits) { return word >> bits | word << (32 - bits); }

// Mixes a block, which is the first 16 of the `words`, into `state`.
static void compress_portably(uint32_t *state, uint32_t *words) {
  for (int i = 16; i < ROUNDS; i++) {
    uint32_t far = words[i - 15], near = words[i - 2];
    words[i] = words[i - 16] + (rotate(far, 7) ^ rotate(far, 18) ^ far >> 3) + words[i - 7] +
               (rotate(near, 17) ^ rotate(near, 19) ^ near >> 10);
  }
  uint32_t a = state[0], b = state[1], c = state[2], d = state[3];
  uint32_t e = state[4], f = state[5], g = state[6], h = state[7];
  for (int i = 0; i < ROUNDS; i++) {
    uint32_t first = h + (rotate(e, 6) ^ rotate(e, 11) ^ rotate(e, 25)) + (g ^ (e & (f ^ g))) +
                     CONSTANTS[i] + words[i];
    uint32_t second = (rotate(a, 2) ^ rotate(a, 13) ^ rotate(a, 22)) + ((a & b) | (c & (a | b)));
    h = g, g = f, f = e, e = d + first, d = c, c = b, b = a, a = first + second;
  }
  state[0] += a, state[1] += b, state[2] += c, state[3] += d;
  state[4] += e, state[5] += f, state[6] += g, state[7] += h;
}

#ifdef __aarch64__
enum { HAS_SHA2 = 1 << 6 };  // in AT_HWCAP
typedef uint32_t Four __attribute__((vector_size(16), aligned(4), may_alias));

// The same with the processor's own instructions, since a model can have gigabytes.
__attribute__((target("+sha2"))) static void compress_in_hardware(uint32_t *state, uint32_t *words) {
  Four *sums = (Four *)state, *w = (Four *)words, low = sums[0], high = sums[1];
  for (int i = 0; i < ROUNDS / 4; i++) {
    if (i >= 4) {
      w[i] = w[i - 4];
      __asm__("sha256su0 %0.4s, %1.4s" : "+w"(w[i]) : "w"(w[i - 3]));
      __asm__("sha256su1 %0.4s, %1.4s, %2.4s" : "+w"(w[i]) : "w"(w[i - 2]), "w"(w[i - 1]));
    }
    Four added = w[i] + ((const Four *)CONSTANTS)[i], low_before = low;
    __asm__("sha256h %q0, %q1, %2.4s" : "+w"(low) : "w"(high), "w"(added));
    __asm__("sha256h2 %q0, %q1, %2.4s" : "+w"(high) : "w"(low_before), "w"(added));
  }
  sums[0] += low;
  sums[1] += high;
}
#endif

static void add_blocks(uint32_t *state, const unsigned char *bytes, size_t size) {
  void (*compress)(uint32_t *, uint32_t *) = compress_portably;
#ifdef __aarch64__
  if (getauxval(AT_HWCAP) & HAS_SHA2) compress = compress_in_hardware;
#endif
  uint32_t words[ROUNDS];
  for (const unsigned char *end = bytes + size; bytes < end;) {
    for (int i = 0; i < BLOCK / 4; i++, bytes += 4)
      words[i] = (uint32_t)bytes[0] << 24 | bytes[1] << 16 | bytes[2] << 8 | bytes[3];
    compress(state, words);
  }
}

bool sha256_of_file(const char *path, char *digits) {
  FILE *file = fopen(path, "rb");
  if (!file) return false;
  enum { CHUNK = 1 << 16 };
  unsigned char bytes[CHUNK + BLOCK];
  uint32_t state[COUNT(INITIAL)];
  memcpy(state, INITIAL, sizeof state);
  uint64_t total = 0;
  size_t size;
  for (; (size = fread(bytes, 1, CHUNK, file)) == CHUNK; total += CHUNK)
    add_blocks(state, bytes, CHUNK);
  bool failed = ferror(file);
  fclose(file);

  // The message ends with a one, with zeros, and with its length in bits.
  uint64_t bits = 8 * (total + size);
  bytes[size++] = 0x80;
  while ((size + LENGTH_BYTES) % BLOCK) bytes[size++] = 0;
  for (int shift = 56; shift >= 0; shift -= 8) bytes[size++] = (unsigned char)(bits >> shift);
  add_blocks(state, bytes, size);
  for (size_t i = 0; i < COUNT(state); i++) snprintf(digits + 8 * i, 9, "%08x", state[i]);
  return !failed;
}
#endif
