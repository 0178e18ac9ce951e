// Stands in for a build of LiteRT-LM that has a fault. It is linked with the real library, which
// supplies every function that is not here. The environment chooses the fault:
//
// OTHER_MODEL   names a file that is loaded in place of the model, as if kernels computed wrongly.
// DECODE_MS     is added to the time of each decoding.
// ONLY_CPU      makes every back end the CPU's.
// SILENT        keeps the runtime from logging what ran.
// NO_MEMORY     lets the process have too little memory to load the model.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

enum { LOG_SILENT = 1000, SCANT_BYTES = 40 << 20 };

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

void litert_lm_set_min_log_level(int level) {
  REAL(litert_lm_set_min_log_level)(getenv("SILENT") ? LOG_SILENT : level);
}

void *litert_lm_engine_settings_create(const char *model, const char *backend, const char *vision,
                                       const char *audio) {
  if (getenv("OTHER_MODEL")) model = getenv("OTHER_MODEL");
  if (getenv("ONLY_CPU")) backend = "cpu";
  return REAL(litert_lm_engine_settings_create)(model, backend, vision, audio);
}

void *litert_lm_engine_create(void *settings) {
  // The runtime starts its threads before it needs much, and dies silently without those.
  if (getenv("NO_MEMORY")) setrlimit(RLIMIT_DATA, &(struct rlimit){SCANT_BYTES, SCANT_BYTES});
  return REAL(litert_lm_engine_create)(settings);
}

void *litert_lm_session_run_decode(void *session) {
  if (getenv("DECODE_MS")) usleep(1000 * (useconds_t)atoi(getenv("DECODE_MS")));
  return REAL(litert_lm_session_run_decode)(session);
}
